"""Finding C++ compilers, and learning what each does with the user's flags."""

import os
import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

from buildcfg.base.commands import CommandResult
from buildcfg.binaries.names.cxx_abi import abi_from_macros
from buildcfg.configure.probe import loading
from buildcfg.configure.probe.cache.inputs import footprint
from buildcfg.configure.probe.origins import ON_PATH, SearchOrigin
from buildcfg.configure.probe.programs import link_program, run_program
from buildcfg.configure.probe.results import Compiler, Rejection, Toolchain, numbers, words_pattern
from buildcfg.configure.probe.roots import matching, prefixes, search_list
from buildcfg.configure.probe.runner import ProbeRunner, error_line, why_it_failed
from buildcfg.configure.request.facts import facts
from buildcfg.configure.request.flags import LAUNCHERS, split_words
from buildcfg.configure.request.model import ConfigureRequest

_DEFAULT = SearchOrigin("the default compiler")
_NAME = re.compile(
    r"(?:(?P<triple>\w+(?:-\w+){1,3})-)?(?:g|c|clang)\+\+(?:-[\d.]+)?(?:-posix|-win32)?"
)
_FLAG_KEYS = ("CPPFLAGS", "CXXFLAGS", "LDFLAGS", "LIBS")
_VERSION_MACROS = {
    "gcc": ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"),
    "clang": ("__clang_major__", "__clang_minor__", "__clang_patchlevel__"),
}
_IDENTITY = "#include <cstddef>\n"


def locate(request: ConfigureRequest, program: str) -> Path | None:
    """The program's absolute path. ccache's links that pose as compilers are skipped."""
    if "/" in program:
        found = [request.working_folder / os.path.expanduser(program)]
    else:
        found = [folder / program for folder in search_list(request, "PATH")]
        found = [path for path in found if program in LAUNCHERS or not _is_launcher(path)]
    return next((Path(os.path.normpath(path)) for path in found if shutil.which(path)), None)


def command_words(request: ConfigureRequest, variable: str) -> tuple[tuple[str, ...], str]:
    """A variable such as CXX="ccache g++ -m64": the compiler's words, and the launcher."""
    value = request.value(variable)
    words = (value,) if value and locate(request, value) else split_words(variable, value)
    if len(words) > 1 and Path(words[0]).name in LAUNCHERS:
        return words[1:], words[0]
    return words, ""


def named_compiler(request: ConfigureRequest, variable: str) -> Compiler | Rejection | None:
    words, _ = command_words(request, variable)
    if not words:
        return None
    if path := locate(request, words[0]):
        return Compiler(path, SearchOrigin(variable), words[1:])
    program = words[0]
    problem = "is not an executable file" if "/" in program else "is not on PATH"
    return Rejection(
        "unusable-compiler",
        program,
        f"{program} {problem}",
        keys=(variable,),
        path=Path(program),
        compiler_absent=True,
    )


def find_compilers(runner: ProbeRunner, request: ConfigureRequest) -> list[Compiler]:
    """The default first, then the rest in the order of PATH and the other folders."""
    defaults = [f"{request.host}-g++"] if request.host else ["c++", "g++", "clang++"]
    if request.for_windows:  # Debian's default has Win32's threads, and so no std::thread
        defaults.insert(0, f"{request.host}-g++-posix")
    if c_words := command_words(request, "CC")[0]:
        defaults.insert(0, _renamed(c_words[0], {"gcc": "g++", "clang": "clang++", "cc": "c++"}))
    default = next(filter(None, (locate(request, name) for name in defaults if "++" in name)), None)
    found = [Compiler(default, _DEFAULT)] if default else []
    folders = [(folder, ON_PATH) for folder in search_list(request, "PATH")]
    patterns = facts("search")["compiler-prefixes"]
    others = [
        path for parent, pattern in patterns.items() for path in matching(Path(parent), pattern)
    ]
    for family in ("gcc", "llvm"):
        folders += [(path / "bin", origin) for path, origin in prefixes(request, family, others)]
    for folder, origin in dict.fromkeys(folders):
        # A refusal asks again for each command line that it considers, and /usr/bin is large.
        paths = runner.once(
            ("compilers", folder, request.host), partial(_compilers_in, folder, request)
        )
        found += [Compiler(path, origin) for path in paths]
    unique: dict[Path, Compiler] = {}
    for compiler in found:
        real = runner.once(("real path", compiler.path), compiler.path.resolve)
        unique.setdefault(real.with_name(real.name.replace("-c++", "-g++")), compiler)
    return list(unique.values())


