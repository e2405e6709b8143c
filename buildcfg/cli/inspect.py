"""buildcfg inspect"""

import argparse
import gc
import os
import sys
from collections.abc import Mapping

from buildcfg.base.errors import BuildcfgError
from buildcfg.base.host import ON_WINDOWS
from buildcfg.cli import reporting
from buildcfg.cli.parser import Parser
from buildcfg.images.request import image_request
from buildcfg.inspector.inputs.request import Dlopen, Import, InspectRequest
from buildcfg.inspector.loader.rules import AnyProcess
from buildcfg.inspector.pipeline import find_faults
from buildcfg.report.collector import with_aliases
from buildcfg.report.wording import printable

_LONG_SCAN = 20  # roots


def main(arguments: list[str]) -> int:
    # Nearly all that an inspection allocates lives to its end, so frequent collection only costs.
    gc.set_threshold(200_000)
    gc.freeze()
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if (options.tree or options.why) and options.format != "text":
        parser.error("--tree and --why go with --format text")
    image = image_request(options.image, options.platform)
    request = InspectRequest(
        paths=tuple(path for word in options.paths for path in _expanded(word)),
        loads=tuple(options.loads),
        python=options.python,
        environment={**(os.environ if image is None else {}), **dict(options.env)},
        search=tuple(options.search),
        quick=options.quick,
        ignore=reporting.ignored_codes(options),
        sysroot=options.sysroot,
        target=options.target,
        model=options.model,
        gpus=tuple(gpu for listed in options.gpu for gpu in listed.split(",")),
    )

    def show(process: AnyProcess, wheels: Mapping[str, str]) -> None:
        sections = [process.tree()] if options.tree else []
        for lines in (*sections, *map(process.why, options.why)):
            print(*(printable(with_aliases(wheels, line)) for line in lines), "", sep="\n")

    watching = options.tree or options.why
    track = iter if watching else reporting.progress("inspecting", _LONG_SCAN)
    observe = show if watching else None
    if image:
        from buildcfg.cli.meter import byte_meter
        from buildcfg.images.inspection import inspect_image

        report, why_undone = inspect_image(image, request, observe, track, byte_meter)
    else:
        report, why_undone = find_faults(request, observe, track).collected()
    report = reporting.without_accepted(report, options)
    fails = reporting.fails(report, options)
    # One option may have had nothing to work on while another has a result.
    if not why_undone or report.findings or (request.gpus and request.model):
        # The answer to --target is a note.
        sys.stdout.write(reporting.render(report, options, notes=bool(options.target)))
    if why_undone and not fails:
        raise BuildcfgError(why_undone)
    return int(fails)


def _expanded(word: str) -> list[str]:
    """Windows' shells leave wildcards to the program."""
    if ON_WINDOWS and ("*" in word or "?" in word):
        import glob

        return sorted(glob.glob(word)) or [word]
    return [word]


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="buildcfg inspect",
        usage="%(prog)s PATH... [options]\n"
        "       %(prog)s --python EXE --import MODULE... [options]\n"
        "       %(prog)s WHEEL... --python EXE [options]\n"
        "       %(prog)s --image TARBALL|FOLDER [PATH]... [options]",
        description="Predict how files will load, and explain each failure. Runs none of them.",
        epilog="exit status: 0 no errors, 1 errors found, 2 bad usage or nothing inspected",
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a program, a library, a folder or a wheel")

    add = parser.add_argument_group("later loads, made in the order written").add_argument
    add("--python", metavar="EXE", help="start from this interpreter or environment")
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
    add(
        "--dlopen",
        dest="loads",
        action="append",
        type=Dlopen,
        metavar="LIB",
        help="RTLD_LOCAL, or LoadLibrary",
    )
    add(
        "--dlopen-global",
        dest="loads",
        action="append",
        type=lambda library: Dlopen(library, global_scope=True),
        metavar="LIB",
        help="RTLD_GLOBAL",
    )

    add = parser.add_argument_group("where it will run").add_argument
    reporting.add_image_flags(add)
    reporting.add_environment_flag(add)
    add("--search", action="append", default=[], metavar="DIR", help="also look here for a cure")
    add("--sysroot", metavar="DIR", help="take the loader and the system's libraries from here")
    add("--target", metavar="TAG", help="do they load on manylinux_X_Y, musllinux_X_Y or uwp?")
    add("--gpu", action="append", default=[], metavar="sm_XX", help="check CUDA code against it")
    add("--model", metavar="FILE", help="say whether the binary can read this model")

    add = parser.add_argument_group("the report").add_argument
    add("--quick", action="store_true", help="only what the loader itself would refuse")
    add("--tree", action="store_true", help="show what loads, and the rule that found it")
    add("--why", action="append", default=[], metavar="SYMBOL", help="show who defines and uses it")
    reporting.add_report_flags(add, verbose="also show notes, and every symbol")
    return parser
