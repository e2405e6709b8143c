"""What every area's tests share."""

import os

import pytest

pytest.register_assert_rewrite(
    "configure_support",
    "image_support",
    "workspace",
    "startup_lab",
    "promises",
    "patient",
    "windows_support",
)

LIBRARY_PATH = os.environ.get("LD_LIBRARY_PATH")
os.environ["BUILDCFG_FACT_CACHE"] = "off"  # a test of the cache asks for `fact_cache`


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Importing cv2 puts the working folder on LD_LIBRARY_PATH, for every later child process."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    if LIBRARY_PATH is not None:
        os.environ["LD_LIBRARY_PATH"] = LIBRARY_PATH


@pytest.fixture
def fact_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("facts")
    monkeypatch.setenv("BUILDCFG_FACT_CACHE", str(folder))
    return folder


@pytest.fixture
def shop(tmp_path, monkeypatch, request):
    from workspace import ArmWorkspace, Workspace

    monkeypatch.chdir(tmp_path)
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "GLIBC_TUNABLES", "PYTHONPATH"):
        monkeypatch.delenv(name, raising=False)
    return (ArmWorkspace if getattr(request, "param", "") == "aarch64" else Workspace)(tmp_path)


@pytest.fixture
def windows(shop):
    from windows_support import WindowsWorkspace

    return WindowsWorkspace(shop.folder)