def _compilers_in(folder: Path, request: ConfigureRequest) -> list[Path]:
    """A compiler has many names. The shortest comes first: g++-12, not x86_64-linux-gnu-g++-12."""
    return [
        path
        for path in sorted(matching(folder, "*++*"), key=lambda path: len(path.name))
        if _builds_for_target(path, request) and shutil.which(path) and not _is_launcher(path)
    ]


def _builds_for_target(path: Path, request: ConfigureRequest) -> bool:
    """By its name. One clang builds for every target."""
    if not (match := _NAME.fullmatch(path.name)):
        return False
    if triple := match["triple"]:
        system = "mingw32" if request.for_windows else "linux"
        return triple.startswith(f"{request.cpu}-") and system in triple
    return not request.host or "clang" in path.name


def _is_launcher(path: Path) -> bool:
    return Path(os.path.realpath(path)).name in LAUNCHERS


def _renamed(program: str, names: dict[str, str]) -> str:
    folder, name = os.path.split(program)
    pattern = "|".join(map(re.escape, names))
    return os.path.join(folder, re.sub(pattern, lambda match: names[match[0]], name, count=1))


def identify(
    runner: ProbeRunner, request: ConfigureRequest, compiler: Compiler, added: tuple[str, ...] = ()
) -> Toolchain | Rejection:
    """Ask the preprocessor what this compiler is, with the user's flags. Its name may mislead."""
    if request.host and "clang" in compiler.path.name:
        added = (f"--target={request.host}", *added)
    shared = (*compiler.arguments, *added)
    flags = (*shared, *request.flags("CPPFLAGS", "CXXFLAGS"))
    standard = request.project.standard or "c++17"
    source = runner.source("identity", ".cc", _IDENTITY)
    command = [str(compiler.path), *flags, "-w", "-v", "-E", "-dM", source]
    result = runner.run(command, log_stdout=False)
    macros = dict(re.findall(r"^#define (\w+) (.*)", result.stdout, re.MULTILINE))
    target = re.search(r"^Target: (\S+)", result.stderr, re.MULTILINE)
    if not result.ok:
        errors = "\n".join(line for line in result.stderr.splitlines() if "error:" in line)
        failure = replace(result, stderr=errors or result.stderr)
        return _unusable(request, compiler, "cannot compile C++", failure)
    if "__GNUC__" not in macros or not target:
        reason = f"{compiler.path} is neither gcc nor clang"
        evidence = ("it defines no __GNUC__",)
        return Rejection(
            "unusable-compiler", str(compiler.path), reason, evidence, keys=("CXX", *_FLAG_KEYS)
        )
    family = "clang" if "__clang__" in macros else "gcc"
    return Toolchain(
        compiler=compiler,
        family=family,
        version=".".join(macros[name] for name in _VERSION_MACROS[family]),
        target=target[1],
        abi=abi_from_macros(macros),
        standard=standard,
        compile_flags=flags,
        link_flags=(*shared, *request.flags("CXXFLAGS", "LDFLAGS", "LIBS")),
        include_folders=_default_includes(runner, flags, result.stderr),
        added_flags=added,
        footprint=footprint(compiler.path, result, runner.folder),
    )


def _default_includes(
    runner: ProbeRunner, flags: tuple[str, ...], verbose: str
) -> tuple[Path, ...]:
    """The folders in `-v`'s search list, less those that the user's flags and variables add."""
    listed = verbose.partition("<...> search starts here:\n")[2].partition("End of search")[0]
    variables = (runner.environment.get(name, "") for name in ("CPATH", "CPLUS_INCLUDE_PATH"))
    named = [re.sub(r"^-(I|isystem|idirafter)", "", word) for word in flags]
    named += [entry for value in variables for entry in value.split(":")]
    users = {os.path.normpath(entry) for entry in named} - {"/usr/include", "/usr/local/include"}
    folders = [os.path.normpath(line[1:]) for line in listed.splitlines()]
    return tuple(Path(folder) for folder in folders if folder not in users)


