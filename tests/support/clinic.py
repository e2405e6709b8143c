"""A virtual environment, an index of wheels that the test builds, and the doctor's cures."""

import base64
import functools
import hashlib
import http.server
import importlib.metadata
import os
import shutil
import subprocess
import sysconfig
import threading
import venv
import zipfile
from pathlib import Path

import pytest

from buildcfg.environments.cures.plan import prescribe
from buildcfg.environments.diagnosis import Diagnosis
from buildcfg.environments.inventory.distributions import normalised
from buildcfg.environments.inventory.environment import take_inventory
from buildcfg.inspector.installed.python import ask_interpreter
from buildcfg.report import Fault, Severity

RELEASE = sysconfig.get_python_version()
MACHINE = os.uname().machine
NATIVE = "cp{0}-cp{0}-manylinux_2_17_{1}".format(RELEASE.replace(".", ""), MACHINE)


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


def diagnosis(*remedies, severity=Severity.ERROR, code="fault", culprits=None):
    culprits = tuple(remedy[0] for remedy in remedies[:1]) if culprits is None else culprits
    return Diagnosis(Fault(code, severity, None), culprits, remedies)


class Clinic:
    def __init__(self, folder, name="env"):
        self.folder = folder
        self.prefix = folder / name
        self.site = self.prefix / f"lib/python{RELEASE}/site-packages"
        self.python = str(self.prefix / "bin/python")
        self.requests = []  # the paths that the index was asked for
        self._server = self._serve(folder / "index")
        address = f"http://127.0.0.1:{self._server.server_port}"
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder / "home"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_INDEX_URL": address,
            "UV_DEFAULT_INDEX": address,
            "UV_NO_CONFIG": "1",
        }
        venv.create(self.prefix, symlinks=True)
        self.lend("pip")

    def _serve(self, index):
        requests = self.requests

        class Handler(http.server.SimpleHTTPRequestHandler):
            def log_message(self, *_):
                requests.append(self.path)

        index.mkdir()
        handler = functools.partial(Handler, directory=index)
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def lend(self, *names):
        """Link the tests' own copies into the environment, which is quicker than installing."""
        for each in map(importlib.metadata.distribution, names):
            for top in {file.parts[0] for file in each.files} - {"..", "__pycache__"}:
                (self.site / top).symlink_to(each.locate_file(top))

    def without_pip(self):
        for link in self.site.glob("pip*"):
            link.unlink()

    def publish(self, name, version, *requires, files=None, tag="py3-none-any", python=None):
        """A wheel on the index. By default it has one module, which knows its release."""
        stem = normalised(name).replace("-", "_")
        info = f"{stem}-{version}.dist-info"
        headers = [f"Name: {name}", f"Version: {version}"]
        headers += [f"Requires-Dist: {line}" for line in requires]
        headers += [f"Requires-Python: {python}"] if python else []
        files = {
            **(files or {f"{stem}/__init__.py": f"release = {version!r}\n"}),
            f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]),
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
        }
        path = self.folder / "index" / normalised(name) / f"{stem}-{version}-{tag}.whl"
        path.parent.mkdir(exist_ok=True)
        record = f"{info}/RECORD,,\n"
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in files.items():
                data = text.encode() if isinstance(text, str) else text
                wheel.writestr(member, data)
                digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
                record += f"{member},sha256={digest.decode()},{len(data)}\n"
            wheel.writestr(f"{info}/RECORD", record)
        return path

    def install(self, *arguments, site=None, **options):
        """Publish a wheel and unpack it, as pip would with --no-deps. Returns its metadata."""
        site = site or self.site
        with zipfile.ZipFile(self.publish(*arguments, **options)) as wheel:
            wheel.extractall(site)
            info = Path(site, wheel.namelist()[-1]).parent
        (info / "INSTALLER").write_text("pip\n")
        with open(info / "RECORD", "a") as record:
            record.write(f"{info.name}/INSTALLER,,\n")
        return str(info)

    def environment(self):
        return take_inventory(ask_interpreter(self.python, self.variables), self.variables)

    def prescribe(self, *diagnoses, online=False):
        return prescribe(self.environment(), diagnoses, online)

    def prescription(self, *remedies, **options):
        return self.prescribe(diagnosis(*remedies, **options))[0]

    def commands(self, *remedies, **options):
        """With the environment's pip abbreviated."""
        lines = self.prescription(*remedies, **options).commands
        return [line.replace(f"{self.python} -m pip", "pip") for line in lines]

    def shell(self, command):
        return subprocess.run(
            ["bash", "-c", command],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def apply(self, *commands):
        assert commands
        for command in commands:
            result = self.shell(command)
            assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"

    def cure(self, *remedies, **options):
        self.apply(*self.prescription(*remedies, **options).commands)

    def runs(self, code):
        command = [self.python, "-P", "-c", code]
        return subprocess.run(command, env=self.variables, capture_output=True).returncode == 0

    def installed(self):
        return sorted(str(each) for each in self.environment().distributions if each.key != "pip")
