"""Seeded random programs for Windows, and what Wine's loader does with each.

A few names each have several copies, in the folders that the search orders tell apart. Every file
is linked from one object, and after each load the program prints where every new import has led.
"""

import functools
import os
import random
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from windows_support import wine_variables

FOLDERS = ("app", "current", "path1", "path2", "plugins", "added1", "added2")
NAMES = ("alpha", "beta", "gamma", "delta", "omega", "sigma")
SYMBOLS = 3  # of each name: the last is imported by its ordinal
FLAGS = (0, 0, 0x8, 0x1100, 0x1100, 0x1000, 0x900, 0xC00)

REPORT = r"""
#define IMPORT __declspec(dllimport)
extern char __ImageBase[];
IMPORT int printf(const char*, ...), fflush(void*), atoi(const char*);
IMPORT int GetModuleFileNameA(void*, char*, int), GetModuleHandleExA(int, void*, void*);
IMPORT int __getmainargs(int*, char***, char***, int, int*);
IMPORT int MultiByteToWideChar(int, int, const char*, int, short*, int);
IMPORT void *LoadLibraryExA(const char*, void*, int), *AddDllDirectory(short*), ExitProcess(int);
IMPORT void *GetModuleHandleA(char*), *GetProcAddress(void*, char*);

struct Started { int count; char* files[64]; } started; /* only the program's is used */

void body(void) {}

int attach(char* self, int reason) {
  struct Started* list = GetProcAddress(GetModuleHandleA(0), "started");
  if (reason == 1) list->files[list->count++] = self;
  return 1;
}

static void print_file_of(void* address) {
  char path[400];
  void* module;
  int found = GetModuleHandleExA(6, address, &module) && GetModuleFileNameA(module, path, 400);
  printf(" %s", found ? path : "stub");
}

static void report(int has_loaded) {
  for (char** file = started.files; has_loaded && file < started.files + started.count; ++file) {
    char* base = *file;
    printf("started");
    print_file_of(base);
    unsigned* dll = (unsigned*)(base + *(int*)(base + *(int*)(base + 60) + 144));
    for (; dll[3]; dll += 5) {
      if (base[dll[3]] == 'k' || base[dll[3]] == 'm') continue; /* Wine's own */
      for (void** slot = (void**)(base + dll[4]); *slot; ++slot) print_file_of(*slot);
    }
    printf("\n");
  }
  static char* names[] = {"alpha", "beta", "gamma", "delta", "omega", "sigma", 0};
  static int before;
  int loaded = 0;
  for (char** name = names; *name; ++name) loaded += GetModuleHandleA(*name) != 0;
  printf(has_loaded ? "done\n" : loaded > before ? "leaked\n" : "failed\n");
  before = loaded;
  started.count = fflush(0);
}

/* Its arguments are pairs: flags and a DLL, or -1 and a folder to add. */
void start(void) {
  int count, mode = 0;
  char **words, **variables;
  short wide[400];
  __getmainargs(&count, &words, &variables, 0, &mode);
  report(attach(__ImageBase, 1));
  for (char** word = words + 1; *word; word += 2) {
    if (atoi(*word) < 0) MultiByteToWideChar(0, 0, word[1], -1, wide, 400), AddDllDirectory(wide);
    else report(LoadLibraryExA(word[1], 0, atoi(*word)) != 0);
  }
  ExitProcess(0);
}
"""
SYSTEM_IMPORTS = {
    "msvcrt.dll": "printf fflush atoi __getmainargs",
    "kernel32.dll": "GetModuleFileNameA GetModuleHandleExA MultiByteToWideChar "
    "GetModuleHandleA GetProcAddress LoadLibraryExA AddDllDirectory ExitProcess",
}


@dataclass
class Graph:
    folder: Path
    has_forwarders: bool
    steps: list = field(default_factory=list)  # flags and a DLL, or -1 and a folder

    @property
    def program(self):
        return self.folder / "app/app.exe"

    @property
    def path(self):
        return ";".join(f"Z:{self.folder / name}" for name in ("path1", "path2"))


