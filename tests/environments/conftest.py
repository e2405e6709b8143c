import pytest
from clinic import Clinic
from patient import Patient


@pytest.fixture
def clinic(tmp_path):
    made = Clinic(tmp_path)
    yield made
    made.close()


@pytest.fixture
def patient(tmp_path_factory, shop, monkeypatch):
    made = Patient(tmp_path_factory.mktemp("patient"), shop)
    monkeypatch.chdir(made.here)
    yield made
    made.close()
