"""What a package requires of others, and which versions that admits."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.manifest import Kind
from abipin.platforms import Cell, host_python
from abipin.specs import admits, admits_build, name_of
from abipin.versions import major_of, version_or_none

EntryKey = Literal["depends", "constrains"]

_EXACT = re.compile(r"[^\s=<>!~]+(?: ?==| (?=\S+ \S))([\w.!+]+)( \S+)?")
_NUMBERS = re.compile(r"(?<![\w.!-])(?:\d+!)?\d+(?:\.\d+)*")


@dataclass(frozen=True)
class Pins:
    """A package's requirements: match specs for conda, and else PEP 508 without markers."""

    kind: Kind
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()
    extras: tuple[str, ...] = ()  # those that hold only on request

    @property
    def entries(self) -> tuple[str, ...]:
        """The requirements that always hold."""
        return (*self.depends, *self.constrains)

    @property
    def by_key(self) -> dict[EntryKey, tuple[str, ...]]:
        """The entries under the keys that a conda record has them in."""
        return {"depends": self.depends, "constrains": self.constrains}

    @property
    def text(self) -> str:
        """All the requirements in one line; empty if there are none."""
        return "; ".join((*self.entries, *self.extras))

    @property
    def required(self) -> set[str]:
        """The normalised names of the packages that it cannot be installed without."""
        return {_name(entry) for entry in self.depends if not entry.startswith("__")}

    @property
    def only(self) -> str | None:
        """The one version that an exact pin admits, if there is such a pin."""
        return next((found[1] for found in map(_EXACT.fullmatch, self.entries) if found), None)

    @property
    def bounds(self) -> list[Version]:
        """The version numbers that the entries name."""
        return [Version(text) for entry in self.entries for text in _NUMBERS.findall(entry)]

    def on(self, *names: str) -> "Pins":
        """Those of the requirements that name one of these packages."""
        wanted = set(map(canonicalize_name, names))
        groups = (self.depends, self.constrains, self.extras)
        return Pins(self.kind, *(tuple(e for e in group if _name(e) in wanted) for group in groups))

    def admits(self, version: object) -> bool:
        """Whether all the entries admit a version."""
        return all(_admits(self.kind, entry, str(version)) for entry in self.entries)

    def admits_build(self, name: str, build: str) -> bool:
        """Whether the entries on a package admit this build string. Only conda's can name one."""
        entries = self.on(name).entries if self.kind == "conda" else ()
        return all(admits_build(each, build) for each in entries)

    def some_extra_admits(self, version: object) -> bool:
        """Whether a package that only extras require can be installed in this version."""
        answers = [_admits(self.kind, entry, str(version)) for entry in self.extras]
        return bool(self.depends) or not answers or any(answers)

    def unmet_by(self, version: object) -> list[str]:
        """The entries that shut a version out."""
        return [entry for entry in self.entries if not _admits(self.kind, entry, str(version))]

    def samples(self, versions: Iterable[Version]) -> list[Version]:
        """The admitted ones of `versions`, and of made-up ones around them and the pins' bounds."""
        versions = list(versions)
        bounds = list(map(str, self.bounds))
        texts = [*bounds, *(f"{text}.0.1" for text in bounds)]
        texts += [
            f"{major}.{minor}" for major in {*map(major_of, versions)} for minor in (0, 99999)
        ]
        return list(filter(self.admits, (*versions, *map(Version, texts))))


def wheel_pins(requirements: Iterable[Requirement], platform: str, python: str | None) -> Pins:
    """The pins that a wheel's requirements give on one platform and Python."""
    cell, depends, extras = Cell(platform, python or host_python()), [], []
    for each in requirements:
        wanted = f"[{','.join(sorted(each.extras))}]" if each.extras else ""
        if cell.requires(each):
            depends.append(f"{each.name}{wanted}{each.specifier}")
        elif "extra" in str(each.marker):
            extras.append(f"{each.name}{wanted}{each.specifier}")
    return Pins("wheel", tuple(depends), (), tuple(dict.fromkeys(extras)))


@functools.cache
def _name(entry: str) -> str:
    return canonicalize_name(name_of(entry))


@functools.lru_cache(maxsize=1 << 16)
def _admits(kind: Kind, entry: str, version: str) -> bool:
    if kind == "conda":
        return admits(entry, version)
    parsed = version_or_none(version)
    return parsed is None or Requirement(entry).specifier.contains(parsed, True)
