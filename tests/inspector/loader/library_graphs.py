"""Seeded random sets of libraries, and what the real loader does with each."""

import os
import random
import re
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from glibcs import START, Glibc

FOLDERS = ["a", "b", "c", "a/glibc-hwcaps/x86-64-v2", "b/tls", "p/x86_64", "q/lib/x86_64-linux-gnu"]
ARM_FOLDERS = [*FOLDERS[:3], "a/atomics", "b/tls", "p/aarch64", "q/lib/aarch64-linux-gnu"]
PATH_ENTRIES = ["a", "b", "c", "a", "b", "c", "p/$PLATFORM", "q/${LIB}", "absent", "to_b"]
FUNCTIONS = [f"f{number}" for number in range(5)]
VARIABLES = [f"v{number}" for number in range(4)]
SIZE = 8

# Goes on after a failed dlopen, so that what a failure leaves behind is tested too.
MAIN = r"""
#include <dlfcn.h>
#include <unistd.h>
int main(int count, char** words) {
  for (int i = 1; i < count; i++) {
    int global = words[i][0] == '+';
    write(2, "BEGIN\n", 6);
    void* handle = dlopen(words[i] + global, RTLD_NOW | (global ? RTLD_GLOBAL : 0));
    write(2, handle ? "OPENED\n" : "FAILED\n", 7);
  }
  return 0;
}
"""


@dataclass
class Graph:
    program: Path
    environment: dict
    opens: list
    glibc: Glibc | None  # None: this machine's


@dataclass
class Observed:
    """One load. Paths are real ones; a binding is (user, provider, name)."""

    failed: bool = False
    scope: list = field(default_factory=list)
    initialised: list = field(default_factory=list)
    bindings: set = field(default_factory=set)


def build(seed, top, glibc=None):
    rng = random.Random(seed)
    is_arm = bool(glibc and glibc.is_arm)
    folders = ARM_FOLDERS if is_arm else FOLDERS
    for folder in [*folders, "link"]:
        (top / folder).mkdir(parents=True)
    (top / "to_b").symlink_to("b")
    names = [f"lib{letter}.so" for letter in "ghijklm"[: rng.randint(3, 7)]]
    versioned = {name for name in names if rng.random() < 0.4}
    interfaces = {name: _interface(rng) for name in names}
    # What everything is linked against. The copies that load may differ from it.
    for name in names:
        source = _definitions(interfaces[name], None)
        flags = [f"-soname={name}", *_versions(top, name, versioned)]
        _link(top, top / "link" / name, source, flags, is_arm)
    for position, name in enumerate(names):
        # Mostly forward edges, and now and then a cycle.
        pool = names if rng.random() < 0.2 else names[position + 1 :]
        for folder in rng.sample(FOLDERS[:3], 1) + rng.sample(folders, rng.randint(0, 1)):
            needs = rng.sample(pool, min(len(pool), rng.randint(0, 3)))
            needs = [other for other in needs if other != name]
            interface = interfaces[name] if rng.random() < 0.8 else _interface(rng)
            reachable = {symbol for each in [name, *needs] for symbol in interfaces[each]}
            source = _definitions(interface, rng) + _references(rng, reachable, interface, is_arm)
            flags = [*_versions(top, name, versioned, rng), *_search_path(rng, top, folder)]
            if rng.random() < 0.8:
                flags.append(f"-soname={name}")
            if rng.random() < 0.15:
                flags.append("-Bsymbolic")
            flags += [f"--hash-style={rng.choice(['gnu', 'gnu', 'sysv', 'both'])}"]
            _link(
                top, top / folder / name, source, flags + [f"-l:{other}" for other in needs], is_arm
            )
    _add_decoys(rng, top, names, is_arm)
    return _program(rng, top, names, interfaces, glibc)


def _interface(rng):
    return {symbol for symbol in FUNCTIONS + VARIABLES if rng.random() < 0.4}


