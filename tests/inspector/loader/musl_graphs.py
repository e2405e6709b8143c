"""Seeded random sets of libraries for musl, and what its real loader does with each.

musl has no LD_DEBUG, so each library's initialiser tells the program where its references lead.
"""

import os
import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

FOLDERS = ["a", "b", "c", "system/lib", "a/glibc-hwcaps/x86-64-v2"]
PATH_ENTRIES = ["a", "b", "c", "a", "b", "c", "absent", "to_b"]
FUNCTIONS = [f"f{number}" for number in range(5)]
VARIABLES = [f"v{number}" for number in range(4)]
OWN_NAMES = ["libc.so.6", "libm.so.6", "libpthread.so.0", "libc.musl-x86_64.so.1"]

MAIN = r"""
typedef struct { const char* path; void* rest[3]; } Info;
int dladdr(const void*, Info*), dprintf(int, const char*, ...);
void* dlopen(const char*, int);
static const char* home(const void* address) {
  Info info;
  return dladdr(address, &info) ? info.path : "-";
}
void report(const void* user, const char* name, const void* found) {
  if (found) dprintf(1, "%s %s %s\n", home(user), home(found), name);
}
int main(int count, char** words) {
  for (int i = 1; i < count; i++) {
    int global = words[i][0] == '+';
    dprintf(1, "BEGIN\n");
    if (!dlopen(words[i] + global, 2 | global << 8)) dprintf(1, "FAILED\n");
  }
  return 0;
}
"""


@dataclass
class Tools:
    processor: str
    compiler: str
    start_files: Path  # the folder with crt1.o and libc.so
    emulator: tuple = ()


@dataclass
class Graph:
    program: Path
    loader: Path  # a link, to be pointed at a release of musl
    environment: dict
    opens: list


@dataclass
class Observed:
    """One load. Paths are real ones; a binding is (user, provider, name), between two files."""

    failed: bool = False
    initialised: list = field(default_factory=list)
    bindings: set = field(default_factory=set)


