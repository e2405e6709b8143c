"""Takes distributions and stray files out of the way."""

import os
from collections.abc import Sequence

from buildcfg.base.paths import under
from buildcfg.environments.cures.installers import Installers
from buildcfg.environments.cures.shell import Shell, is_package_name
from buildcfg.environments.cures.sources import is_its_own_folder
from buildcfg.environments.cures.steps import CureStep, Treatment, Turn, only_advice, removal
from buildcfg.environments.inventory.distributions import CondaPackage, Distribution, Installer
from buildcfg.environments.inventory.environment import Environment

_SHARED_BY_ALL = ("..", "bin", "Scripts", "__pycache__")


def copies_beside(environment: Environment, each: Distribution) -> list[Distribution]:
    """Other metadata of the same name in the same folder."""
    return [
        other
        for other in environment.distributions
        if other is not each and (other.key, other.site) == (each.key, each.site)
    ]


def top_level_entries(each: Distribution) -> list[str]:
    inside = under(each.site)
    names = {
        p.removeprefix(inside).partition(os.sep)[0] for p in each.files if p.startswith(inside)
    }
    return [inside + name for name in sorted(names) if name not in _SHARED_BY_ALL]


def moving_aside(shell: Shell, path: str) -> CureStep:
    """To a name that neither Python nor the loader looks for, and that nothing has."""
    path = os.path.abspath(path)
    aside = f"{path}.disabled"
    while os.path.lexists(aside):
        aside += "~"
    return CureStep(Turn.ASIDE, shell.moving(path, aside))


def can_be_uninstalled(each: Distribution) -> bool:
    """Installers refuse one that has no RECORD, or whose metadata is damaged."""
    return bool(each.files) and not each.problem


def uninstalling(installers: Installers, copies: Sequence[Distribution]) -> tuple[CureStep, ...]:
    """Of one name in one folder. pip takes one copy at a time."""
    stuck = [each.metadata for each in copies if not can_be_uninstalled(each)]
    steps = removal(installers.shell, *stuck, turn=Turn.ASIDE)
    for repetition, each in enumerate(filter(can_be_uninstalled, copies)):
        installer = installers.for_wheels(each)
        if installer and is_package_name(each.name) and not (installer.is_uv and repetition):
            steps += (CureStep(Turn.UNINSTALL, installer.uninstall(), (each.key,), repetition),)
    return steps


def conda_removal(installers: Installers, package: CondaPackage) -> CureStep:
    """Without --force, conda removes everything that depends on it too."""
    return CureStep(Turn.UNINSTALL, installers.conda("remove", "--force"), (package.name,))


def uninstall(environment: Environment, installers: Installers, each: Distribution) -> Treatment:
    advice = (f"remove {each} from {each.site}",)
    if each.conda and is_package_name(each.conda.name):
        return Treatment((conda_removal(installers, each.conda),), advice)
    installer = installers.for_wheels(each)
    if each.installer is Installer.SYSTEM or not is_package_name(each.name):
        return only_advice(*advice)
    is_first = environment.named(each.name) is each  # the only copy that pip sees
    is_seen = installer and (installer.is_uv or is_first) and not installer.fills_a_target
    if installer and is_its_own_folder(each):  # its files are the user's sources
        return Treatment((CureStep(Turn.UNINSTALL, installer.uninstall(), (each.key,)),), advice)
    if is_seen and can_be_uninstalled(each):
        return Treatment(uninstalling(installers, [each]), advice)
    others = [d for d in environment.distributions if d.site == each.site and d is not each]
    shared = {entry for other in others for entry in top_level_entries(other)}
    modules = [under(each.site, m.replace(".", "/") + e) for m in each.modules for e in ("", ".py")]
    entries = dict.fromkeys([*top_level_entries(each), *modules, each.metadata])
    own = [entry for entry in entries if entry not in shared and os.path.lexists(entry)]
    return Treatment(tuple(moving_aside(installers.shell, path) for path in own), advice)
