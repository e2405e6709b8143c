"""Judge `buildcfg doctor` by real imports of popular packages, as installed and after breakages."""

import argparse
import shlex
import sys
from collections import defaultdict

from installing import install, read_recipes
from phases import HealthyPhase, SeededPhase
from truth import truth_of
from working_copy import WorkingCopy

LEAST_NATIVE = {"PyPI": 150, "conda-forge": 50}


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ci/check environments", description=__doc__)
    parser.add_argument("--phase", choices=("install", "healthy", "seeded"), help="only this one")
    parser.add_argument("--environment", action="append", choices=names, help="only these")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=12, help="damaged files in each environment")
    parser.add_argument("--tool", type=shlex.split, default="buildcfg", help="the command to judge")
    parser.add_argument("--reimport", action="store_true", help="record again what imports")
    return parser.parse_args()


def main() -> int:
    sys.stdout.reconfigure(line_buffering=True)
    recipes = read_recipes()
    options = parse_arguments(list(recipes))
    healthy = HealthyPhase(options.tool) if options.phase in (None, "healthy") else None
    seeded = None
    if options.phase in (None, "seeded"):
        seeded = SeededPhase(options.tool, options.seed, options.count)
    native = defaultdict(set)
    for name in options.environment or recipes:
        recipe = recipes[name]
        is_new = install(recipe)
        truth = truth_of(recipe, again=is_new or options.reimport)
        source = "conda-forge" if recipe.installer == "micromamba" else "PyPI"
        native[source] |= {each for each, package in truth.items() if package.native}
        if healthy:
            healthy.judge(recipe, truth)
        if seeded:
            seeded.judge(recipe, truth, WorkingCopy(recipe))

    print()
    met = []
    for source, names in native.items():
        print(f"different packages with native code from {source}: {len(names)}")
        met.append(bool(options.environment) or len(names) >= LEAST_NATIVE[source])
    met += [phase.summarise() for phase in (healthy, seeded) if phase]
    print("every target is met" if all(met) else "a target is missed")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
