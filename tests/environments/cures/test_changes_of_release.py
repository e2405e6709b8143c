"""The smallest change that keeps the other packages' requirements."""

import pytest
from clinic import diagnosis
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from buildcfg.environments.cures.specifiers import admitted_landmarks, simplified
from buildcfg.environments.remedies import OtherRelease, Realign, Reinstall, Require
from buildcfg.report import Severity

INSTALL = "pip install --prefer-binary "


def test_the_provider_moves_within_the_others_bounds(clinic):
    user = clinic.install("user", "1.0", "base")
    base = clinic.install("base", "2.0")
    clinic.install("other", "1.0", "base>=1.2,!=1.9", 'base<1; python_version < "3"')
    for version in ("1.1", "1.5", "1.9"):
        clinic.publish("base", version)
    clinic.cure(Require(user, "base", "<2"), Reinstall(base))
    assert clinic.installed() == ["base 1.5", "other 1.0", "user 1.0"]


def test_the_user_moves_when_the_provider_is_held(clinic):
    user = clinic.install("user", "1.0", "base<2", "tool")
    clinic.install("base", "2.0")
    clinic.install("tool", "1.0")
    clinic.install("other", "1.0", "base>=2", "tool<2")
    clinic.publish("base", "3.0")
    clinic.publish("tool", "2.0")
    clinic.publish("user", "1.1", "base<3", "tool")
    clinic.publish("user", "1.2", "base<3", "tool>=2")
    clinic.publish("user", "1.3", "base>=3", "tool")
    clinic.cure(Require(user, "base", "<2"))
    assert clinic.installed() == ["base 2.0", "other 1.0", "tool 1.0", "user 1.1"]


def test_what_holds_the_provider_moves_when_the_user_cannot(clinic):
    user = clinic.install("user", "1.0", "base")
    clinic.install("base", "2.0")
    clinic.install("other", "5.0", "base>=2")
    clinic.install("app", "1.0", "user==1.0")
    assert clinic.commands(Require(user, "base", "<2")) == [f"{INSTALL}'base<2' 'other<5.0'"]


def test_an_upgrade_stays_within_the_major_release_that_is_asked_for(clinic):
    user = clinic.install("user", "1.0", "base>=1.4")
    clinic.install("base", "1.2")
    assert clinic.commands(Require(user, "base", ">=1.4")) == [f"{INSTALL}'base>=1.4,<2'"]


def test_no_command_when_nothing_can_move(clinic):
    user = clinic.install("user", "1.0", "base")
    clinic.install("base", "2.0")
    clinic.install("app", "1.0", "user==1.0", "base==2.0")
    clinic.install("top", "1.0", "app==1.0")
    prescription = clinic.prescription(Require(user, "base", "<2"))
    assert prescription.commands == ()
    assert "environment of its own" in prescription.advice[0]


def test_two_users_that_pull_apart_get_one_consistent_command(clinic):
    old, new = clinic.install("old", "1.0", "base<2"), clinic.install("new", "4.0", "base>=3")
    clinic.install("base", "2.0")
    plans = clinic.prescribe(
        diagnosis(Require(old, "base", "<2")), diagnosis(Require(new, "base", ">=3"))
    )
    assert plans[0].commands == plans[1].commands
    assert plans[0].commands[0].endswith(" 'base<2' 'new<4.0'")


def test_a_warning_about_other_packages_stays_out_of_an_errors_command(clinic):
    broken, shaky = clinic.install("broken", "1", "a<2"), clinic.install("shaky", "1", "b<2")
    clinic.install("a", "2")
    clinic.install("b", "2")
    warning, error = clinic.prescribe(
        diagnosis(Require(shaky, "b", "<2"), severity=Severity.WARNING),
        diagnosis(Require(broken, "a", "<2")),
    )
    assert error.commands[0].endswith("binary 'a<2'")
    assert warning.commands[0].endswith("binary 'b<2'")


