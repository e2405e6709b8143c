"""buildcfg doctor"""

import argparse
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Iterator

from buildcfg.cli import reporting
from buildcfg.cli.parser import Parser
from buildcfg.cli.terminal import wants_colour
from buildcfg.environments.pipeline import require_a_verdict, run_doctor
from buildcfg.environments.request import IMPORT_SECONDS, DoctorRequest
from buildcfg.images.request import image_request
from buildcfg.report.packages import EnvironmentReport, with_verdicts


def main(arguments: list[str]) -> int:
    gc.disable()  # nearly all that an examination allocates lives to its end
    options = _parser().parse_intermixed_args(arguments)
    image = image_request(options.image, options.platform)
    request = DoctorRequest(
        variables={**(os.environ if image is None else {}), **dict(options.env)},
        packages=tuple(options.packages),
        python=options.python,
        online=options.online,
        confirm=options.confirm,
        timeout=options.timeout,
        ignore=reporting.ignored_codes(options),
    )
    with _progress_bar() as progress:
        if image:
            from buildcfg.cli.meter import byte_meter
            from buildcfg.images.doctor import examine_image

            report = examine_image(image, request, progress, byte_meter)
        else:
            report = run_doctor(request, progress, owns_process=True)
    gc.freeze()  # or Python would search it all for garbage as it exits
    report = with_verdicts(reporting.without_accepted(report, options))
    sys.stdout.write(_render(report, options))
    require_a_verdict(report)
    return int(reporting.fails(report, options))


def _render(report: EnvironmentReport, options: argparse.Namespace) -> str:
    if options.format == "text":
        from buildcfg.report import doctor_format

        colour = wants_colour(sys.stdout, options.color)
        return doctor_format.render(report, colour=colour, verbose=options.verbose)
    if options.format == "json":
        from buildcfg.report import json_format

        more = {name: getattr(report, name) for name in ("python", "python_version", "platform")}
        return json_format.render(report, {"packages": list(map(vars, report.packages)), **more})
    if options.format == "junit":
        from buildcfg.report import Severity, junit_format

        return junit_format.render(report, Severity(options.fail_on), "doctor")
    return reporting.render(report, options)


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    """It appears with the first step, so that a stored report does not pay for it."""
    with contextlib.ExitStack() as stack:
        updates: list[Callable[[int, int], None]] = []

        def show(done: int, total: int) -> None:
            if not updates:
                updates.append(_start_bar(stack))
            updates[0](done, total)

        yield show if sys.stderr.isatty() else lambda done, total: None


def _start_bar(stack: contextlib.ExitStack) -> Callable[[int, int], None]:
    from rich.console import Console
    from rich.progress import Progress

    # With no thread of its own, since the examination forks.
    bar = Progress(console=Console(stderr=True), transient=True, auto_refresh=False)
    task = stack.enter_context(bar).add_task("examining")
    return lambda done, total: bar.update(task, completed=done, total=total, refresh=True)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="buildcfg doctor",
        usage="%(prog)s [PACKAGE]... [options]",
        description="Say which packages of a Python environment are broken, and how to mend them. "
        "It changes nothing, and by default imports nothing.",
        epilog="exit status: 0 none is broken, 1 some are, 2 bad usage or nothing checked",
    )
    add = parser.add_argument
    add("packages", nargs="*", metavar="PACKAGE", help="as installed or as imported (default: all)")
    add(
        "--python",
        metavar="EXE",
        help="an interpreter or its environment (default: the active one)",
    )
    reporting.add_image_flags(add)
    add("--online", action="store_true", help="ask your package index for releases that fit")
    add(
        "--confirm",
        action="store_true",
        help="really import those named or in doubt, each in a child process",
    )
    add(
        "--timeout",
        type=float,
        default=IMPORT_SECONDS,
        metavar="SECONDS",
        help="the limit for each such import (default: %(default)g)",
    )
    reporting.add_environment_flag(add)
    add = parser.add_argument_group("the report").add_argument
    reporting.add_report_flags(add, "markdown", verbose="also show the evidence, and notes")
    return parser
