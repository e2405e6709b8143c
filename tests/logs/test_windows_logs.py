"""`buildcfg explain LOG`, on what Windows does to a log, and on real linkers' output."""

import io
import shutil
import textwrap

import pytest

from buildcfg.logs import explain_stream

MESSAGE = (
    "tokens.lib(vocabulary.obj) : error LNK2038: mismatch detected for 'RuntimeLibrary': value "
    "'MT_StaticRelease' doesn't match value 'MD_DynamicRelease' in detector.obj "
    r"[D:\src\detector\build\detector.vcxproj]"
)
IMPORT = (
    "python.exe : ImportError: DLL load failed while importing _a_rather_long_name_of_a_module: "
    "The specified procedure could not be found."
)


def explain(data):
    return explain_stream(io.BytesIO(data), "-").findings


def summaries(text):
    return [finding.summary for finding in explain(text.encode())]


def cut(text, width, first="", rest=""):
    room = width - len(rest)
    parts = [text[start : start + room] for start in range(0, len(text), room)]
    return first + f"\r\n{rest}".join(parts) + "\r\n"


@pytest.mark.parametrize("width", range(70, 125))
@pytest.mark.parametrize("indent", [("", ""), ("    12>", " " * 7)])
def test_a_message_cut_at_any_width_and_repeated_in_the_summary(width, indent):
    log = f"Link:\r\n{cut(MESSAGE, width, *indent)}\r\nBuild FAILED.\r\n\r\n"
    log += cut(f"  {MESSAGE}", width, indent[1], indent[1])
    assert summaries(log) == summaries(MESSAGE)


def test_joined_lines_keep_the_numbers_of_later_ones():
    log = cut("C:\\tools\\cl.exe " + "/DNAME " * 30, 80) + cut(MESSAGE, 80)
    assert explain(log.encode())[0].evidence[0].startswith("line 4: tokens.lib")


def test_powershell_breaks_standard_error_after_a_space():
    lines = textwrap.wrap(IMPORT, 119, drop_whitespace=False)
    assert summaries("\r\n".join([*lines, "At line:1 char:1"])) == summaries(IMPORT)


def test_whole_lines_of_one_length_are_not_joined():
    line = "a.obj : error LNK2001: unresolved external symbol network_open_the_connection_{}"
    (finding,) = explain("\n".join(line.format(number) for number in (10, 11)).encode())
    assert len(finding.symbols) == 2


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig", "cp1252"])
def test_encodings(encoding):
    log = "Compiling Zo\xeb.cpp\r\n" * 60_000 + MESSAGE
    (finding,) = explain(log.encode(encoding))
    assert finding.evidence[0].startswith("line 60001: tokens.lib")


def test_a_healthy_msbuild_log():
    log = (
        "1>  Creating library C:\\b\\net.lib and object C:\\b\\net.exp\r\n"
        "1>net.lib(a.obj) : warning LNK4099: PDB 'vc143.pdb' was not found [C:\\b\\a.vcxproj]\r\n"
        "Build succeeded.\r\n    1 Warning(s)\r\n    0 Error(s)\r\n"
    )
    assert summaries(log) == []


MSVC = "clang --target=x86_64-pc-windows-msvc -nostdlib -fuse-ld=lld -Wl,-entry:main"
MINGW = "x86_64-w64-mingw32-gcc"
IMPORTED = "__declspec(dllimport) int net_open(void); int main() { return net_open(); }"
DEFINED = "int net_open(void) { return 0; }"
MARKED = '#pragma detect_mismatch("RuntimeLibrary", "{}")\n'
LINKS = {
    "dllimport, MinGW": (f"{MINGW} a.c b.c", IMPORTED, DEFINED, "turns dllimport off"),
    "dllimport, lld-link": (f"{MSVC} a.c", IMPORTED, "", "import library"),
    "no main": (f"{MINGW} b.c", "", DEFINED, "define main"),
    "sockets": (
        f"{MINGW} a.c",
        "#include <winsock2.h>\nint main() { return WSACleanup(); }",
        "",
        "-lws2_32",
    ),
    "runtimes": (
        f"{MSVC} a.c b.c",
        MARKED.format("MT_StaticRelease") + "int main() {}",
        MARKED.format("MD_DynamicRelease"),
        "different C runtimes",
    ),
    "machine": (
        f"clang --target=i686-pc-windows-msvc -c b.c && {MSVC} a.c b.o",
        "int main() {}",
        DEFINED,
        "b.o is built for x86",
    ),
    "absent": (f"{MSVC} a.c -lnet", "int main() {}", "", "cannot find net.lib"),
    "DLL as input": (
        f"{MINGW} -shared b.c -o b.dll && {MSVC} a.c -Wl,b.dll",
        "int main() {}",
        DEFINED,
        "needs its import library",
    ),
}


@pytest.mark.parametrize("name", LINKS)
def test_real_linkers(shop, name):
    if not (shutil.which(MINGW) and shutil.which("lld-link")):
        pytest.skip("needs MinGW-w64 and lld")
    command, first, second, expected = LINKS[name]
    shop.write("a.c", first)
    shop.write("b.c", second)
    (finding,) = explain(shop.run(command).stdout.encode())
    assert expected in " ".join([finding.summary, *finding.fix])
