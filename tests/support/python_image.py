"""A layer with the Python that runs the tests, and two fakes for its standard library."""

import base64
import functools
import hashlib
import os
import sys
import sysconfig
from pathlib import Path

from image_support import Link, closure_of, tar_of

NAME = f"python{sysconfig.get_python_version()}"
STANDARD = f"usr/lib/{NAME}"
SITE = f"{STANDARD}/site-packages"


@functools.cache
def python_layer():
    program = os.path.realpath(sys.executable)
    entries = closure_of(program)
    entries[f"usr/bin/{NAME}"] = entries.pop(f"usr/bin/{os.path.basename(program)}")
    entries["usr/bin/python3"] = Link(NAME)
    entries |= {f"{STANDARD}/os.py": "", f"{STANDARD}/ctypes/__init__.py": "class CDLL: pass\n"}
    return tar_of(entries)


def distribution(name, files, site=SITE, also_listed=()):
    """The entries that pip would install."""
    about = f"{name}-1.0.dist-info"
    files = files | {
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{about}/INSTALLER": "pip\n",
    }
    rows = [f"{path},," for path in (f"{about}/RECORD", *also_listed)]
    for path, value in files.items():
        data = value.read_bytes() if isinstance(value, Path) else value.encode()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.append(f"{path},sha256={digest},{len(data)}")
    files[f"{about}/RECORD"] = "\n".join(rows) + "\n"
    return {f"{site}/{path}": value for path, value in files.items()}
