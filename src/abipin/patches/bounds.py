"""The arithmetic of relax, tighten and loosen on one entry, conda-forge's quirks included."""

import functools
import re

from packaging.version import InvalidVersion, Version

from abipin.patches.rules import ClauseError

_LOWER = r">=(?P<lower>\d+(?:\.\d+)*a?)"
_FLOOR_ONLY = re.compile(_LOWER + r"[^<*]*")
_STANDARD_PIN = re.compile(_LOWER + r",<(?P<upper>\d+(?:\.\d+)*)a0")


@functools.cache
def pep440(text: str) -> Version:
    """A version as conda-forge's engine parses it."""
    try:
        return Version(text)
    except (InvalidVersion, ValueError):
        problem = (
            f"'{text}' is not a PEP 440 version; keep such records out by an earlier condition"
        )
        raise ClauseError(problem) from None


def first_field(entry: str) -> str:
    """The package name at the start of an entry."""
    return entry.partition(" ")[0]


def relaxed(entry: str, max_pin: str | None) -> str:
    """An exact pin turned into a range, as `relax_exact` does it."""
    name, *rest = entry.split(" ")
    if len(rest) != 2 or rest[0].startswith(("==", "!=", "<", ">")):
        return entry
    cap = "" if max_pin is None else f",<{'.'.join(_bumped(rest[0], max_pin))}a0"
    return f"{name} >={rest[0]}{cap}"


@functools.cache
def tightened(entry: str, max_pin: str | None, upper_bound: str | None) -> str:
    """An entry with its cap lowered, as `tighten_depends` does it."""
    name, *rest = entry.split(" ")
    if len(rest) in (1, 2):
        if pin := _FLOOR_ONLY.fullmatch(rest[0]):
            lower, bound = _aligned(pin["lower"], _bound(pin["lower"], max_pin, upper_bound))
            if _version(lower) < _version(bound):
                return " ".join([name, f"{rest[0]},<{_cap(bound)}", *rest[1:]])
        elif pin := _STANDARD_PIN.fullmatch(rest[0]):
            upper, bound = _aligned(pin["upper"], _bound(pin["lower"], max_pin, upper_bound))
            if _version(upper) > _version(bound):
                return " ".join([name, f">={pin['lower']},<{_cap(bound)}", *rest[1:]])
    if upper_bound is not None and _is_looser_cap(rest, upper_bound):
        return f"{name} <{_cap(upper_bound.split('.'))}"
    return entry


@functools.cache
def loosened(entry: str, max_pin: str | None, upper_bound: str | None) -> str:
    """An entry with its cap raised, as `loosen_depends` does it."""
    name, *rest = entry.split(" ")
    pin = _STANDARD_PIN.fullmatch(rest[0]) if len(rest) in (1, 2) else None
    if not pin:
        return entry
    if max_pin is None and upper_bound in (None, "None"):
        return " ".join([name, f">={pin['lower']}", *rest[1:]])
    upper, bound = _aligned(pin["upper"], _bound(pin["lower"], max_pin, upper_bound))
    if upper < bound:  # as text, so "9" is above "10"
        return " ".join([name, f">={pin['lower']},<{_cap(bound)}", *rest[1:]])
    return entry


def loosens_wrongly(entry: str, max_pin: str | None, upper_bound: str | None) -> bool:
    """Whether comparing the bounds as numbers would have decided otherwise."""
    pin = _STANDARD_PIN.fullmatch([*entry.split(" "), ""][1])
    if not pin or (max_pin is None and upper_bound is None):
        return False
    upper, bound = _aligned(pin["upper"], _bound(pin["lower"], max_pin, upper_bound))
    numeric = all(piece.isdecimal() for piece in bound)
    return numeric and (upper < bound) != (_version(upper) < _version(bound))


def _is_looser_cap(fields: list[str], upper_bound: str) -> bool:
    if not fields:
        return True
    if len(fields) > 1 or not fields[0].startswith("<"):
        return False
    if fields[0].startswith("<="):
        return pep440(fields[0][2:]) >= pep440(upper_bound)
    return pep440(fields[0][1:]) > pep440(upper_bound)


def _bound(lower: str, max_pin: str | None, upper_bound: str | None) -> list[str]:
    if upper_bound is not None:
        return upper_bound.split(".")
    if max_pin is None:
        raise ClauseError("there is no bound; give max_pin or upper_bound")
    return _bumped(lower, max_pin)


def _bumped(version: str, max_pin: str) -> list[str]:
    kept = max_pin.count("x")
    if not kept:
        raise ClauseError(f"max_pin is '{max_pin}'; write it like x.x")
    pieces = _padded(version.split("."), kept)
    return _padded([*pieces[: kept - 1], successor(pieces[kept - 1], version)], len(pieces))


def _aligned(version: str, bound: list[str]) -> tuple[list[str], list[str]]:
    pieces = version.split(".")
    return _padded(pieces, len(bound)), _padded(bound, len(pieces))


def _padded(pieces: list[str], length: int) -> list[str]:
    return pieces + ["0"] * (length - len(pieces))


def _cap(bound: list[str]) -> str:
    return ".".join(bound if bound[-1] == "0" else [*bound, "0"]) + "a0"


def _version(pieces: list[str]) -> Version:
    return pep440(".".join(pieces))


def successor(piece: str, version: str) -> str:
    """The number after one piece of a version. Raises if the piece is no number."""
    try:
        return str(int(piece) + 1)
    except ValueError:
        problem = f"cannot add one to '{piece}' of the version {version}; write the bound out"
        raise ClauseError(problem) from None