class Builder:
    def __init__(self, seed, top, tools):
        self.rng, self.top, self.tools = random.Random(seed), top, tools
        self.names = [f"lib{letter}.so" for letter in "ghijkn"[: self.rng.randint(3, 6)]]
        self.interfaces = {name: self.interface() for name in self.names}

    def interface(self):
        return {symbol for symbol in FUNCTIONS + VARIABLES if self.rng.random() < 0.45}

    def build(self):
        rng, top = self.rng, self.top
        for folder in [*FOLDERS, "link", "system/etc"]:
            (top / folder).mkdir(parents=True, exist_ok=True)
        (top / "to_b").symlink_to("b")
        # What everything is linked against. The copies that load may differ from it.
        self.own_name = rng.choice(OWN_NAMES)
        self.link(f"link/{self.own_name}", "", [])
        for name in self.names:
            source = "".join(self.definition(s, "plain") for s in sorted(self.interfaces[name]))
            self.link(f"link/{name}", source, [f"-soname={name}", *self.versions()])
        for position, name in enumerate(self.names):
            # Mostly forward edges, and now and then a cycle.
            pool = self.names if rng.random() < 0.2 else self.names[position + 1 :]
            for folder in dict.fromkeys([rng.choice(FOLDERS[:4]), rng.choice(FOLDERS)]):
                self.library(folder, name, [other for other in pool if other != name])
        self.add_decoys()
        return self.program()

    def definition(self, symbol, kind):
        attribute = {"weak": "weak", "protected": 'visibility("protected")'}.get(kind, "used")
        if symbol in VARIABLES:
            unique = f'__asm__(".type {symbol}, %gnu_unique_object");' * (kind == "unique")
            return f"__attribute__((used)) long {symbol} = 1; {unique}\n"
        if kind == "ifunc":
            return (
                f"static void* pick_{symbol}(void) {{ return 0; }}\n"
                f'void* {symbol}(void) __attribute__((ifunc("pick_{symbol}")));\n'
            )
        body = "(void) { static char here = 1; return &here; }\n"
        if kind == "old":
            return f'void* old_{symbol}{body}__asm__(".symver old_{symbol}, {symbol}@V1");\n'
        return f"__attribute__(({attribute})) void* {symbol}{body}"

    def references(self, reachable, kinds):
        own = {symbol for symbol, kind in kinds.items() if kind != "old"}
        declarations, reports = [], []
        for symbol in FUNCTIONS + VARIABLES:
            if self.rng.random() < 0.5:
                continue
            is_weak = symbol not in own and self.rng.random() < (
                0.4 if symbol in reachable else 0.97
            )
            declared = f"void* {symbol}(void)" if symbol in FUNCTIONS else f"extern long {symbol}"
            declarations.append(declared + " __attribute__((weak))" * is_weak + ";")
            is_called = symbol in FUNCTIONS and not is_weak and self.rng.random() < 0.5
            # For the address of its own IFUNC, ld adds a PLT slot too, which nothing would show.
            is_called |= symbol in FUNCTIONS and kinds.get(symbol) == "ifunc"
            reports.append(
                f'report(&me, "{symbol}", {symbol + "()" if is_called else "&" + symbol});'
            )
        return f"""{" ".join(declarations)}
            static char me = 1;
            void report(const void*, const char*, const void*);
            __attribute__((constructor)) static void start(void) {{
              report(&me, "start", &me); {" ".join(reports)}
            }}"""

    def versions(self, always=False):
        if not always and self.rng.random() < 0.6:
            return []
        names = self.rng.sample(FUNCTIONS + VARIABLES, 4)
        script = f"V1 {{ {names[0]}; {names[1]}; }}; V2 {{ {names[2]}; {names[3]}; }} V1;"
        (self.top / "versions.map").write_text(script)
        return ["--version-script=versions.map"]

    def search_path(self, folder):
        rng, top = self.rng, self.top
        if rng.random() < 0.3:
            return []
        origin = rng.choice(["$ORIGIN", "${ORIGIN}"]) + "/" + os.path.relpath(top, top / folder)
        entries = [f"{rng.choice([origin, top])}/{each}" for each in rng.sample(PATH_ENTRIES, 5)]
        entries += [f"{top}/$LIB"] * (rng.random() < 0.1)
        tags = rng.choice(["--enable-new-dtags", "--disable-new-dtags"])
        return [tags, f"-rpath={':'.join(entries)}"]

    def library(self, folder, name, pool):
        rng = self.rng
        needs = rng.sample(pool, min(len(pool), rng.randint(0, 3)))
        interface = self.interfaces[name] if rng.random() < 0.85 else self.interface()
        reachable = {symbol for each in [name, *needs] for symbol in self.interfaces[each]}
        choices = ["plain"] * 20 + ["weak", "protected", "unique"] * 3 + ["ifunc", "old"]
        kinds = {symbol: rng.choice(choices) for symbol in sorted(interface)}
        source = "".join(self.definition(*each) for each in kinds.items())
        source += self.references(reachable, kinds)
        if rng.random() < 0.15:
            model = rng.choice(["initial-exec", "global-dynamic"])
            source += f"""__attribute__((tls_model("{model}"))) __thread int mine;
                int read_mine(void) {{ return mine; }}"""
        flags = [*self.versions("old" in kinds.values()), *self.search_path(folder)]
        flags += [f"-soname={rng.choice([name, name, *self.names])}"] * (rng.random() < 0.8)
        flags += ["-Bsymbolic"] * (rng.random() < 0.15 and "ifunc" not in kinds.values())
        flags += [f"--hash-style={rng.choice(['gnu', 'gnu', 'sysv', 'both'])}"]
        needs.insert(rng.randint(0, len(needs)), self.own_name)
        self.link(f"{folder}/{name}", source, flags + [f"-l:{other}" for other in needs])

    def link(self, output, source, flags, kind=("-shared", "-fPIC")):
        (self.top / "unit.c").write_text(source)
        command = [self.tools.compiler, "-w", "-nostdlib", *kind, "unit.c", "-o", output, "-Llink"]
        command += [f"-Wl,{flag}" for flag in ["--no-as-needed", *flags]]
        done = subprocess.run(command, cwd=self.top, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def add_decoys(self):
        """Second names for one file, and things that end the search."""
        for name in self.names:
            decoy, luck = self.top / self.rng.choice(FOLDERS[:3]) / name, self.rng.random()
            copies = [self.top / f / name for f in FOLDERS if (self.top / f / name).exists()]
            if decoy.exists() or luck > 0.4:
                continue
            if luck > 0.08:
                decoy.symlink_to(copies[0])
            elif luck > 0.05:
                decoy.write_text("INPUT(libother.so)")
            elif luck > 0.02:
                decoy.mkdir()
            else:
                decoy.symlink_to(name)

    def program(self):
        rng, top, tools = self.rng, self.top, self.tools
        needs = rng.sample(self.names, rng.randint(0, 3))
        own = [symbol for symbol in FUNCTIONS + VARIABLES if rng.random() < 0.1]
        offered = sorted({s for name in needs for s in self.interfaces[name]}.difference(own))
        # In a program at a fixed address, these cost a copy relocation or a PLT entry.
        used = [symbol for symbol in offered if rng.random() < 0.4]
        source = MAIN + "".join(self.definition(symbol, "plain") for symbol in own)
        for symbol in used:
            source += f"void* {symbol}(void);" if symbol in FUNCTIONS else f"extern long {symbol};"
            source += f"void* address_of_{symbol}(void) {{ return &{symbol}; }}\n"
        loader = top / f"system/lib/ld-musl-{tools.processor}.so.1"
        kind = rng.choice([("-pie", "-fPIE", "Scrt1.o"), ("-no-pie", "-fno-pie", "crt1.o")])
        flags = [f"--dynamic-linker={loader}", "--export-dynamic", *self.search_path(".")]
        flags += ["--allow-shlib-undefined", *(f"-l:{name}" for name in needs)]
        flags += [f"-L{tools.start_files}", "-l:libc.so"]
        self.link("main", source, flags, (*kind[:2], tools.start_files / kind[2]))

        listed = [f"{top}/{folder}" for folder in ["system/lib", *rng.sample("abc", 2)]]
        path_file = top / f"system/etc/ld-musl-{tools.processor}.path"
        path_file.write_text(rng.choice([":", "\n"]).join(listed))
        environment = {}
        if rng.random() < 0.6:
            folders = [f"{top}/{folder}" for folder in rng.sample("abc", 2)]
            environment["LD_LIBRARY_PATH"] = rng.choice([":", "::", ":", ";"]).join(folders)
        files = [str(path) for folder in "abc" for path in sorted((top / folder).glob("*.so"))]
        if rng.random() < 0.25:
            environment["LD_PRELOAD"] = " ".join(rng.sample(self.names + files, rng.randint(1, 2)))
        opens = [
            "+" * (rng.random() < 0.3) + rng.choice(self.names + files)
            for _ in range(rng.randint(2, 5))
        ]
        return Graph(top / "main", loader, environment, opens)


def observe(graph, tools):
    variables = [f"{name}={value}" for name, value in graph.environment.items()]
    # The emulator is a program of this machine's, and must not get the preloads itself.
    start = [*tools.emulator, *(w for each in variables for w in ("-E", each))]
    done = subprocess.run(
        [*(start if tools.emulator else ()), graph.program, *graph.opens],
        env={} if tools.emulator else graph.environment,
        capture_output=True,
        text=True,
    )
    if done.returncode == 127:
        return [Observed(failed=True)]
    assert done.returncode == 0, done.stderr
    loads = []
    for text in done.stdout.split("BEGIN\n"):
        load = Observed(failed="FAILED\n" in text)
        for line in () if load.failed else text.splitlines():
            *paths, name = line.split()
            user, provider = map(os.path.realpath, paths)
            if name == "start":
                load.initialised.append(user)
            elif user != provider:
                load.bindings.add((user, provider, name))
        loads.append(load)
    return loads
