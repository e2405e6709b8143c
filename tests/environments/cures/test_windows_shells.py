"""Wine's cmd judges the lines for cmd. Those for PowerShell follow its manual, and never ran."""

import pytest

from buildcfg.environments.cures.shell import Cmd, PowerShell

ECHO = r"""
#include <stdio.h>
int main(int count, char** words) { while (*++words) printf("[%s]", *words); }
"""


def test_each_word_reaches_the_program_as_it_is(windows):
    words = ["numpy>=1.25,<2", "a & echo b", "a|b", "(x)^y", "C:\\with space\\", "fast==1.0"]
    windows.program("with space/echo.exe", ECHO)
    windows.write("cure.bat", "@" + Cmd().line(str(windows.folder / "with space/echo.exe"), *words))
    assert windows.wine_runs("cmd /c cure.bat").endswith("".join(f"[{word}]" for word in words))


def test_files_are_moved_and_removed(windows):
    for name in ("a & b/old/file", "a & b/stray.dll"):
        windows.write(name)
    shell, folder = Cmd(), windows.folder / "a & b"
    command, operands = shell.removing(str(folder / "old"))
    lines = [
        f"{command} {shell.quoted(*operands)}",
        shell.moving(f"{folder}/stray.dll", f"{folder}/x"),
    ]
    windows.write("cure.bat", "\n".join(lines))
    windows.wine_runs("cmd /c cure.bat")
    assert [path.name for path in folder.iterdir()] == ["x"]


@pytest.mark.parametrize(
    ("word", "for_cmd", "for_powershell"),
    [
        ("/mnt/d/env/python.exe", r"D:\env\python.exe", r"D:\env\python.exe"),
        ("/home/a/.wine/drive_c/My Env", r'"C:\My Env"', r"'C:\My Env'"),
        ("%PATH% $HOME's", '""^%"PATH"^%" $HOME\'s"', "'%PATH% $HOME''s'"),
        ("one\ntwo", '"one?two"', "'one?two'"),
    ],
)
def test_quoting(word, for_cmd, for_powershell):
    assert (Cmd().quoted(word), PowerShell().quoted(word)) == (for_cmd, for_powershell)


def test_powershell_calls_a_quoted_program_with_an_ampersand():
    line = PowerShell().line(r"C:\Program Files\python.exe", "-m", "pip")
    assert line == r"& 'C:\Program Files\python.exe' -m pip"