def _definitions(symbols, rng):
    lines = []
    for symbol in sorted(symbols):
        is_function = symbol in FUNCTIONS
        kinds = ["global"] * 4 + ["weak", "protected" if is_function else "unique"]
        kind = rng.choice(kinds) if rng else "global"
        what = "function" if is_function else "gnu_unique_object" if kind == "unique" else "object"
        lines += [".text" if is_function else ".data", f".type {symbol}, @{what}"]
        if kind != "unique":
            lines.append(f".{'weak' if kind == 'weak' else 'globl'} {symbol}")
        if kind == "protected":
            lines.append(f".protected {symbol}")
        lines += [".balign 8", f"{symbol}: .zero {SIZE}", f".size {symbol}, {SIZE}"]
    return "\n".join(lines) + "\n"


def _uses(symbol, is_arm):
    """Through the GOT, through the PLT, and by an address that the linker fixes."""
    if is_arm:
        through_got = f"adrp x0, :got:{symbol}; ldr x0, [x0, :got_lo12:{symbol}]"
        return through_got, f"bl {symbol}", f"adrp x0, {symbol}; add x0, x0, :lo12:{symbol}"
    return f"mov {symbol}@GOTPCREL(%rip), %rax", f"call {symbol}@PLT", f"mov ${symbol}, %eax"


def _references(rng, reachable, own, is_arm):
    lines = [".text"]
    for symbol in FUNCTIONS + VARIABLES:
        if rng.random() < 0.5:
            continue
        if symbol not in own and rng.random() < (0.3 if symbol in reachable else 0.95):
            lines.append(f".weak {symbol}")
        lines += rng.sample(_uses(symbol, is_arm)[: 2 if symbol in FUNCTIONS else 1], 1)
    return "\n".join(lines) + "\n"


def _versions(top, name, versioned, rng=None):
    """Libraries share version names, so that one's symbol may answer for another's."""
    if name not in versioned:
        return []
    old, new = ["f0", "f1", "v0"], ["f2", "f3", "v1", "v2"]
    if rng and rng.random() < 0.2:
        old, new = new, old
    script = top / "versions.map"
    second = f"V2_{ord(name[3]) % 2}"
    script.write_text(f"V1 {{ {'; '.join(old)}; }}; {second} {{ {'; '.join(new)}; }} V1;")
    return [f"--version-script={script}"]


def _search_path(rng, top, folder):
    if rng.random() < 0.3:
        return []
    origin = rng.choice(["$ORIGIN", "${ORIGIN}"]) + "/" + os.path.relpath(top, top / folder)
    entries = [f"{rng.choice([origin, top])}/{entry}" for entry in rng.sample(PATH_ENTRIES, 6)]
    return [
        rng.choice(["--enable-new-dtags", "--disable-new-dtags"]),
        f"-rpath={':'.join(entries)}",
    ]


def _link(top, output, source, flags, is_arm):
    prefix = "aarch64-linux-gnu-" * is_arm
    # An old loader's log names only the objects that have an initialiser.
    source += ".text\n.balign 4\nbegin: ret\n.section .init_array\n.balign 8\n.quad begin\n"
    (top / "unit.s").write_text(source + '.section .note.GNU-stack,"",@progbits\n')
    subprocess.run([f"{prefix}as", "unit.s", "-o", "unit.o"], cwd=top, check=True)
    command = [f"{prefix}ld", "-shared", "unit.o", "-o", output, "-Llink", *flags]
    subprocess.run(command, cwd=top, check=True, capture_output=True)


def _add_decoys(rng, top, names, is_arm):
    """Copies for another machine or class, and second names for one file."""
    for name in names:
        existing = [top / folder / name for folder in FOLDERS[:3] if (top / folder / name).exists()]
        decoy = top / rng.choice(FOLDERS[:3]) / name
        if decoy.exists() or rng.random() < 0.4:
            continue
        if rng.random() < 0.5:
            decoy.symlink_to(existing[0])
            continue
        shutil.copy(existing[0], decoy)
        with decoy.open("r+b") as file:
            offset, value = rng.choice([(4, b"\x01"), (18, b"\x3e\x00" if is_arm else b"\xb7\x00")])
            file.seek(offset)
            file.write(value)


