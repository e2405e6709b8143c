"""How a container of an image starts: its user, variables and working folder."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from buildcfg.images.reading.image import ContainerImage
from buildcfg.images.reading.tree import Account, FileTree

_USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Container(NamedTuple):
    image: ContainerImage
    account: Account
    variables: dict[str, str]
    working_folder: str

    @property
    def plain_user(self) -> str | None:
        """The image's USER, unless that is root."""
        return self.image.manifest.user if self.account.user else None


def container_of(image: ContainerImage, more_variables: Mapping[str, str]) -> Container:
    """As Docker does, it supplies PATH and HOME where the image has none."""
    manifest = image.manifest
    account, home = _account(image.tree, manifest.user)
    variables = {"PATH": _USUAL_PATH, "HOME": home, **manifest.variables, **more_variables}
    folder = os.path.normpath("/" + manifest.working_folder.lstrip("/"))
    try:
        folder = image.tree.find(folder, make_in=len(manifest.layers))[0] or "/"
    except OSError:
        folder = "/"
    return Container(image, account, variables, folder)


def _account(tree: FileTree, setting: str) -> tuple[Account, str]:
    """With its home. `setting` is USER or USER:GROUP, by names or numbers."""
    user, _, group = setting.partition(":")
    user = user or "0"
    users, groups = _rows(tree, "/etc/passwd", 6), _rows(tree, "/etc/group", 4)
    row = next((row for row in users if user in (row[0], row[2])), None)
    # A name that the image does not know may come from the runtime. Root is denied nothing.
    name, _, number, main_group, _, home = row[:6] if row else ("", "", user, "0", "", "/")
    if group:
        numbers = [group, *(row[2] for row in groups if row[0] == group)]
    else:
        numbers = [main_group, *(row[2] for row in groups if name and name in row[3].split(","))]
    return Account(max(_as_id(number), 0), frozenset(map(_as_id, numbers))), home


def _as_id(text: str) -> int:
    return int(text) if text.isdecimal() and len(text) <= 10 else -1


def _rows(tree: FileTree, path: str, least_fields: int) -> list[list[str]]:
    rows = (line.split(":") for line in tree.text_of(path).splitlines())
    return [row for row in rows if len(row) >= least_fields]
