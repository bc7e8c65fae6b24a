"""Refs: a path, `pypi:NAME==VERSION` or `conda:NAME=VERSION[=BUILD]`, or a range of releases."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from abipin.config.model import NO_PROJECT, Project
from abipin.errors import AbipinError, NotFoundError
from abipin.net.http import LISTING_MAX_AGE
from abipin.packages.package import Artifact, Package, open_artifact
from abipin.platforms import (
    host_platform,
    nearest_python,
    parse_platform,
    parse_python,
    python_order,
    wheel_rank,
)
from abipin.sources.channels import list_packages
from abipin.sources.indexes import find_files, find_wheels
from abipin.specs import admits, why_invalid
from abipin.versions import same_version, version_or_none, version_order


@dataclass(frozen=True)
class Selection:
    """How a ref is turned into a file. With no Python, the nearest to ours is taken."""

    python: str | None = None
    platform: str | None = None
    channels: tuple[str, ...] = ()
    # Has the default channels, and knows which package holds a provider's binaries.
    project: Project = field(default=NO_PROJECT, compare=False, repr=False)

    @classmethod
    def parse(
        cls,
        project: Project,
        python: str | None,
        platform: str | None,
        channels: Iterable[str] = (),
    ) -> "Selection":
        """Make a selection from the texts that a user typed."""
        python, platform = python and parse_python(python), platform and parse_platform(platform)
        return cls(python, platform, tuple(channels), project)

    @property
    def subdir(self) -> str:
        """The chosen platform, or else this machine's."""
        return self.platform or host_platform()


@dataclass(frozen=True)
class PackageRef:
    source: Literal["pypi", "conda"]
    name: str
    version: str | None = None  # one release
    versions: str = ""  # or a range; empty for all
    build: str | None = None

    def __str__(self) -> str:
        equals = "==" if self.source == "pypi" else "="
        which = f"{equals}{self.version}" if self.version else self.versions
        return f"{self.source}:{self.name}{which}{f'={self.build}' if self.build else ''}"

    def admits(self, file: Package) -> bool:
        """Whether a file is of the release, or within the range, that the ref names."""
        if self.build and not fnmatchcase(file.build, self.build):
            return False
        if self.version:
            return same_version(file.version, self.version)
        if self.source == "pypi" or not self.versions:
            return SpecifierSet(self.versions).contains(file.version, True) or not self.versions
        return admits(f"{self.name} {self.versions}", file.version)


Ref = Path | PackageRef


def parse_ref(text: str) -> Ref:
    """A ref as the user typed it: a path, unless it starts with pypi: or conda:"""
    source, colon, rest = text.partition(":")
    if not colon or source.lower() not in ("pypi", "conda"):
        return Path(text).expanduser()
    match = re.fullmatch(r"\s*([A-Za-z0-9_][\w.-]*)\s*(.*?)\s*", rest)
    parse = _pypi_ref if source.lower() == "pypi" else _conda_ref
    ref = parse(match[1], match[2]) if match else None
    if ref is None:
        raise AbipinError(
            f"'{text}' is not a ref",
            "write pypi:NAME==VERSION, conda:NAME=VERSION[=BUILD], a range such as "
            "'pypi:NAME>=1,<2', or a path",
        )
    return ref


def list_files(
    ref: PackageRef,
    selection: Selection,
    max_age: float | None = LISTING_MAX_AGE,
    names: Sequence[str] = (),
) -> list[Package]:
    """Every file, of any version, of the ref's package or else of those with these `names`."""
    names = names or [ref.name]
    if ref.source == "pypi":
        found = find_wheels(names, max_age)
        if found.unread and max_age is not None and not any(map(ref.admits, found.files)):
            raise found.unread[0]  # that index may be the one that has it
        return found.files
    channels = selection.channels or selection.project.provider.channels
    return [
        file
        for name in names
        for channel in channels
        for file in list_packages(channel, name, selection.subdir, max_age)
    ]


def release_files(ref: Ref, selection: Selection) -> list[Package]:
    """The files of the one release that `ref` names, for every Python and platform."""
    if isinstance(ref, Path):
        return [open_artifact(ref)]
    if not ref.version:
        raise AbipinError(f"{ref} may be many releases", "name one version, as in NAME==1.2.3")
    # A published wheel never changes, so an old listing serves if it has the file.
    for max_age in (None if ref.source == "pypi" else LISTING_MAX_AGE, 0):
        listed = list_files(ref, selection, max_age)
        files = [file for file in listed if ref.admits(file)]
        if choose_file(files, selection):
            break
    if not files:
        raise why_not_found(ref, f"{ref} was not found", _hint(ref, listed))
    return files