def _program(rng, top, names, interfaces, glibc):
    needs = rng.sample(names, rng.randint(0, 3))
    offered = sorted({symbol for name in needs for symbol in interfaces[name]})
    own = {symbol for symbol in FUNCTIONS + VARIABLES if rng.random() < 0.15}
    source = _definitions(own, None) + ".text\n"
    fixed_address = rng.random() < 0.5
    for symbol in offered:
        if symbol not in own and rng.random() < 0.6:
            # Taking an address directly costs a copy relocation, or a PLT entry that stands in.
            through_got, call, fixed = _uses(symbol, glibc and glibc.is_arm)
            direct = fixed if fixed_address else through_got
            source += rng.choice([direct, call if symbol in FUNCTIONS else direct]) + "\n"
    (top / "main.c").write_text(MAIN + START if glibc else MAIN)
    (top / "unit.s").write_text(source + '.section .note.GNU-stack,"",@progbits\n')
    flags = list(_search_path(rng, top, "."))
    if rng.random() < 0.5:
        flags.append("--export-dynamic")
    command = [
        glibc.tool("gcc") if glibc else "gcc",
        "main.c",
        "unit.s",
        "-o",
        "main",
        "-no-pie" if fixed_address else "-pie",
        "-Llink",
    ]
    command += [f"-Wl,{flag}" for flag in ["--no-as-needed", *flags]] + [f"-l:{n}" for n in needs]
    command += glibc.program_flags if glibc else []
    subprocess.run(command, cwd=top, check=True, capture_output=True)

    environment = {"LD_BIND_NOW": "1"}
    if rng.random() < 0.85:
        environment["LD_LIBRARY_PATH"] = ":".join(f"{top}/{f}" for f in rng.sample("abc", 3))
    if glibc:
        listed = [*filter(None, [environment.get("LD_LIBRARY_PATH")]), str(glibc.folder)]
        environment["LD_LIBRARY_PATH"] = ":".join(listed)
    files = [str(path) for folder in "abc" for path in sorted((top / folder).glob("*.so"))]
    if rng.random() < 0.2:
        environment["LD_PRELOAD"] = rng.choice(names + files)
    opens = []
    for _ in range(rng.randint(1, 4)):
        global_mark = "+" if rng.random() < 0.3 else ""
        opens.append(global_mark + rng.choice(names + files))
    return Graph(top / "main", environment, opens, glibc)


def observe(graph):
    """Each load as the loader's own debugging output tells it."""
    environment = graph.environment | {"LD_DEBUG": "bindings:scopes:libs"}
    command = [graph.program, *graph.opens]
    if graph.glibc:
        command, environment = graph.glibc.command(command, environment), None
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    sections = done.stderr.split("BEGIN\n")
    if len(sections) == 1:
        return [Observed(failed=True)]
    loads = []
    for text in sections:
        load = Observed(failed="FAILED\n" in text)
        text = text.partition("OPENED\n")[0]
        if not load.failed:
            load.initialised = [
                os.path.realpath(path)
                for path in re.findall(r"calling init: (\S+)", text)
                if "/ld-" not in path
            ]
            if not loads:
                load.scope = [
                    os.path.realpath(p) for p in re.search(r"scope 0: (.*)", text)[1].split()
                ]
            pattern = r"binding file (\S+) \[0\] to (\S+) \[0\]: \w+ symbol `([fv]\d)'"
            load.bindings = {
                (os.path.realpath(user), os.path.realpath(provider), name)
                for user, provider, name in re.findall(pattern, text)
            }
        loads.append(load)
    return loads
