"""Packages that hold several builds of the same modules, and choose one when they are imported.

Such a package has `a.b.v1.c` and `a.b.v2.c` on disk, and imports one of them as `a.b.c`.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import permutations

_MIN_MODULES = 3


def variant_packages(modules: Iterable[str]) -> list[str]:
    """The sibling packages, such as `a.b.v1` and `a.b.v2`, that have mostly the same modules."""
    contents: dict[str, set[str]] = defaultdict(set)
    for parts in (module.split(".") for module in modules):
        for depth in range(2, len(parts)):
            contents[".".join(parts[:depth])].add(".".join(parts[depth:]))

    siblings = defaultdict(list)
    for package, inside in contents.items():
        if len(inside) >= _MIN_MODULES:
            siblings[package.rpartition(".")[0]].append(package)
    pairs = (pair for family in siblings.values() for pair in permutations(family, 2))
    return sorted({a for a, b in pairs if 2 * len(contents[a] & contents[b]) > len(contents[a])})


def imported_name(module: str, variants: Iterable[str]) -> str:
    for package in variants:
        if module.startswith(f"{package}."):
            return package.rpartition(".")[0] + module.removeprefix(package)
    return module
