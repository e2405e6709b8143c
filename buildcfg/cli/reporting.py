"""The flags that shape a report, which `inspect`, `doctor` and `diff` share."""

import argparse
import importlib
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from buildcfg.cli.terminal import wants_colour
from buildcfg.report import Report, Severity
from buildcfg.report.findings import AnyReport
from buildcfg.report.project_files import project_files

AddArgument = Callable[..., object]


def add_environment_flag(add: AddArgument) -> None:
    add(
        "--env",
        action="append",
        default=[],
        type=_assignment,
        metavar="NAME=VALUE",
        help="add to the environment",
    )


def add_image_flags(add: AddArgument) -> None:
    add(
        "--image",
        metavar="TARBALL|FOLDER",
        help="look inside what `docker save` wrote, or an OCI layout",
    )
    add("--platform", metavar="linux/ARCH", help="which one, if the image is for several")


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return name, value


def add_report_flags(add: AddArgument, *more_formats: str, verbose: str) -> None:
    add("--ignore", action="append", default=[], metavar="CODE", help="leave these findings out")
    add(
        "--format",
        choices=("text", "json", "sarif", "junit", "github", *more_formats),
        default="text",
    )
    add("--fail-on", choices=("error", "warning"), default="error", help="what gives status 1")
    add(
        "--baseline",
        action="append",
        default=[],
        metavar="FILE",
        help="leave out the findings that this file accepts",
    )
    add("--write-baseline", metavar="FILE", help="accept today's findings")
    add("--config", metavar="FILE", help="take ignores from here, not from the nearest project")
    add("--no-config", action="store_true", help="do not look for the project's ignores")
    add("--color", choices=("auto", "always", "never"), default="auto")
    add("-v", "--verbose", action="store_true", help=verbose)


def ignored_codes(options: argparse.Namespace) -> tuple[str, ...]:
    return tuple(code for listed in options.ignore for code in listed.split(","))


def without_accepted(report: AnyReport, options: argparse.Namespace) -> AnyReport:
    if options.config or (report.findings and not options.no_config and project_files(".")):
        from buildcfg.binaries.names import spellings
        from buildcfg.report.policy import find_policy, load_policy

        if options.config:
            report = load_policy(options.config, spellings).apply(report)
        else:
            report = find_policy(".", spellings).apply(report)
    for path in [options.write_baseline] if options.write_baseline else options.baseline:
        from buildcfg.report.baseline import without_baseline, write_baseline

        if options.write_baseline:
            write_baseline(path, report)
        report = without_baseline(path, report)
    return report


def fails(report: Report, options: argparse.Namespace) -> bool:
    return any(finding.severity.reaches(Severity(options.fail_on)) for finding in report.findings)


def render(
    report: Report, options: argparse.Namespace, notes: bool = False, command: str = "inspect"
) -> str:
    settings: dict[str, object] = {}
    if options.format == "text":
        colour = wants_colour(sys.stdout, options.color)
        settings = {"colour": colour, "verbose": options.verbose, "notes": notes}
    elif options.format == "junit":
        settings = {"fail_on": Severity(options.fail_on), "command": command}
    elif options.format == "github":  # a diff without DWARF passes, so the log must say so
        settings = {"with_unchecked": command == "diff"}
    renderer = importlib.import_module(f"buildcfg.report.{options.format}_format")
    return str(renderer.render(report, **settings))


def progress(label: str, least: int) -> Callable[[Sequence[Any]], Iterable[Any]]:
    """Goes through a list, with a bar on a terminal if it has at least that many items."""

    def track(items: Sequence[Any]) -> Iterable[Any]:
        if len(items) < least or not sys.stderr.isatty():
            return items
        from rich import console, progress

        return progress.track(items, label, console=console.Console(stderr=True), transient=True)

    return track
