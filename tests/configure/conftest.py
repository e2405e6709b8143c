import pytest
from configure_support import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
