"""Conda match specs: the one place that asks what a spec names and admits.

rattler is slow to import, so it is loaded on use.
"""

import functools
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from abipin.errors import AbipinError

if TYPE_CHECKING:
    from rattler import Version, VersionSpec

_NAME = re.compile(r"\s*(?:[^\s\[]*::)?([^\s=<>!~\[(;@]*)")
_BOUND = re.compile(r"(?:\d+!)?\w+(?:\.\w+)*")
_EXTREMES = ("0dev", "999!0")
_A_LITTLE_MORE = ".0.0.0.0.0.0.0.1"


@functools.cache
def name_of(entry: str) -> str:
    """The package that a match spec or a PEP 508 requirement names."""
    match = _NAME.match(entry)
    return match[1] if match else ""


@functools.cache
def why_invalid(entry: str) -> str | None:
    """Why a match spec is not valid; None if it is."""
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    try:
        spec = MatchSpec(entry)
    except InvalidMatchSpecError as error:
        return str(error).partition("\n")[0]
    if re.search(r"[,<>=$]", spec.build or "") and not re.fullmatch(r"\^.*\$", spec.build or ""):
        return f"'{spec.build}' stands where the build string belongs"
    return None


@functools.cache
def conda_version(text: str) -> "Version | None":
    """A version as rattler parses it; None if rattler cannot."""
    from rattler import Version
    from rattler.exceptions import InvalidVersionError

    try:
        return Version(text)
    except InvalidVersionError:
        return None


@functools.lru_cache(maxsize=1 << 16)
def admits(entry: str, version: object) -> bool:
    """Whether a match spec lets a version in, in whatever build. Raises for an invalid spec."""
    if reason := why_invalid(entry):
        raise AbipinError(f"'{entry}' is not a conda spec ({reason})", "write it like 'name >=1.2'")
    parsed = conda_version(str(version))
    return parsed is not None and _versions(entry).matches(parsed)


@functools.cache
def build_of(entry: str) -> str:
    """The pattern that a match spec has for the build string; `*` if it has none."""
    from rattler import MatchSpec

    return "*" if why_invalid(entry) else MatchSpec(entry).build or "*"


def admits_build(entry: str, build: str) -> bool:
    """Whether a match spec lets a build string in, by a glob or by a regular expression."""
    pattern = build_of(entry)
    return bool(re.match(pattern, build)) if pattern[0] == "^" else fnmatchcase(build, pattern)


@functools.cache
def can_be_met(*entries: str) -> bool:
    """Whether some version, released or not, meets all these valid entries."""
    return any(all(admits(entry, probe) for entry in entries) for probe in _probes(entries))


def implies(entries: Sequence[str], entry: str) -> bool:
    """Whether `entries`, which name one package, together admit nothing that `entry` does not."""
    if entry in entries:
        return True
    if not entries or any(map(why_invalid, (*entries, entry))):
        return False
    if build_of(entry) not in ("*", *map(build_of, entries)):
        return False
    admitted = (v for v in _probes((*entries, entry)) if all(admits(each, v) for each in entries))
    return all(admits(entry, version) for version in admitted)


@functools.cache
def _versions(entry: str) -> "VersionSpec":
    from rattler import MatchSpec, VersionSpec

    return VersionSpec(MatchSpec(entry).version or "*")


def _probes(entries: tuple[str, ...]) -> Iterator[str]:
    """Versions to try: a range that is not empty holds a bound, or a version just above one."""
    yield from _EXTREMES
    for entry in entries:
        for bound in re.split(r"[,|()]", str(_versions(entry))):
            yield bound.lstrip("<>=!~")  # whole, for local versions
            if match := _BOUND.search(bound):
                stem, _, last = match[0].rpartition(".")
                yield from (match[0], match[0] + _A_LITTLE_MORE)
                if last.isdecimal():  # past a hole such as !=1.2.*
                    yield f"{stem}.{int(last) + 1}".lstrip(".")
