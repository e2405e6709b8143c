"""What the `site` module makes of .pth files, worked out without running them.

A line of a .pth file is a folder to add to sys.path, unless it starts with "import": then Python
runs it at every start. The usual ones are recognised here, and the others are reported.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from buildcfg.base.paths import under
from buildcfg.inspector.loader.files import Files

if TYPE_CHECKING:
    from buildcfg.inspector.installed.redirects import Redirect

_TEXT = r"""r?['"]([^'"\\]*)['"]"""
_ADDS_A_SITE = rf"import site\s*;\s*site\.addsitedir\({_TEXT}\)\s*;?"
_ADDS_A_FOLDER = rf"import sys\s*;\s*sys\.path\.(?:append\(|insert\((\d+),\s*){_TEXT}\)\s*;?"
_IMPORTS_ONE_MODULE = r"import (\w+)(?:\s*;\s*\1\.\w+\(\))?"
_DECLARES_A_NAMESPACE = rf"p = os\.path\.join\((?:{_TEXT}|sys\._getframe.*?), \*\((.*?)\)\)"
_DISTUTILS_DEFAULT = r"os\.environ\.get\(var, '(\w+)'\).*_distutils_hack"


class SitePaths:
    def __init__(
        self,
        path: Iterable[str],
        variables: Mapping[str, str],
        locate: Callable[[str, str], str | None] | None = None,
    ) -> None:
        """`locate` finds a folder by its spelling and where that is relative to."""
        self._locate = locate or (lambda line, site: os.path.normpath(os.path.join(site, line)))
        self.path = list(dict.fromkeys(path))
        self.redirects: list[Redirect] = []
        self.hooks: dict[str, str] = {}
        self._variables = variables
        self._sites: set[str] = set()
        self._eggs_start = self._eggs_placed = 0

    def add_site(self, site: str) -> None:
        site = os.path.abspath(site)
        if site in self._sites:
            return
        self._sites.add(site)
        self._append(site)
        try:
            names = sorted(os.listdir(site))
        except OSError:
            return
        for name in names:
            if name.endswith(".pth") and not name.startswith("."):
                self._read(under(site, name))

    def _append(self, folder: str) -> None:
        if folder not in self.path:
            self.path.append(folder)

    def _read(self, pth: str) -> None:
        text = Files().read_bytes(pth).decode("utf-8-sig", errors="surrogateescape")
        for line in map(str.rstrip, text.splitlines()):
            if line.startswith(("import ", "import\t")):
                if not (self._edits_the_path(line) or self._adds_a_hook(line, pth)):
                    self.hooks[line] = pth
            elif line and not line.startswith("#"):
                folder = self._locate(line, os.path.dirname(pth))
                if folder and os.path.exists(folder):
                    self._append(folder)

    def _edits_the_path(self, line: str) -> bool:
        if "sys.__plen = len(sys.path)" in line:  # easy_install moves what follows to the front
            self._eggs_start = len(self.path)
        elif "__egginsert" in line:
            eggs, place = self.path[self._eggs_start :], self._eggs_placed
            del self.path[self._eggs_start :]
            self.path[place:place] = eggs
            self._eggs_placed += len(eggs)
        elif "addsitedir" in line and (match := re.fullmatch(_ADDS_A_SITE, line)):
            self.add_site(match[1])
        elif "sys.path." in line and (match := re.fullmatch(_ADDS_A_FOLDER, line)):
            self.path.insert(int(match[1] or len(self.path)), os.path.abspath(match[2]))
        else:
            return False
        return True

    def _adds_a_hook(self, line: str, pth: str) -> bool:
        if line == "import _virtualenv":  # it only patches the settings of distutils
            return True
        from buildcfg.inspector.installed.redirects import Redirect, read_redirect

        site = os.path.dirname(pth)
        redirect: Redirect | None
        if match := re.search(_DISTUTILS_DEFAULT, line):
            redirect = Redirect(pth, is_first=True)
            if self._variables.get("SETUPTOOLS_USE_DISTUTILS", match[1]) == "local":
                redirect.stems["distutils"] = under(site, "setuptools/_distutils")
        elif pth.endswith("-nspkg.pth") and (match := re.search(_DECLARES_A_NAMESPACE, line)):
            redirect, parts = Redirect(pth, is_first=True), re.findall(r"'(\w+)'", match[2])
            redirect.folders[".".join(parts)] = (os.path.join(match[1] or site, *parts),)
        elif match := re.fullmatch(_IMPORTS_ONE_MODULE, line):
            redirect = read_redirect(under(site, f"{match[1]}.py"), self.path)
        else:
            return False
        if redirect:
            self.redirects.insert(0 if redirect.is_first else len(self.redirects), redirect)
        return redirect is not None
