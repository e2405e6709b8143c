"""Tests build their own files with real compilers, and the real loader says what is true."""

import os
import subprocess
import sys
import sysconfig
import textwrap

import pytest
from arm import ARM_COMPILERS, QEMU, require_qemu

import buildcfg

HOST = r"""
#include <dlfcn.h>
#include <stdio.h>

/* Opens each library named, globally if it starts with '+', and runs its `probe`. */
int main(int count, char** words) {
  for (char** word = words + 1; *word; ++word) {
    int scope = **word == '+' ? RTLD_GLOBAL : RTLD_LOCAL;
    void* handle = dlopen(*word + (scope == RTLD_GLOBAL), RTLD_NOW | scope);
    if (!handle) return fprintf(stderr, "%s\n", dlerror()), 1;
    int (*probe)(void) = dlsym(handle, "probe");
    if (probe && probe()) return fputs("wrong result\n", stderr), 3;
  }
}
"""

EXTENSION = """
#include <Python.h>
int probe(void);
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "@"};
PyMODINIT_FUNC PyInit_@(void) { return probe() ? NULL : PyModule_Create(&module); }
"""


on_both_processors = pytest.mark.parametrize("shop", ["native", "aarch64"], indirect=True)


class Workspace:
    """A folder to build in; it is also the working folder."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, path, text=""):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(textwrap.dedent(text) + "\n")

    def run(self, command, **env):
        return subprocess.run(
            command,
            shell=True,
            env=os.environ | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=300,
        )

    def sh(self, command, **env):
        done = self.run(command, **env)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def fails(self, command, message="", **env):
        done = self.run(command, **env)
        assert done.returncode != 0, done.stdout
        assert message in done.stdout

    def program(self, path, source, flags="", compiler="gcc"):
        name = f"sources/{path.replace('/', '_')}.{'cc' if '++' in compiler else 'c'}"
        self.write(name, source)
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        self.sh(f"{compiler} -w -I. '{name}' -o '{path}' -L. -Wl,--no-as-needed {flags}")

    def library(self, path, source, flags="", compiler="gcc"):
        self.program(path, source, f"-shared -fPIC {flags}", compiler)

    def needing(self, *libraries, program="app"):
        """A program that needs libraries which do not exist."""
        self.program(program, "int main() {}")
        for name in libraries:
            subprocess.run(["patchelf", "--add-needed", name, program], check=True)

    def host(self, flags=""):
        self.program("host", HOST, flags)

    def extension(self, module, source="int probe(void) { return 0; }", flags="", suffix=None):
        path = module.replace(".", "/") + (suffix or sysconfig.get_config_var("EXT_SUFFIX"))
        start = EXTENSION.replace("@", module.rpartition(".")[2])
        self.library(path, start + source, f"-I{sysconfig.get_path('include')} {flags}")
        return path

    def inspect(self, path, *libraries, **options):
        """`libraries` are written as for the host program."""
        loads = [buildcfg.Dlopen(name.lstrip("+"), name.startswith("+")) for name in libraries]
        return buildcfg.inspect(path, loads=loads, **options)

    def imports(self, *modules, **options):
        loads = map(buildcfg.Import, modules)
        return buildcfg.inspect(python=sys.executable, loads=loads, **options)

    def command(self, *words):
        return subprocess.run(
            [sys.executable, "-I", "-m", "buildcfg", *words],
            capture_output=True,
            text=True,
            timeout=120,
        )

    @staticmethod
    def expect(report, code, severity, *phrases):
        """The report's only finding, which must say each of `phrases`."""
        assert [(f.code, f.severity) for f in report.findings] == [(code, severity)], (
            report.findings
        )
        (finding,) = report.findings
        text = "\n".join([finding.summary, *finding.objects, *finding.evidence, *finding.fix])
        assert [phrase for phrase in phrases if phrase not in text] == [], text
        return finding


class ArmWorkspace(Workspace):
    """A command that starts with a compiler builds for aarch64, and a program runs under qemu."""

    def __init__(self, folder):
        require_qemu()
        super().__init__(folder)

    def run(self, command, **env):
        first, space, rest = command.partition(" ")
        first = f"{QEMU} {first}" if first.startswith("./") else ARM_COMPILERS.get(first, first)
        return super().run(first + space + rest, **env)