class Builder:
    """Keeps what all graphs share in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        self._library = functools.cache(self._import_library)
        (folder / "report.c").write_text(REPORT)
        (folder / "body.c").write_text("void body(void) {}")
        flags = "-O1 -fno-builtin -w -c"
        self._run(f"clang --target=x86_64-pc-windows-msvc {flags} report.c -o report.obj")
        self._run(f"clang --target=i686-pc-windows-msvc {flags} body.c -o body.obj")
        self._run("lld-link /dll /noentry /nodefaultlib /export:body body.obj /out:32-bit.dll")

    def _run(self, command):
        subprocess.run(command.split(), cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def _import_library(self, dll, exports):
        path = f"{len(list(self.folder.glob('*.lib')))}.lib"
        (self.folder / "imports.def").write_text("\n".join(["EXPORTS", *exports]))
        self._run(f"llvm-dlltool -m i386:x86-64 -D {dll} -d imports.def -l {path}")
        return path

    def _link(self, dice, path, flags, imports):
        words = [self._library(dll, tuple(names.split())) for dll, names in SYSTEM_IMPORTS.items()]
        for name in imports:
            symbols = [f"{name}{n}" for n in range(SYMBOLS)]
            exports = (*symbols[:-1], f"{symbols[-1]} @{10 + SYMBOLS - 1} NONAME")
            words.append(self._library(_spelling(dice, name), exports))
            words += (f"/include:__imp_{each}" for each in dice.sample(symbols, dice.randint(1, 2)))
        words += ("/nodefaultlib", "/implib:unused.a", flags, f"/out:{path}")
        self._run(f"lld-link report.obj {' '.join(words)}")

    def build(self, seed, folder):
        dice, graph = random.Random(seed), Graph(folder, has_forwarders=seed % 2 == 1)
        for name in FOLDERS:
            (folder / name).mkdir()
        weights = [dice.choice((1, 1, 4)) for _ in FOLDERS]
        copies = [
            self._copy(dice, name, folder / home, graph.has_forwarders)
            for name in NAMES
            for home in dict.fromkeys(dice.choices(FOLDERS, weights, k=dice.randint(2, 7)))
        ]
        imports = dice.sample(NAMES, dice.choice((0, 0, 1, 1, 2)))
        self._link(dice, graph.program, "/entry:start /subsystem:console /export:started", imports)
        spare = ["added1", "added2"]
        for _ in range(dice.randint(2, 5)):
            if spare and dice.random() < 0.7:
                graph.steps.append((-1, _for_wine(folder / spare.pop())))
            flags, path = dice.choice(FLAGS), dice.choice(copies)
            # Windows refuses these flags without a full path.
            is_bare = not flags & 0x108 and dice.random() < 0.4
            graph.steps.append((flags, path.stem if is_bare else _for_wine(path)))
        return graph

    def _copy(self, dice, name, folder, has_forwarders):
        path, chance = folder / _spelling(dice, name), dice.random()
        if chance < 0.07:
            path.write_bytes((self.folder / "32-bit.dll").read_bytes())
            return path
        others = [other for other in NAMES if other != name]
        exports = []
        for number in range(SYMBOLS):
            target = "body"
            if has_forwarders and dice.random() < 0.25:
                # Only to a later name: Wine overflows its stack on a circle of forwarders.
                later = dice.choice([*NAMES[NAMES.index(name) + 1 :], None])
                target = f"{later}.{dice.choice([f'{later}0', '#11'])}" if later else target
            if dice.random() > 0.02:
                exports.append(f"    {name}{number}={target} @{10 + number}")
        (self.folder / "exports.def").write_text("\n".join(["EXPORTS", "body @1", *exports]))
        imports = dice.sample(others, dice.choice((0, 0, 1, 1, 2)))
        self._link(dice, path, "/dll /entry:attach /def:exports.def", imports)
        if chance < 0.09:
            path.write_bytes(path.read_bytes()[:1100])
        return path


def _spelling(dice, name):
    return dice.choice([f"{name}.dll", f"{name}.DLL".upper(), f"{name.title()}.dll"])


def _for_wine(path):
    return "Z:" + str(path).replace("/", "\\")


def observe(graph):
    """For each load, None if it fails, or each file that starts, with its imports' files.

    Wine goes on with a stub where Windows refuses a load, and keeps some DLLs of a load that has
    failed. Nothing after such a load is given, and the second result is then false.
    """
    words = [str(word) for step in graph.steps for word in step]
    variables = os.environ | wine_variables() | {"WINEPATH": graph.path, "WINEDEBUG": "-all"}
    ran = subprocess.run(
        ["wine", graph.program, *words],
        cwd=graph.folder / "current",
        env=variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    loads, started = [], []
    for first, *paths in map(str.split, ran.stdout.splitlines()):
        if "stub" in paths or first == "leaked":
            return [*loads, None], False
        if first == "started":
            started.append([path[2:].replace("\\", "/").lower() for path in paths])
        else:
            loads.append(started if first == "done" else None)
            started = []
    return loads or [None], True
