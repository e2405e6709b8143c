"""Virtual environments with small wheels in them, put there by the real pip."""

import ast
import base64
import hashlib
import os
import subprocess
import sys
import time
import zipfile

from buildcfg.environments.inventory.environment import take_inventory
from buildcfg.inspector.installed.python import ask_interpreter


def make_wheel(folder, name, files, version="1.0", headers=""):
    stem = f"{name.replace('-', '_')}-{version}"
    files = {
        **files,
        f"{stem}.dist-info/METADATA": (
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{headers}\nVersion: prose\n"
        ),
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    path, rows = folder / f"{stem}-py3-none-any.whl", []
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).rstrip(b"=")
            rows.append(f'"{member}",sha256={digest.decode()},{len(text.encode())}\n')
        archive.writestr(record := f"{stem}.dist-info/RECORD", "".join(rows) + f"{record},,\n")
    return path


def let_the_clock_tick():
    """The cache trusts no file that has only just changed."""
    time.sleep(0.03)


class VirtualEnvironment:
    def __init__(self, folder, base=sys.executable, *options):
        if not folder.exists():
            subprocess.run([base, "-m", "venv", "--without-pip", *options, folder], check=True)
        self.folder, self.python = folder, str(folder / "bin/python")
        self.site = next(folder.glob("lib/python3.*[0-9][0-9]/site-packages"), None) or next(
            folder.glob("lib/*/site-packages")
        )

    def pip(self, *words):
        quiet = ["install", "-q", "--no-index", "--no-deps", "--disable-pip-version-check"]
        command = [sys.executable, "-m", "pip", "--python", self.python, *quiet, *words]
        subprocess.run(command, check=True)

    def copy(self, folder):
        subprocess.run(["cp", "-a", self.folder, folder], check=True)
        return VirtualEnvironment(folder)

    def write(self, path, text=""):
        (self.site / path).parent.mkdir(parents=True, exist_ok=True)
        (self.site / path).write_text(text)

    def evaluate(self, expression, **variables):
        """The truth, from the interpreter itself."""
        command = [self.python, "-c", f"import sys; print(ascii({expression}))"]
        output = subprocess.check_output(command, env=os.environ | variables, text=True)
        return ast.literal_eval(output.splitlines()[-1])

    def ask(self, **variables):
        return ask_interpreter(self.python, os.environ | variables)

    def inventory(self, **variables):
        return take_inventory(self.ask(**variables), os.environ | variables)
