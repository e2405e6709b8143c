"""buildcfg run: check each load of a real process."""

import argparse
import contextlib
import dataclasses
import os
import re
import signal
import sys
from collections.abc import Sequence

from buildcfg.base import atomic
from buildcfg.base.errors import BuildcfgError
from buildcfg.binaries.names import spellings
from buildcfg.cli.parser import Parser
from buildcfg.cli.terminal import wants_colour
from buildcfg.report import Finding, Report, Severity, json_format
from buildcfg.report.catalogue import known_code
from buildcfg.report.policy import Policy, find_policy
from buildcfg.report.text_format import render_finding
from buildcfg.report.wording import ASK_THE_DOCTOR, printable
from buildcfg.watch.judge import Judge
from buildcfg.watch.signals import end_like
from buildcfg.watch.supervisor import Ending, original_environment, supervise

_ASKED_TO_END = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGPIPE)
_UNREMARKABLE = (signal.SIGINT, signal.SIGPIPE)  # shells say nothing of these either
_DESCRIPTOR = re.compile(r"(?:/dev|/proc/self)/fd/(\d+)")
_STREAMS = {"/dev/stdout": 1, "/dev/stderr": 2}
_COMMANDS_OWN, _STOPPED, _UNCHECKED = 0, 1, 2


def _parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="buildcfg run",
        usage="%(prog)s [options] -- COMMAND...",
        description="Run a command, and check every library that it or its children load.",
        epilog="Exit status: 1 if a process was stopped, 2 for bad usage or a success with "
        "nothing checked, else the command's.",
    )
    parser.add_argument("--report", metavar="FILE", help="write the findings there as JSON")
    parser.add_argument("--keep-going", action="store_true", help="report errors, but do not stop")
    parser.add_argument(
        "--ignore", metavar="CODE", action="append", default=[], help="pass over such findings"
    )
    parser.add_argument("--no-config", action="store_true", help="pass over the project's ignores")
    parser.add_argument(
        "--fail-unchecked",
        action="store_true",
        help="exit with 2, not 0, if the command or one of its loads could not be checked",
    )
    parser.add_argument(
        "--no-backtrace", action="store_true", help="put no handler for crashes in the processes"
    )
    parser.add_argument("--color", choices=("auto", "always", "never"), default="auto")
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="also show notes, and what was not checked"
    )
    parser.add_argument("command", metavar="COMMAND", nargs=argparse.REMAINDER)
    return parser


def main(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    command = options.command[1:] if options.command[:1] == ["--"] else options.command
    if not command or not command[0]:
        parser.error("no command given")
    if options.report:
        _check_writable(options.report)
    session = _RunReporter(options)
    needed = _descriptors_named(options.report or "")
    status, conclusion = supervise(
        command, original_environment(), session.judge, session.conclude, needed
    )
    if conclusion is None:
        conclusion = session.conclude_without_analyst(status)
    return end_like(status) if conclusion == _COMMANDS_OWN else conclusion


class _RunReporter:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._colour = wants_colour(sys.stderr, options.color)
        ignored = [known_code(code) for listed in options.ignore for code in listed.split(",")]
        policy = Policy((), spellings) if options.no_config else find_policy(".", spellings)
        self.judge = Judge(
            options.keep_going,
            not options.no_backtrace,
            lambda finding: finding.code in ignored or policy.covers(finding),
            self._show,
        )

    def _show(self, finding: Finding) -> None:
        verbose = self._options.verbose
        if verbose or finding.severity is not Severity.NOTE:
            _say(render_finding(finding, colour=self._colour, verbose=verbose))

    def conclude(self, ending: Ending) -> int:
        judge, status = self.judge, ending.status
        if judge.stopped:
            _say("buildcfg: stopped a process before that load ran; --keep-going lets it go on\n")
        was_watched = ending.process_id in judge.processes
        if not (was_watched or judge.models.lost):
            judge.give_up("the command: it is static, set-user-ID, or not linked with glibc")
        found = judge.refused_loads(status) if status != 0 or self._options.report else []
        if status != 0 and not judge.stopped and -status not in _ASKED_TO_END:
            refused = found
            if any(self._options.verbose or f.severity is not Severity.NOTE for f in refused):
                _say("buildcfg: the command failed, after these loads had gone wrong:\n")
            for finding in refused:
                self._show(finding)
        else:  # the program coped, or died of something else
            refused = [dataclasses.replace(f, severity=Severity.NOTE) for f in found]
        errors = judge.report(refused).errors if status != 0 else ()
        if any("-packages/" in path for finding in errors for path in finding.objects):
            _say(f"buildcfg: {ASK_THE_DOCTOR}\n")
        deaths = self._post_mortems(ending, judge.report(found)) if status != 0 else []
        return self._finish(judge.report(refused), deaths, status, was_watched)

    def _post_mortems(self, ending: Ending, report: Report) -> list[dict[str, object]]:
        from buildcfg.watch.post_mortem import post_mortems
        from buildcfg.watch.post_mortem_formats import as_json, as_text

        deaths = post_mortems(self.judge, ending.process_id, ending.status)
        expected = ending.was_asked or -ending.status in _UNREMARKABLE
        for death in deaths:
            if self._options.verbose or not (expected or death.foreseen):
                _say(as_text(death, self._options.verbose))
        return [as_json(death, report.findings) for death in deaths]

    def conclude_without_analyst(self, status: int) -> int:
        self.judge.give_up("the rest of the run: buildcfg's analysis ended before its report")
        return self._finish(self.judge.report(()), (), status, was_watched=False)

    def _finish(
        self, report: Report, deaths: Sequence[object], status: int, was_watched: bool
    ) -> int:
        lost = self.judge.models.lost
        if self._options.verbose or self._options.fail_unchecked or not was_watched:
            lines = report.unchecked if self._options.verbose else lost
            _say("".join(f"not checked: {printable(line)}\n" for line in lines))
        if self._options.report:
            more = {"complete": not lost, "post_mortems": deaths}
            _write(self._options.report, json_format.render(report, more))
        if self.judge.stopped:
            return _STOPPED
        is_unchecked = not report.objects or (lost and self._options.fail_unchecked)
        fails = is_unchecked and status == 0
        return _UNCHECKED if fails else _COMMANDS_OWN


def _say(text: str) -> None:
    with contextlib.suppress(OSError):  # a closed stderr is no reason to drop the command
        sys.stderr.write(text)
        sys.stderr.flush()


def _check_writable(path: str) -> None:
    """Before the command runs, which may take hours."""
    folder = os.path.dirname(os.path.abspath(path))
    if os.path.isdir(path) or not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise BuildcfgError(f"--report {path}: cannot write a file there")


def _descriptors_named(path: str) -> list[int]:
    if numbered := _DESCRIPTOR.fullmatch(path):
        return [int(numbered[1])]
    return [_STREAMS[path]] if path in _STREAMS else []


def _write(path: str, text: str) -> None:
    if _descriptors_named(path) or (os.path.exists(path) and not os.path.isfile(path)):
        with open(path, "a") as stream:
            stream.write(text)
    else:
        atomic.write_text(path, text)