@pytest.mark.parametrize(
    ("torch", "vision", "audio", "expected"),
    [
        ("2.4.1", "0.17.0", "2.4.1", "'torchvision==0.19.*' torch==2.4.1"),
        ("2.4.1", "0.17.0", "2.2.0", "'torchvision==0.19.*' torch==2.4.1 'torchaudio==2.4.*'"),
        ("2.13.0", "0.17.0", "2.2.0", "'torchvision==0.28.*' torch==2.13.0 'torchaudio==2.11.*'"),
        ("1.13.1", "0.17.0", "0.13.1", "'torchvision==0.14.*' torch==1.13.1"),
    ],
)
def test_companions_follow_torch(clinic, torch, vision, audio, expected):
    clinic.install("torch", torch)
    clinic.install("torchaudio", audio)
    user = clinic.install("torchvision", vision, "torch==2.2.0")
    assert clinic.commands(Require(user, "torch", "==2.2.0")) == [INSTALL + expected]


def test_torch_takes_its_companions_along_from_the_same_index(clinic):
    clinic.install("torch", "2.4.1+cpu")
    clinic.install("torchvision", "0.19.1+cpu", "torch==2.4.1")
    user = clinic.install("kernels", "1.0", "torch==2.2.0")
    (command,) = clinic.commands(Require(user, "torch", "==2.2.0"))
    assert "whl/cpu" in command
    assert command.endswith(" torch==2.2.0 'torchvision==0.17.*'")


def test_a_companion_of_the_right_release_and_the_wrong_build(clinic):
    torch = clinic.install("torch", "2.4.1+cpu")
    (command,) = clinic.commands(Realign(clinic.install("torchvision", "0.19.1"), torch))
    assert command.endswith("whl/cpu --prefer-binary torchvision==0.19.1+cpu torch==2.4.1+cpu")


def test_the_older_of_two_bundled_qts_catches_up(clinic):
    clinic.install("PyQt6", "6.2.3", "PyQt6-Qt6>=6.2.0")
    provider = clinic.install("PyQt6-Qt6", "6.2.4")
    user = clinic.install("PySide6", "6.4.1")
    assert clinic.commands(Realign(user, provider)) == [
        f"{INSTALL}'PyQt6-Qt6==6.4.*' PySide6==6.4.1 'PyQt6==6.4.*'"
    ]


@pytest.mark.parametrize(
    ("declared", "expected"),
    [
        (["base>=3.4.1"], "'base>=3.4.1,==3.4.*'"),
        (["base>=1.0"], "'user>1.0' base==3.5"),
        ([], "'base>3.5' user==1.0"),
    ],
)
def test_a_guess_says_that_it_is_one(clinic, declared, expected):
    remedy = Realign(clinic.install("user", "1.0", *declared), clinic.install("base", "3.5"))
    assert clinic.commands(remedy) == [INSTALL + expected]
    assert clinic.prescription(remedy).unchecked


def test_a_release_that_wants_another_python(clinic):
    alpha = clinic.install("alpha", "2.1.3", python=">=3.99")
    assert clinic.commands(Reinstall(alpha)) == [f"{INSTALL}'alpha<2.1'"]
    assert clinic.commands(OtherRelease(alpha, newer=True)) == [f"{INSTALL}'alpha>2.1.3'"]


@pytest.mark.parametrize(
    ("name", "operand"),
    [("yaml", "pyyaml"), ("pkg_resources", "'setuptools<81'"), ("declared", "declared")],
)
def test_a_missing_module_of_a_known_package(clinic, name, operand):
    clinic.install("setuptools", "82.0")
    user = clinic.install("user", "1.0", 'declared; extra == "more"')
    assert clinic.commands(Require(user, name)) == [INSTALL + operand]


def test_an_unknown_module_is_not_installed_by_its_name(clinic):
    prescription = clinic.prescription(Require(clinic.install("user", "1.0"), "our_utils"))
    assert prescription.commands == ()
    assert "our_utils" in prescription.advice[0]


RELEASES = [Version(f"{a}.{b}.{c}") for a in range(1, 4) for b in range(4) for c in range(4)]
NUMBERS = st.lists(st.sampled_from("12"), min_size=1, max_size=3).map(".".join)
BOUNDS = st.one_of(
    st.tuples(st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), NUMBERS).map("".join),
    st.tuples(st.sampled_from(["==", "!="]), NUMBERS, st.just(".*")).map("".join),
    NUMBERS.map("~={}.0".format),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(BOUNDS, max_size=4))
def test_arithmetic_on_specifiers_agrees_with_trying_every_release(bounds):
    specifiers = SpecifierSet(",".join(bounds))
    admitted = list(specifiers.filter(RELEASES))
    assert list(SpecifierSet(simplified(specifiers)).filter(RELEASES)) == admitted
    assert admitted_landmarks(specifiers) or not admitted
