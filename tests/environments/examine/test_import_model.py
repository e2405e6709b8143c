"""What the doctor makes of a package's source, beside what Python makes of it."""

import os
import random
import re

import pytest

START = "import contextlib, ctypes, ctypes.util, importlib, os, pathlib, sys, typing\n"
OTHER = {
    "other/plain.py": "kept = 1\nif 0: rare = 2",
    "other/starry.py": "from .plain import *\nfrom .listed import *",
    "other/listed.py": "from os import sep\nshown = 1\n__all__ = ['shown']",
    "other/narrow.py": "def __getattr__(n):\n  if n == 'old': return 1\n  raise AttributeError(n)",
    "other/generated.py": "globals()[b'\\x07Message'[1:].decode()] = 1",
    "other/forwards.py": "import os\ndef __getattr__(n): return getattr(os, n)",
}
VERSIONS = "import other\ndef parse(text): return [int(n) for n in text.split('.')]\n"

FAILING = [
    "import absent",
    "from . import gone",
    "import other.gone",
    "from other.plain import lost",
    "from other.starry import lost",
    "import other.plain as p\nclass A(p.Lost): pass",
    "import other.plain as p\nclass A:\n  x = p.lost",
    "from collections import Mapping",
    "from other.starry import sep",
    "try: __A_SETUP__\nexcept NameError: __A_SETUP__ = False\nif not __A_SETUP__: import absent",
    "from other.narrow import lost",
    "import other.plain as p\nif p.__version_info__ > (1,): pass",
    VERSIONS + "if parse(other.__version__) < parse('1.10'): import absent",
    "def start():\n  import absent\nstart()",
    "from .helper import start\nstart()",
    "try: import absent\nexcept ImportError: import absent_too",
    "try: import absent\nexcept KeyError: pass",
    "try: import absent\nexcept ImportError as e: raise RuntimeError('no') from e",
    "import warnings\nwith warnings.catch_warnings(): import absent",
    "try: pass\nfinally: import absent",
    "for name in ('os', 'absent'): importlib.import_module(name)",
    "if sys.version_info[:2] >= (3, 0): import absent",
    "if os.getpid(): import absent\nelse: import absent",
    "from sys import platform as p\nif p.startswith('linux'): import absent",
    "ctypes.CDLL('libabsent.so.1')",
    "ctypes.CDLL(pathlib.Path(__file__).parent / 'libabsent.so')",
    "if not ctypes.util.find_library('absent'): raise OSError('no')",
    "for n in ['libabsent.so', 'absent.dll']:\n  try: ctypes.CDLL(n); break\n"
    "  except OSError: pass\nelse: raise ImportError('none')",
    "m = ctypes.CDLL('libm.so.6')\nm.no_such.restype = None",
    "x = (1,",
    "\ufeffimport os\r\nif os.name == 'posix':\r\n\timport absent\r\n",
]
WORKING = [
    "try: import absent\nexcept ImportError: pass",
    "try: import absent\nexcept (KeyError, ModuleNotFoundError): import os",
    "with contextlib.suppress(ImportError): import absent",
    "class Quiet:\n  __enter__ = __exit__ = lambda *_: True\nwith Quiet(): import absent",
    "try: long; import absent\nexcept NameError: pass",
    "if typing.TYPE_CHECKING: import absent",
    "if sys.platform == 'win32': import absent",
    "if os.getpid() < 0: import absent",
    "if __name__ == '__main__': import absent",
    "def later():\n  import absent",
    "def steps():\n  import absent\n  yield\nsteps()",
    "async def later():\n  import absent\nlater().close()",
    "def start():\n  if os.getpid(): return\n  import absent\nstart()",
    "os.getpid() < 0 and importlib.import_module('absent')",
    "'''\nimport absent\n'''",
    "x = f\"{'import absent'!r:>{2}}\" # import absent",
    "wanted = []\nwanted.append(1)\nif not wanted: import absent",
    "on = 1\noff = on\non = 0\nif not off: import absent",
    "os.environ['PKG_ON'] = '1'\nif not os.getenv('PKG_ON'): import absent",
    "try: unicode; old = True\nexcept NameError: old = False\nif old: import absent",
    "sys.modules['made'] = os\nimport made",
    "sys.path.append(os.path.dirname(__file__))\nimport helper",
    "import os.path",
    "m = ctypes.CDLL('libm.so.6')\nm.cos.restype = m.malloc.restype = None\nm.mine = 1\nx = m.mine",
    "from re import IGNORECASE",
    "from other.starry import kept, shown",
    "from other.narrow import old",
    "from other.generated import Message",
    "from other.forwards import getpid",
    VERSIONS + "if parse(other.__version__) >= parse('1.10'): import absent",
    "import other.plain as p\np.added = 1\ny = p.added",
    "import other.plain as p\ny = p.lost if hasattr(p, 'lost') else 0",
    "if not ctypes.util.find_library('c'): raise OSError('no')",
    "for n in ['libabsent.so', 'libm.so.6']:\n  try: ctypes.CDLL(n); break\n"
    "  except OSError: pass\nelse: raise ImportError('none')",
]


