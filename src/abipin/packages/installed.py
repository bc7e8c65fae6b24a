"""A package that pip or conda has installed."""

import base64
import contextlib
import csv
import os
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec
from packaging.requirements import InvalidRequirement, Requirement

from abipin.files import mapped
from abipin.net.http import download
from abipin.packages.binaries import BinaryFile, is_binary, may_be_binary
from abipin.packages.build_record import Host, recorded_host
from abipin.packages.modules import is_module, may_be_a_module, module_paths
from abipin.packages.package import LocalPackage, Package
from abipin.packages.requirements import Pins, wheel_pins
from abipin.specs import why_invalid

T = TypeVar("T")

UNKNOWN_VERSION = "of unknown version"  # of modules that no installer recorded

_LIBRARY = re.compile(r"\.(so|dylib)\b")


class CondaRecord(msgspec.Struct):
    """A package's file in an environment's conda-meta."""

    name: str
    version: str
    files: list[str] = []
    url: str | None = None
    depends: list[str] | None = None
    timestamp: float | None = None
    sha256: str | None = None
    extracted_package_dir: str | None = None
    build: str = "0"
    build_number: int = 0
    constrains: list[str] | None = None
    paths_data: msgspec.Raw = msgspec.Raw(b"{}")  # large, and seldom wanted


