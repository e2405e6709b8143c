"""The one error that users see as a message instead of a traceback."""


class BuildcfgError(Exception):
    """Bad usage, or the tool could not do its job. The command line exits with status 2."""


def why_unreadable(problem: OSError) -> str:
    """Completes "the file ..."."""
    return f"cannot be read: {(problem.strerror or '').lower()}"
