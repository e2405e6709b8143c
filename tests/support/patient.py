"""An environment to examine. A real import says what is true of it."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from clinic import NATIVE, Clinic

import buildcfg

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
OWN_LIBRARIES = "-Wl,-rpath,'$ORIGIN'"


class Patient(Clinic):
    """`shop` compiles, in a folder of its own. The working folder is an empty one."""

    def __init__(self, folder, shop):
        super().__init__(folder)
        self.shop = shop
        self.here = folder / "here"
        self.here.mkdir()

    def _built(self, build):
        os.chdir(self.shop.folder)
        data = Path(build()).read_bytes()
        os.chdir(self.here)
        return data

    def extension(self, module, source="int probe(void) { return 0; }", flags=""):
        path = module.replace(".", "/") + SUFFIX
        return {path: self._built(lambda: self.shop.extension(module, source, flags))}

    def library(self, path, source, flags="", compiler="gcc"):
        name = os.path.basename(path)
        flags = f"-Wl,-soname,{name} {flags}"
        return {path: self._built(lambda: self.shop.library(name, source, flags, compiler) or name)}

    def package(self, name, source="", *requires, version="1.0", files=None, tag=NATIVE):
        files = {f"{name}/__init__.py": source, **(files or {})}
        return self.install(name, version, *requires, files=files, tag=tag)

    def imports(self, *modules):
        command = [self.python, "-c", f"import {', '.join(modules)}"]
        return subprocess.run(command, env=self.variables, capture_output=True).returncode == 0

    def examine(self, *packages, **options):
        return buildcfg.doctor(packages, python=self.python, env=self.variables, **options)

    def verdicts(self, report=None):
        """Of the packages that are not sound."""
        packages = (report or self.examine()).packages
        return {each.name: each.verdict for each in packages if each.verdict != "ok"}

    def finding(self, code, severity, *phrases, **options):
        """The only error or warning, which must say each of `phrases`."""
        grave = [f for f in self.examine(**options).findings if f.severity != "note"]
        assert [(f.code, f.severity) for f in grave] == [(code, severity)], grave
        text = json.dumps(vars(grave[0]))
        assert [phrase for phrase in phrases if phrase not in text] == [], text
        return grave[0]

    def command(self, *words, **variables):
        command = [sys.executable, "-I", "-m", "buildcfg", "doctor", *words]
        variables = {**self.variables, "BUILDCFG_FACT_CACHE": "off", **variables}
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
