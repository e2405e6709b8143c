"""Runs in auditwheel's own environment, and prints its policies and its verdict on each wheel."""

import json
import logging
import sys
from importlib.metadata import version
from pathlib import Path

from auditwheel import policy
from auditwheel.error import AuditwheelError, WheelToolsError
from auditwheel.wheel_abi import analyze_wheel_abi
from auditwheel.wheeltools import get_wheel_architecture, get_wheel_libc
from elftools.common.exceptions import ELFError


def best_tag(wheel):
    """As `auditwheel show` gives it."""
    try:
        libc = get_wheel_libc(wheel.name)
    except WheelToolsError:
        libc = None
    processor = get_wheel_architecture(wheel.name)
    try:
        found = analyze_wheel_abi(
            libc, processor, wheel, frozenset(), disable_isa_ext_check=False, allow_graft=False
        )
    except (AuditwheelError, RuntimeError, ELFError):  # the last: it met glibc's script libc.so
        return f"linux_{processor.value}"
    return found.overall_policy.name


def kept_tag(wheel):
    """auditwheel takes most of the check's time."""
    kept = wheel.with_name(f"tag-by-auditwheel-{version('auditwheel')}")
    if not kept.exists():
        kept.write_text(best_tag(wheel))
    return kept.read_text()


logging.disable()
files = (Path(policy.__file__).with_name(f"{name}linux-policy.json") for name in ("many", "musl"))
policies = [each for file in files for each in json.loads(file.read_text())[1:]]
json.dump({"policies": policies, "tags": [kept_tag(Path(p)) for p in sys.argv[1:]]}, sys.stdout)
