"""Requests that no machine could satisfy."""

from collections.abc import Iterator

from buildcfg.configure.probe.results import Rejection
from buildcfg.configure.request.flags import LAUNCHERS
from buildcfg.configure.request.model import ConfigureRequest, Need


def contradictions(request: ConfigureRequest) -> Iterator[Rejection]:
    for need in request.needs:
        if need.forbidden and need.required:
            asker = _as_typed(request, need.keys[0]) if need.keys else need.dependency.asked_by
            ban = "host" if need.why_unavailable else f"with-{need.name}"
            why = need.why_unavailable or f"{_as_typed(request, ban)} forbids it"
            reason = f"{asker} needs {need.name}, and {why}"
            yield _clash(reason, *need.keys, ban)
    for need in request.needs:
        if request.project.catalogue.alternatives(need.name):
            yield from _among_providers(request, need)
    if len(launchers := [f"with-{name}" for name in LAUNCHERS if request.demands(name)]) > 1:
        yield _clash(f"{_as_typed(request, *launchers)} each ask to start the compiler", *launchers)


def _among_providers(request: ConfigureRequest, need: Need) -> Iterator[Rejection]:
    providers = request.project.catalogue.providers_of(need.name)
    title = providers[0].dependency_title
    demanded = [f"with-{each.name}" for each in providers if request.demands(each.name)]
    if len(demanded) > 1:
        yield _clash(f"{_as_typed(request, *demanded)} each ask for the one {title}", *demanded)
        return
    for provider in providers:
        flag, own = provider.variant_flag, f"with-{provider.name}"
        rival = next((key for key in demanded if key != own), None)
        if flag and request.value(flag.key) and (rival or request.forbids(provider.name)):
            asker, ban = _as_typed(request, flag.key), _as_typed(request, rival or own)
            reason = f"{asker} needs {provider.title}, and {ban} rules it out"
            yield _clash(reason, flag.key, rival or own)
    if need.required and all(request.forbids(each.name) for each in providers):
        bans = [f"with-{each.name}" for each in providers]
        yield _clash(f"{_as_typed(request, *bans)} leave no {title} to use", *bans)


def _as_typed(request: ConfigureRequest, *keys: str) -> str:
    def one(key: str) -> str:
        setting = request.settings.get(key)
        return " ".join(setting.words) if setting else f"--{key}, which is on by default,"

    return " and ".join(map(one, keys))


def _clash(reason: str, *keys: str) -> Rejection:
    edits = tuple({key: "no"} for key in keys if key.startswith("enable-"))
    return Rejection("conflicting-flags", "the request", reason, keys=keys, edits=edits)
