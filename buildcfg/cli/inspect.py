"""buildcfg inspect"""

import argparse
import gc
import os
import sys
from collections.abc import Iterator, Sequence

from buildcfg.cli.parser import Parser
from buildcfg.cli.terminal import wants_colour
from buildcfg.inputs.request import Dlopen, Import, Request
from buildcfg.inputs.roots import Root
from buildcfg.inspection import run_inspection
from buildcfg.loader import Process
from buildcfg.report.wording import printable

_LONG_SCAN = 20  # roots


def main(arguments: list[str]) -> int:
    # Nearly all that an inspection allocates lives to its end, so frequent collection only costs.
    gc.set_threshold(200_000)
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if (options.tree or options.why) and options.format != "text":
        parser.error("--tree and --why go with --format text")
    request = Request(
        paths=tuple(options.paths),
        loads=tuple(options.loads),
        python=options.python,
        environment={**os.environ, **dict(options.env)},
        search=tuple(options.search),
        quick=options.quick,
        ignore=tuple(code for listed in options.ignore for code in listed.split(",")),
        sysroot=options.sysroot,
        target=options.target,
    )

    def show(process: Process) -> None:
        from buildcfg.loader import views

        sections = [views.tree(process)] if options.tree else []
        for lines in (*sections, *(views.why(process, name) for name in options.why)):
            print(*map(printable, lines), "", sep="\n")

    watching = options.tree or options.why
    track = _with_progress if sys.stderr.isatty() and not watching else iter
    report = run_inspection(request, show if watching else None, track)
    if options.format == "json":
        from buildcfg.report import json_format

        sys.stdout.write(json_format.render(report))
    else:
        from buildcfg.report import text_format

        colour = wants_colour(sys.stdout, options.color)
        notes = bool(options.target)  # its answer is a note
        text = text_format.render(report, colour=colour, verbose=options.verbose, notes=notes)
        sys.stdout.write(text)
    return 1 if report.errors else 0


def _with_progress(roots: Sequence[Root]) -> Iterator[Root]:
    if len(roots) < _LONG_SCAN:
        return iter(roots)
    from rich.console import Console
    from rich.progress import track

    return iter(track(roots, "inspecting", console=Console(stderr=True), transient=True))


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="buildcfg inspect",
        usage="%(prog)s PATH... [options]\n"
        "       %(prog)s --python EXE --import MODULE... [options]",
        description="Predict how files will load, and explain each failure. Runs none of them.",
        epilog="exit status: 0 no errors, 1 errors found, 2 bad usage or nothing inspected",
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a program, a library, a folder or a wheel")

    add = parser.add_argument_group("later loads, made in the order written").add_argument
    add("--python", metavar="EXE", help="start from this interpreter, instead of a PATH")
    add(
        "--import",
        dest="loads",
        action="extend",
        nargs="+",
        default=[],
        type=Import,
        metavar="MODULE",
        help="an extension module or a package",
    )
    add("--dlopen", dest="loads", action="append", type=Dlopen, metavar="LIB", help="RTLD_LOCAL")
    add(
        "--dlopen-global",
        dest="loads",
        action="append",
        type=lambda library: Dlopen(library, global_scope=True),
        metavar="LIB",
        help="RTLD_GLOBAL",
    )

    add = parser.add_argument_group("the machine").add_argument
    add(
        "--env",
        action="append",
        default=[],
        type=_assignment,
        metavar="NAME=VALUE",
        help="add to the environment",
    )
    add("--search", action="append", default=[], metavar="DIR", help="also look here for a cure")
    add("--sysroot", metavar="DIR", help="take the loader and the system's libraries from here")
    add("--target", metavar="manylinux_X_Y", help="say whether the files load on such a machine")

    add = parser.add_argument_group("the report").add_argument
    add("--quick", action="store_true", help="only what the loader itself would refuse")
    add("--ignore", action="append", default=[], metavar="CODE", help="leave these findings out")
    add("--tree", action="store_true", help="show what loads, and the rule that found it")
    add("--why", action="append", default=[], metavar="SYMBOL", help="show who defines and uses it")
    add("--format", choices=("text", "json"), default="text")
    add("--color", choices=("auto", "always", "never"), default="auto")
    add("-v", "--verbose", action="store_true", help="also show notes, and every symbol")
    return parser
