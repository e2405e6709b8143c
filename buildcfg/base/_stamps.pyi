def stamp(trees: list[str], paths: list[str], /) -> tuple[int, int]:
    """A number that changes when they do, and the newest ctime among them.

    Everything below each tree counts, except bytecode. A path may be absent. One that ends in a
    slash stands for the names in that folder.
    """

def untouched_sizes(paths: list[str], written: int, changed: int, /) -> list[int]:
    """The size of each, or -1 unless it is a file that all can read, with no later mtime or ctime.

    The ctime of a file with several names is ignored.
    """

def change_time(path: str, /) -> int:
    """The ctime in nanoseconds, in POSIX's sense on every system. 0 if the file is absent."""