@pytest.mark.parametrize("source", FAILING + WORKING)
def test_a_package_is_broken_if_and_only_if_its_import_fails(patient, source):
    patient.without_pip()
    patient.package("other", "__version__ = '.'.join('19')", version="1.9", files=OTHER)
    text = source if source.startswith("\ufeff") else START + source
    patient.package("pkg", text, files={"pkg/helper.py": "def start():\n  import absent"})
    assert patient.imports("pkg") == (source in WORKING)
    assert patient.verdicts() == ({} if source in WORKING else {"pkg": "broken"})


def test_any_jumble_of_such_source_gets_a_verdict(patient):
    chance = random.Random(16)
    words = re.findall(r"\w+|\s+|.", "\n".join(FAILING + WORKING))
    count = int(os.environ.get("BUILDCFG_TEST_EXAMPLES", 300))
    patient.package("other", files=OTHER)
    for number in range(count):
        source = re.findall(r"\w+|\s+|.", "\n".join(chance.sample(FAILING + WORKING, 3)))
        for _ in range(chance.randrange(1, 6)):
            source[chance.randrange(len(source))] = chance.choice(["", *chance.sample(words, 2)])
        patient.package(f"pkg{number}", START + "".join(source))
    verdicts = list(patient.verdicts().values())
    assert count / 10 < verdicts.count("broken") < count


@pytest.mark.parametrize(
    "source",
    [
        "x = 0\n" + "".join(f"if os.getpid() == {n}: x = 1\nel" for n in range(3000)) + "se: pass",
        "def f():\n" + "  if os.getpid(): return\n" * 9000 + "  import os\nf()",
        "a = 'ab'\n" + "a = a + a\n" * 200 + "ctypes.CDLL(None)",
        "".join(" " * n + f"for i{n} in (1, 2, 3, 4, 5, 6):\n" for n in range(18))
        + " " * 18
        + "import os",
    ],
    ids=["branches", "returns", "doubling", "loops"],
)
def test_source_that_is_costly_to_follow(patient, source):
    patient.package("pkg", START + source)
    assert patient.verdicts() == {}


def test_no_code_of_a_package_is_run(patient):
    mark = f"import pathlib; pathlib.Path({str(patient.folder / 'ran')!r}).touch()\n"
    patient.package("pkg", mark, files={"pkg.pth": mark, "sitecustomize.py": mark})
    assert patient.verdicts() == {}
    assert not (patient.folder / "ran").exists()
    assert patient.imports("os")
    assert (patient.folder / "ran").exists()


def test_a_long_chain_of_imports(patient):
    chain = {f"pkg/m{n}.py": f"from . import m{n + 1}" for n in range(2000)}
    patient.package("pkg", "from . import m0", files=chain | {"pkg/m2000.py": ""})
    assert [each.name for each in patient.examine().packages] == ["pip", "pkg"]


def test_a_package_that_refuses_is_quoted(patient):
    patient.package("pkg", "import sys\nif sys.version_info < (4,): raise ImportError('needs 4')")
    assert not patient.imports("pkg")
    patient.finding("package-mismatch", "warning", "needs 4")


def test_a_name_that_no_file_of_an_open_package_mentions(patient):
    patient.package("other", "globals()['made'] = 1")
    patient.package("pkg", "import other\nx = other.made\ny = other.novel")
    assert not patient.imports("pkg")
    patient.finding("package-mismatch", "warning", "novel", "other 1.0")


@pytest.mark.parametrize(("version", "is_broken"), [("1.26.4", False), ("2.1.3", True)])
def test_a_name_that_numpy_removed(patient, version, is_broken):
    """A stand-in for NumPy, which also keeps the name in the message that it raises."""
    answer = (
        "raise AttributeError('float_ was removed')"
        if is_broken
        else "return {'float_': float}[name]"
    )
    patient.package("numpy", f"def __getattr__(name): {answer}", version=version)
    patient.package("pkg", "import numpy as np\nreal = np.float_")
    assert patient.imports("pkg") != is_broken
    assert patient.verdicts() == ({"pkg": "broken"} if is_broken else {})
