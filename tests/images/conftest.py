import platform
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest


class Built(NamedTuple):
    app: Path  # needs libgreet.so.1, and has no RPATH
    library: Path


@pytest.fixture(autouse=True)
def _needs_x86():
    if platform.machine() != "x86_64":
        pytest.skip("the images are made of this machine's files, at the paths of x86-64")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    script = """
        echo 'int greet(void) { return 0; }' |
          gcc -x c - -shared -fPIC -Wl,-soname,libgreet.so.1 -o libgreet.so.1
        echo 'int greet(void); int main() { return greet(); }' |
          gcc -x c - -x none libgreet.so.1 -o app
    """
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)
    return Built(folder / "app", folder / "libgreet.so.1")
