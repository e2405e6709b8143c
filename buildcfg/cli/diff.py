"""buildcfg diff"""

import argparse
import gc
import sys

from buildcfg.base.errors import BuildcfgError
from buildcfg.cli import reporting
from buildcfg.cli.parser import Parser
from buildcfg.releases.pipeline import find_breaks
from buildcfg.releases.request import DiffRequest


def main(arguments: list[str]) -> int:
    gc.set_threshold(200_000)  # types live to the end of their library's comparison
    options = _parser().parse_intermixed_args(arguments)
    request = DiffRequest(
        options.old,
        options.new,
        headers=tuple(options.headers),
        used_by=tuple(options.used_by),
        debug_folders=tuple(options.debug_dir),
        require_dwarf=options.require_dwarf,
        ignore=reporting.ignored_codes(options),
    )
    found = find_breaks(request, reporting.progress("comparing", least=3))
    report = reporting.without_accepted(found.report(), options)
    sys.stdout.write(reporting.render(report, options, command="diff"))
    fails = reporting.fails(report, options)
    if found.undone and not fails:
        raise BuildcfgError(found.why_undone())
    return int(fails)


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="buildcfg diff",
        usage="%(prog)s OLD NEW [options]",
        description="Say whether programs built against the old library still work with the new.",
        epilog="exit status: 0 no break, 1 a break, 2 bad usage or nothing compared",
    )
    add = parser.add_argument
    add("old", metavar="OLD", help="a shared library, a folder or a wheel")
    add("new", metavar="NEW", help="its next release")
    for flag, metavar, text in (
        ("--headers", "DIR", "the old release's public headers; the rest is private"),
        ("--used-by", "PATH", "ask only about this client: a file, a folder or a wheel"),
        ("--debug-dir", "DIR", "also look here for separate debug files"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=text)
    add("--require-dwarf", action="store_true", help="do not pass a library that has none")
    add = parser.add_argument_group("the report").add_argument
    reporting.add_report_flags(add, verbose="also show notes, and every symbol")
    return parser