class _CondaPath(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    size_in_bytes: int | None = None
    sha256: str | None = None
    sha256_in_prefix: str | None = None


class _CondaPaths(msgspec.Struct):
    paths: list[_CondaPath] = []


class Recorded(NamedTuple):
    """What an installer wrote down of a file."""

    size: int | None = None
    digests: tuple[str, ...] = ()  # SHA-256, as it was packed and as it was installed


class InstalledPackage(LocalPackage, frozen=True, kw_only=True, eq=False):
    """An installed distribution. Its `requires` are pip's, whoever installed it."""

    site: Path
    prefix: Path = Path()
    executable: Path = Path()  # the Python that imports it
    channel: str | None = None  # the one that conda took it from; None if it is not conda's
    is_local: bool = False  # from a path or URL, so an index's package of this name may be another
    is_editable: bool = False  # so its code is in a folder that it does not list
    other_files: tuple[str, ...] = ()  # outside site-packages, from the prefix and with a slash
    record: CondaRecord | None = None
    record_name: str = ""  # of that file in conda-meta
    wheel_record: str = ""  # the text of its RECORD, if a wheel installer wrote one

    __hash__ = object.__hash__

    @cached_property
    def module_paths(self) -> dict[str, str]:
        return modules_in(self.site, self.site_files)

    @cached_property
    def modules(self) -> set[str]:
        """The names of all its modules."""
        return {*self.extension_modules, *self.python_modules}

    @cached_property
    def offers(self) -> dict[str, msgspec.Raw]:
        """By contract, what has been read off its files so far. It has no hash to cache that by."""
        return {}

    def once(self, read: Callable[..., T], *arguments: Hashable) -> T:
        """What `read(self, *arguments)` gave the first time: it is both consumer and provider."""
        if (read, arguments) not in self._readings:
            self._readings[read, arguments] = read(self, *arguments)
        found: T = self._readings[read, arguments]
        return found

    @cached_property
    def _readings(self) -> dict[Hashable, Any]:
        return {}

    def place_of(self, path: str) -> Path:
        """Where one of its files is."""
        return self.prefix / path[1:] if path.startswith("/") else self.site / path

    def recorded(self, path: str) -> Recorded:
        """What its installer wrote down of one of its files, which may be nothing."""
        return self._recorded.get(os.path.normpath(self.place_of(path)), Recorded())

    @cached_property
    def _recorded(self) -> dict[str, Recorded]:
        found = {}
        with contextlib.suppress(ValueError, csv.Error, msgspec.DecodeError):
            for path, digest, size in filter(None, csv.reader(self.wheel_record.splitlines())):
                kind, _, text = digest.partition("=")
                digests = [base64.urlsafe_b64decode(f"{text}==").hex()] if kind == "sha256" else []
                found[f"{self.site}/{path}"] = Recorded(int(size) if size else None, (*digests,))
            data = self.record.paths_data if self.record else b"{}"
            for each in msgspec.json.decode(data, type=_CondaPaths).paths:
                both = tuple(filter(None, (each.sha256, each.sha256_in_prefix)))
                found[f"{self.prefix}/{each.path}"] = Recorded(each.size_in_bytes, both)
        return {os.path.normpath(place): each for place, each in found.items()}

    def without(self, paths: Collection[str]) -> "InstalledPackage":
        """The package as if it did not list these files."""
        return msgspec.structs.replace(
            self,
            site_files=tuple(each for each in self.site_files if each not in paths),
            other_files=tuple(each for each in self.other_files if each not in paths),
        )

    def binaries(self) -> Iterator[BinaryFile]:
        """Its binaries that are still there. A link into another package counts as its file."""
        first_paths: dict[Path, str] = {}
        places = {path: self.place_of(path) for path in self.binary_paths}
        for path in sorted(places, key=lambda each: places[each].is_symlink()):
            if (first := first_paths.setdefault(places[path].resolve(), path)) != path:
                yield BinaryFile(path, link=first)
            else:
                with places[path].open("rb") as stream:
                    yield BinaryFile(path, mapped(stream))

    @cached_property
    def binary_paths(self) -> list[str]:
        """The paths of its programs, libraries and extension modules that are still there."""
        found = []
        for path in filter(may_be_binary, (*self.site_files, *self.other_files)):
            with contextlib.suppress(OSError), self.place_of(path).open("rb") as stream:
                found += [path] if is_binary(stream.read(4)) or path in self.module_paths else []
        return [path for path in found if not self._is_anothers_program(path)]

    def _is_anothers_program(self, path: str) -> bool:
        """Whether it is a link to one. A program looks for libraries from where it really lies."""
        place = self.place_of(path)
        if not path.startswith("/") or _LIBRARY.search(path) or not place.is_symlink():
            return False
        target, prefix = place.resolve(), self.prefix.resolve()
        is_inside = target.is_relative_to(prefix)
        return is_inside and f"/{target.relative_to(prefix).as_posix()}" not in self.other_files

    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        """The wanted files that are still there, each with its path below site-packages."""
        for path in filter(wanted, self.site_files):
            if (place := self.site / path).is_file():
                yield path, place.read_bytes()

    def requirements(self) -> list[Requirement]:
        """Its requirements for pip. One that is not valid does not stop it from running."""
        found = []
        for text in self.requires:
            with contextlib.suppress(InvalidRequirement):
                found.append(Requirement(text))
        return found

    def pins(self, python: str | None = None) -> Pins:
        """Its requirements: conda's if conda installed it, and else pip's."""
        return self.once(InstalledPackage._pins, python)

    def _pins(self, python: str | None) -> Pins:
        if self.record is None or self.record.depends is None:
            return wheel_pins(self.requirements(), self.platform, python or self.python)
        groups = (self.record.depends, self.record.constrains or ())
        return Pins("conda", *(tuple(e for e in group if not why_invalid(e)) for group in groups))

    def unmet_pins(self, provider: Package) -> list[str]:
        """Its requirements on `provider` that exclude that version."""
        is_numbered = provider.version != UNKNOWN_VERSION
        return self.pins().on(provider.name).unmet_by(provider.version) if is_numbered else []

    @cached_property
    def host(self) -> Host | None:
        """What a conda package records that it was built with.

        It is downloaded again only if the installer's cache no longer has it.
        """
        if self.record is None or not (url := self.record.url):
            return None
        package = Path(self.record.extracted_package_dir or os.devnull)
        if not (package / "info/index.json").is_file():
            package = download(url, url.rpartition("/")[2], self.record.sha256)
        return recorded_host(package)


def modules_in(site: Path, files: Sequence[str]) -> dict[str, str]:
    """By path, the extension modules among those of `files` that are there."""
    present = [path for path in files if path.endswith((".so", ".pyd")) and (site / path).is_file()]
    doubtful = filter(may_be_a_module, present)
    return module_paths(present, [path for path in doubtful if _has_entry_point(site, path)])


def _has_entry_point(site: Path, path: str) -> bool:
    with (site / path).open("rb") as stream:
        return is_module(path, iter(partial(stream.read, 1 << 20), b""))
