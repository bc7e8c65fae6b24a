"""Files that RECORD or conda-meta lists, and that are gone or hold another package's contents."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
from packaging.utils import canonicalize_name

from abipin.doctor.environment import InstalledEnvironment
from abipin.files import sha256_of
from abipin.findings import FILE_MISSING, FILE_OVERWRITTEN, Finding
from abipin.packages.installed import InstalledPackage
from abipin.packages.modules import is_a_test
from abipin.text import counted, some_of
from abipin.versions import version_order

_LIBRARY = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")
_PROGRAM = re.compile(r"/(Library/)?bin/[^/.][^/]*")
# What people strip to save space.
_SPARE = re.compile(r"(^|/)(test|idle_test|docs?|examples?|benchmarks?|[^/]+\.(dist|egg)-info)/")
# The `__init__.py` of a namespace has at most a licence and a line or two.
_NAMESPACE_STUB_BYTES = 1024


@dataclass(frozen=True)
class Damage:
    """Files of one package that are gone, or that `culprit` has overwritten."""

    package: InstalledPackage
    culprit: InstalledPackage | None
    paths: tuple[str, ...]
    is_grave: bool  # whether they are code that the package needs

    @property
    def finding(self) -> Finding:
        """The damage as a finding: a break or a warning if it is grave, and else a note."""
        files, label = counted(len(self.paths), "file"), self.package.label
        files = files if self.is_grave else files.replace("file", "minor file")
        some = some_of([path.lstrip("/") for path in self.paths], 2)
        if self.culprit:
            cause = f"{self.culprit.label} has overwritten {files} of {label}: {some}"
            rule, fix = FILE_OVERWRITTEN, "keep one of the two, or releases that share no file"
        else:
            cause = f"{label} has lost {files} that its installer listed: {some}"
            rule, fix = FILE_MISSING, "install it again"
        finding = Finding(rule, "info", self.package.name, cause=cause, fix=fix)
        if not self.is_grave:
            return finding
        return msgspec.structs.replace(finding, severity="warning" if self.culprit else "break")


def find_damage(environment: InstalledEnvironment) -> list[Damage]:
    """The damage to each package. Only files that several packages list are read."""
    condas = [each for each in environment.packages if each.record]
    # A conda package may hold a wheel's RECORD, and have dropped some of its files.
    held = {path for each in condas for path in each.site_files if path.endswith("/RECORD")}
    wheels = (each for each in environment.packages if each.wheel_record)
    listed = [*condas, *(e for e in wheels if held.isdisjoint(e.site_files))]
    claims: dict[str, list[tuple[InstalledPackage, str]]] = defaultdict(list)
    for package in listed:
        site, prefix = f"{package.site}/", str(package.prefix)
        for path in (*package.site_files, *package.other_files):
            if not path.endswith((".pyc", ".pyo")):
                claims[(prefix if path[0] == "/" else site) + path].append((package, path))
    found = defaultdict(list)
    for place, claimants in claims.items():
        losses: Sequence[tuple[InstalledPackage, InstalledPackage | None, str]] = ()
        if not os.path.lexists(place):
            losses = [(package, None, path) for package, path in claimants]
        elif len(claimants) > 1:
            losses = list(_overwritten(claimants))
        for package, culprit, path in losses:
            if not _is_harmless(package, path, listed):
                is_grave = _is_code(package, path) and not _is_meant(package, culprit, path)
                found[package, culprit, is_grave].append(path)
    return [
        Damage(package, culprit, tuple(paths), is_grave)
        for (package, culprit, is_grave), paths in found.items()
    ]


def as_it_is(environment: InstalledEnvironment, damage: Sequence[Damage]) -> InstalledEnvironment:
    """The environment in which no package lists code that it has lost, to be blamed for that."""
    lost: dict[InstalledPackage, set[str]] = defaultdict(set)
    for each in damage:
        if each.is_grave:
            lost[each.package].update(each.paths, _links_to(each))
    packages = (each.without(lost[each]) if each in lost else each for each in environment.packages)
    return replace(environment, packages=tuple(packages))


def _links_to(damage: Damage) -> Iterator[str]:
    """The package's paths that lead to a damaged library."""
    package = damage.package
    places = {package.place_of(path).resolve() for path in damage.paths}
    libraries = filter(_LIBRARY.search, (*package.site_files, *package.other_files))
    return (path for path in libraries if package.place_of(path).resolve() in places)


