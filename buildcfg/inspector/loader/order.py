"""The order in which a load's objects are relocated and initialised."""

from collections.abc import Iterable, Sequence

from buildcfg.inspector.loader.objects import LoadedObject


def initialisation_order(search_list: Sequence[LoadedObject]) -> list[LoadedObject]:
    """Dependencies first, as glibc 2.35 and later sort them.

    The loader walks depth first from each object, starting with the last one loaded. The root
    comes last, and a cycle is not followed through it.
    """
    return depth_first(search_list[0], reversed(search_list))


def depth_first(root: LoadedObject, starts: Iterable[LoadedObject]) -> list[LoadedObject]:
    """What each of `starts` needs, and then itself. The root comes last."""
    order = []
    seen = {root}
    for start in starts:
        if start in seen:
            continue
        seen.add(start)
        stack = [(start, iter(start.providers.values()))]
        while stack:
            member, dependencies = stack[-1]
            for dependency in dependencies:
                if dependency not in seen:
                    seen.add(dependency)
                    stack.append((dependency, iter(dependency.providers.values())))
                    break
            else:
                order.append(member)
                stack.pop()
    return [*order, root]
