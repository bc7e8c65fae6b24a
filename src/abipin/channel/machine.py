"""The virtual packages of the machine that is solved for, so that no result depends on this one."""

import re
from collections.abc import Iterable, Iterator

import rattler

from abipin.channel.affected import lets_in
from abipin.specs import build_of, name_of

_NEWEST = "99"
_GPU = {"__cuda": _NEWEST, "__cuda_arch": _NEWEST}
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": _NEWEST, "__glibc": "2.99", **_GPU},
    "osx": {"__unix": "0", "__osx": _NEWEST},
    "win": {"__win": _NEWEST, **_GPU},
}
_ARCHSPEC = "__archspec"


def virtual_packages(
    platform: str, asked: Iterable[str] = ()
) -> list[rattler.GenericVirtualPackage]:
    """Those of a machine that is new enough for anything (CEP 30 and 46).

    No one machine has every CPU, or an old GPU too. So for each of the `asked` match specs that
    it does not meet, one that does is added. The solver takes one of each name.
    """
    system = _SYSTEMS.get(platform.partition("-")[0], {"__unix": "0"})
    newest = {name: (version, "0") for name, version in system.items()}
    if architecture := rattler.Subdir(platform).arch:
        newest[_ARCHSPEC] = ("1", str(architecture))
    found = [(name, *each) for name, each in newest.items()]
    for entry in sorted(asked):
        name = name_of(entry)
        if name in newest and not lets_in(entry, *newest[name]):
            fitting = [each for each in _guesses(entry, newest[name][0]) if lets_in(entry, *each)]
            found += [(name, *each) for each in fitting[:1]]
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
        )
        for name, version, build in dict.fromkeys(found)
    ]


def _guesses(entry: str, newest: str) -> Iterator[tuple[str, str]]:
    """Versions and builds that may meet a match spec: those that it names, and the extremes."""
    for build in re.findall(r"\w[\w.]*", build_of(entry)) or ["0"]:
        for version in (newest, *re.findall(r"\b\d+(?:\.\d+)*", entry), "0"):
            yield version, build