def verify(
    runner: ProbeRunner, request: ConfigureRequest, toolchain: Toolchain
) -> Toolchain | Rejection:
    """Link and run a program, and make sure that it loads the compiler's own libstdc++."""
    compiler = toolchain.compiler
    same_system = toolchain.for_windows == request.for_windows
    if not same_system or not toolchain.target.startswith(f"{request.cpu}-"):
        wanted = request.cpu if same_system else request.host or "Linux"
        reason = f"{compiler.path} makes code for {toolchain.target}, not for {wanted}"
        edits = ({"host": toolchain.multiarch},)
        return Rejection(
            "unusable-compiler", str(compiler.path), reason, keys=("CXX", "host"), edits=edits
        )
    program = link_program(runner, toolchain, {}, ())
    if not program.result.ok:
        problem = f"cannot build a {toolchain.standard} program"
        return _unusable(request, compiler, problem, program.result)
    toolchain = loading.with_own_runtime(runner, toolchain)
    if wrong := loading.find_problem(runner, request, toolchain, program.path, ()):
        flags = (*wrong.cure_flags, *(f"-Wl,-rpath,{folder}" for folder in wrong.cure_folders))
        toolchain = replace(
            toolchain, link_flags=(*flags, *toolchain.link_flags), notes=(wrong.repair_note,)
        )
        program = link_program(runner, toolchain, {}, ())
        if not program.result.ok or loading.find_problem(
            runner, request, toolchain, program.path, ()
        ):
            return wrong.rejection(str(compiler.path))
    runtimes = loading.openmp_runtimes(runner, toolchain, program.path)
    toolchain = replace(toolchain, openmp_runtimes=runtimes)
    if not request.host and not (ran := run_program(runner, program.path)).ok:
        return _unusable(request, compiler, "makes programs that do not run", ran)
    return _with_c_compiler(runner, request, toolchain)


def _with_c_compiler(
    runner: ProbeRunner, request: ConfigureRequest, toolchain: Toolchain
) -> Toolchain | Rejection:
    named = named_compiler(request, "CC")
    if isinstance(named, Rejection):
        return named
    target = [flag for flag in toolchain.added_flags if flag.startswith("--target=")]
    if named is None:
        names = {"clang++": "clang", "g++": "gcc", "c++": "cc"}
        sibling = locate(request, _renamed(str(toolchain.compiler.path), names))
        is_other = sibling and sibling != toolchain.compiler.path
        return replace(toolchain, c_compiler=(str(sibling), *target) if is_other else ())
    command = (str(named.path), *named.arguments, *(target if "clang" in named.path.name else ()))
    source = runner.source("main", ".c", "int main(void) { return 0; }\n")
    flags = request.flags("CPPFLAGS", "CFLAGS")
    result = runner.run([*command, *flags, "-fsyntax-only", "-w", source])
    if not result.ok:
        reason, said = f"{named.path} cannot compile C", (why_it_failed(result),)
        return Rejection("unusable-compiler", str(named.path), reason, said, keys=("CC", "CFLAGS"))
    return replace(toolchain, c_compiler=command)


def _unusable(
    request: ConfigureRequest, compiler: Compiler, problem: str, failure: CommandResult
) -> Rejection:
    """Blames the flags that the compiler's error quotes, or all flags if it quotes none."""
    said = error_line(failure)
    quoted = [word for word in request.flags(*_FLAG_KEYS) if len(word) > 2 and word in said]
    return Rejection(
        "unusable-compiler",
        str(compiler.path),
        f"{compiler.path} {problem}",
        (why_it_failed(failure),),
        keys=("CXX",) if quoted else ("CXX", *_FLAG_KEYS),
        flags=words_pattern(quoted),
    )


def by_preference(toolchains: list[Toolchain], family: str) -> list[Toolchain]:
    """That family before the other, and the newest first."""
    return sorted(toolchains, key=lambda t: (t.family == family, numbers(t.version)), reverse=True)
