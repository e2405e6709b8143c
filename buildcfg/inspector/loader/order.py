"""The order in which a load's objects are relocated and initialised."""

from collections import Counter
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


def moved_behind_users(search_list: Sequence[LoadedObject]) -> list[LoadedObject]:
    """Dependencies first, as glibc sorted them up to 2.34.

    The object at each place moves behind the last one that needs it, until the place holds one that
    no later object needs. In a cycle none does, so the loader counts their turns, and gives up.
    """
    root, *rest = search_list
    users: dict[LoadedObject, set[LoadedObject]] = {member: set() for member in search_list}
    for user in rest:
        for needed in user.providers.values():
            users.setdefault(needed, set()).add(user)
    for place in range(len(rest)):
        turns: Counter[LoadedObject] = Counter()
        while True:
            member = rest[place]
            turns[member] += 1
            later = range(len(rest) - 1, place, -1)
            last = next((at for at in later if rest[at] in users[member]), None)
            if last is None:
                break
            rest.insert(last, rest.pop(place))
            if turns[rest[place]] > len(rest) - place:
                break
    return [*reversed(rest), root]