def _overwritten(
    claimants: Sequence[tuple[InstalledPackage, str]],
) -> Iterator[tuple[InstalledPackage, InstalledPackage, str]]:
    """Of those that list one file, each that lost it, with the one whose contents it has."""
    first, path = claimants[0]
    place = first.place_of(path)
    if not place.is_file():
        return
    if place.is_symlink():
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), place.readlink()))
        holders = [each for each, _ in claimants if target in (*each.site_files, *each.other_files)]
        losers = [(each, own) for each, own in claimants if each not in holders]
    else:
        digest = sha256_of(place)
        known = [(each, own) for each, own in claimants if each.recorded(own).digests]
        holders = [each for each, own in known if digest in each.recorded(own).digests]
        # An installer may have written its prefix into a file that two packages have alike.
        alike = {d for each, own in known if each in holders for d in each.recorded(own).digests}
        losers = [
            (each, own) for each, own in known if alike.isdisjoint(each.recorded(own).digests)
        ]
    if holders:
        yield from ((each, holders[0], own) for each, own in losers)


def _is_harmless(package: InstalledPackage, path: str, others: Sequence[InstalledPackage]) -> bool:
    """Whether nothing misses the file: a test, a source with bytecode, or a namespace's stub."""
    if is_a_test(path) or _SPARE.search(path):
        return True
    place = package.place_of(path)
    if path.endswith(".py") and not place.exists() and place.with_suffix(".pyc").exists():
        return True
    if place.name != "__init__.py" or not place.parent.is_dir():
        return False
    size, folder = package.recorded(path).size, path.removesuffix("__init__.py")
    if size is None or size > _NAMESPACE_STUB_BYTES:
        return False
    theirs = (file for each in others if each is not package for file in each.site_files)
    return size == 0 or any(file.startswith(folder) for file in theirs)


def _is_code(package: InstalledPackage, path: str) -> bool:
    """Whether it is a library, a conda package's program, or a module that its users import."""
    if _LIBRARY.search(path):  # but only a linker takes libz.so, where there is a libz.so.1
        return not (
            path.endswith(".so") and any(e.startswith(f"{path}.") for e in package.other_files)
        )
    if path.startswith("/"):
        is_code = _PROGRAM.fullmatch(path) or re.fullmatch(r"/[Ll]ib/.*\.py", path)
        return package.kind == "conda" and bool(is_code)
    tops = {name.partition(".")[0] for name in package.main_modules or package.modules}
    return path.endswith(".py") and path.removesuffix(".py").partition("/")[0] in tops


def _is_meant(package: InstalledPackage, culprit: InstalledPackage | None, path: str) -> bool:
    """Whether one may stand in for the other: an add-on, variant, successor or rival program."""
    if culprit is None:
        return False
    is_add_on = any(
        canonicalize_name(one.name) in other.pins().required
        for one, other in ((package, culprit), (culprit, package))
    )
    is_variant = package.version == culprit.version and (
        package.name.partition("-")[0] == culprit.name.partition("-")[0]
    )
    # A library that moved to a package of its own, as from sqlite to libsqlite, and went on there.
    is_successor = (
        path.startswith("/")
        and (package.name in culprit.name or culprit.name in package.name)
        and version_order(culprit.version) >= version_order(package.version)
    )
    return is_add_on or is_variant or is_successor or bool(_PROGRAM.fullmatch(path))
