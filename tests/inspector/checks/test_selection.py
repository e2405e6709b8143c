"""What each check declares about itself, and how that selects it."""

import pytest

from buildcfg.inspector.checks import Platform, Stage, selection
from buildcfg.inspector.loader import Process
from buildcfg.report.catalogue import explanations


@pytest.mark.parametrize("stage", Stage)
def test_a_check_lies_in_its_stages_folder_and_its_codes_are_explained(stage):
    checks = selection.checks_of(stage)
    assert {check.stage for check in checks} == {stage}
    assert [code for check in checks for code in check.codes if code not in explanations()] == []


@pytest.fixture
def ran(monkeypatch):
    """The stages of the checks that run."""
    stages = set()
    checks = {stage: selection.checks_of(stage) for stage in Stage}

    def recording(check):
        def find(context, load):
            stages.add(check.stage)
            return check.find(context, load)

        return check._replace(find=find)

    monkeypatch.setattr(selection, "checks_of", lambda stage: map(recording, checks[stage]))
    return stages


@pytest.mark.parametrize(
    ("flags", "options", "expected"),
    [
        ("", {}, {Stage.FILES, Stage.BINDING, Stage.STARTUP}),
        ("", {"quick": True}, set()),
        ("", {"quick": True, "target": "manylinux_2_28"}, {Stage.FILES}),
        ("-lunreachable", {}, {Stage.LOADING, Stage.FILES}),
        ("-lunreachable", {"quick": True}, {Stage.LOADING}),
    ],
)
def test_a_load_gets_the_checks_of_the_stages_that_it_reaches(shop, ran, flags, options, expected):
    shop.library("libunreachable.so", "")
    shop.program("app", "int main(void) {}", flags)
    shop.inspect("app", **options)
    if Process("app", {}).platform is not Platform.LINUX_X86_64:
        expected = expected - {Stage.STARTUP}
    assert ran == expected
