"""What every area's tests share."""

import os

import pytest

LIBRARY_PATH = os.environ.get("LD_LIBRARY_PATH")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    """Importing cv2 puts the working folder on LD_LIBRARY_PATH, for every later child process."""
    os.environ.pop("LD_LIBRARY_PATH", None)
    if LIBRARY_PATH is not None:
        os.environ["LD_LIBRARY_PATH"] = LIBRARY_PATH
