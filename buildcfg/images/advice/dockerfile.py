"""Lines of a Dockerfile. Names from an image stay text in them."""

import json
import re
import shlex
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w./:+,@=-]+", re.ASCII)
_REFRESH = "apt-get update"


def run(*words: str) -> str:
    return f"RUN {shlex.join(words)}"


def env(name: str, value: str) -> str:
    escaped = re.sub(r'[\\"$]', r"\\\g<0>", value)
    return f"ENV {name}={value}" if _PLAIN.fullmatch(value) else f'ENV {name}="{escaped}"'


def copy(stage: str, source: str, destination: str) -> str:
    if _PLAIN.fullmatch(source + destination):
        return f"COPY --from={stage} {source} {destination}"
    paths = [re.sub(r"""[\\"'$]""", r"\\\g<0>", path) for path in (source, destination)]
    return f"COPY --from={stage} {json.dumps(paths)}"


def from_shell(commands: Sequence[str]) -> list[str]:
    """The doctor's commands. apt's lists are fetched in the step that uses them, or go stale."""
    lines, first = [], ""
    for command in (each.removeprefix("sudo ") for each in commands):
        verb, _, setting = command.partition(" ")
        if command == _REFRESH:
            first = f"{_REFRESH} && "
        elif verb in ("export", "unset") and len(words := shlex.split(setting)) == 1:
            lines.append(env(*words[0].partition("=")[::2]))
        else:
            lines.append(f"RUN {first * command.startswith('apt-get ')}{command}")
    return lines


def needs_root(line: str) -> bool:
    return line.startswith("RUN ") and "--user" not in line.split()


def as_root(lines: Sequence[str], user: str | None) -> list[str]:
    """`user` is the image's own, if that is not root."""
    if not user:
        return list(lines)
    around = (
        ("USER root", line, f"USER {user}") if needs_root(line) else (line,) for line in lines
    )
    return [line for group in around for line in group]