def choose_file(files: Sequence[Package], selection: Selection) -> Package | None:
    """The file that an installer would take for the selection; None if none fits."""
    fitting = [file for file in files if file.fits(selection.subdir, selection.python)]
    python = nearest_python(filter(None, (file.python for file in fitting)), selection.python)
    return max(
        (file for file in fitting if file.python == python),
        key=lambda file: (
            not file.yanked,
            wheel_rank(file.filename, selection.subdir),
            file.build_number,
            file.filename.endswith(".conda"),
            file.uploaded or "",
        ),
        default=None,
    )


def locate(ref: Ref, selection: Selection) -> Package:
    """The one file that `ref` names, without downloading it."""
    files = release_files(ref, selection)
    if isinstance(ref, Path):
        return files[0]
    if file := choose_file(files, selection):
        return file
    for file in (each for each in files if each.fits(selection.subdir, None)):
        if selection.python and not file.admits_python(selection.python):
            admitted = file.requires_python or file.pins().on("python").text.removeprefix("python ")
            raise NotFoundError(
                f"{ref} has no file for Python {selection.python}", f"use a Python {admitted}"
            )
    here = {file.python for file in files if file.fits(selection.subdir, None) and file.python}
    if here:
        pythons = ", ".join(sorted(here, key=python_order))
        raise NotFoundError(
            f"{ref} has no file for Python {selection.python}", f"use one of {pythons}"
        )
    platforms = ", ".join(sorted({name for file in files for name in file.platforms}))
    raise NotFoundError(
        f"{ref} has no file for {selection.subdir}", f"use --platform ({platforms})"
    )


def resolve(ref: Ref | str, selection: Selection) -> Artifact:
    """The one file that a ref names, on disk."""
    ref = parse_ref(ref) if isinstance(ref, str) else ref
    return open_artifact(ref) if isinstance(ref, Path) else locate(ref, selection).fetch()


def _pypi_ref(name: str, rest: str) -> PackageRef | None:
    exact = re.fullmatch(r"={1,3}\s*([\w.!+-]+)", rest)
    if exact:
        version = version_or_none(exact[1])
        return PackageRef("pypi", canonicalize_name(name), str(version)) if version else None
    try:
        SpecifierSet(rest)
    except InvalidSpecifier:
        return None
    return PackageRef("pypi", canonicalize_name(name), versions=rest)


def _conda_ref(name: str, rest: str) -> PackageRef | None:
    if exact := re.fullmatch(r"={0,2}\s*v?(\d[\w.!+]*)(?:[= ]([\w.*+]+))?", rest):
        return PackageRef("conda", name.lower(), exact[1], build=exact[2])
    if rest and why_invalid(f"{name} {rest}"):
        return None
    return PackageRef("conda", name.lower(), versions=rest)


def why_not_found(ref: PackageRef, cause: str, fix: str) -> NotFoundError:
    """The error for a ref that matches no binary: this one, unless it matches an sdist."""
    files = find_files([ref.name]).files if ref.source == "pypi" else ()
    if any(each.kind == "sdist" and ref.admits(each) for each in files):
        cause = f"{ref} has only an sdist on the index, and abipin reads binaries"
        fix = "build a wheel of it with `pip wheel --no-deps`, and give that file"
    return NotFoundError(cause, fix)


def _hint(ref: PackageRef, listed: Sequence[Package]) -> str:
    if not listed:
        where = "wheel on the index" if ref.source == "pypi" else "file in the channel"
        return f"{ref.name} has no {where}, so check the name"
    if builds := sorted({f.build for f in listed if same_version(f.version, ref.version or "")}):
        return f"its builds are {', '.join(builds[:8])}"
    versions = sorted({file.version for file in listed}, key=version_order)
    below = sum(version_order(each) < version_order(ref.version or "") for each in versions)
    return f"the nearest versions are {', '.join(versions[max(0, below - 2) : below + 2])}"


def nearest_file(files: Sequence[Package], selection: Selection) -> Package | None:
    """The file for the selected Python, or where there is none, for the nearest one."""
    here = [file for file in files if file.fits(selection.subdir, None)]
    nearest = nearest_python(filter(None, (file.python for file in here)), selection.python)
    return choose_file(here, selection) or choose_file(here, replace(selection, python=nearest))
