"""Packages that hold several builds of the same modules, and choose one when they are imported.

Such a package has `a.b.v1.c` and `a.b.v2.c` on disk, each compiled as `a.b.c`, and imports one of
them under that name. `a.b.v1` and `a.b.v2` are its variants.
"""

from collections import defaultdict
from collections.abc import Iterable
from string import digits

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from abipin.versions import version_or_none


def variant_compiled_in(binary: bytes, module: str) -> str | None:
    """The package that `module` lies in, but that the name it was compiled under leaves out."""
    parts = module.split(".")
    packages = (".".join(parts[:count]) for count in range(2, len(parts)))
    # Cython names a module's start-up code so in tracebacks, and never compresses that string.
    labels = {each: f"init {imported_name(module, [each])}\0".encode() for each in packages}
    return next((package for package, label in labels.items() if label in binary), None)


def variant_of(module: str, variants: Iterable[str]) -> str | None:
    return next((package for package in variants if module.startswith(f"{package}.")), None)


def imported_name(module: str, variants: Iterable[str]) -> str:
    package = variant_of(module, variants)
    return package.rpartition(".")[0] + module.removeprefix(package) if package else module


def families(variants: Iterable[str]) -> list[list[str]]:
    """The variants that are alternatives to each other. A lone one leaves nothing to choose."""
    by_parent = defaultdict(list)
    for package in variants:
        by_parent[package.rpartition(".")[0]].append(package)
    return [family for family in by_parent.values() if len(family) > 1]


def named_for(family: list[str], version: str) -> str | None:
    """The variant that ends in the major of `version`, if the names differ only in that number."""
    release = version_or_none(version)
    stems = {package.rstrip(digits) for package in family}
    if release is None or len(stems) > 1:
        return None
    name = f"{stems.pop()}{release.major}"
    return name if name in family else None


def unmet_extras(requires: Iterable[str], provider: str, version: str) -> list[str]:
    """The ranges that extras ask of the provider, if `version` is in none of them."""
    ranges = []
    for text in requires:
        try:
            each = Requirement(text)
        except InvalidRequirement:
            continue
        is_providers = canonicalize_name(each.name) == canonicalize_name(provider)
        if is_providers and each.specifier and "extra" in str(each.marker):
            ranges.append(each.specifier)
    is_met = any(each.contains(version, prereleases=True) for each in ranges)
    return [] if is_met else sorted(set(map(str, ranges)))
