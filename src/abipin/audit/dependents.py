"""Finding a provider's dependents, and which of its releases their pins admit."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from abipin.abi.pins import declared_pins
from abipin.artifacts.artifact import Artifact
from abipin.artifacts.platforms import conda_python, host_python
from abipin.audit.values import Dependent
from abipin.errors import AbipinError
from abipin.patches.repodata import Record, Repodata, records_of
from abipin.patches.specs import name_of

_KEYS = ("depends", "constrains")


def channel_dependents(repodata: Mapping[str, Repodata], names: Sequence[str]) -> list[Dependent]:
    """The files that depend on, or constrain, one of the provider's packages."""
    found = (
        as_dependent(subdir, filename, record, names)
        for subdir, records in repodata.items()
        for filename, record in records_of(records)
        if record["name"] not in names
        and any(name in entry for entry in _entries(record, *_KEYS) for name in names)
    )
    pinning = (each for each in found if each.depends or each.constrains)
    return sorted(pinning, key=lambda each: each.key)


def as_dependent(subdir: str, filename: str, record: Record, names: Sequence[str]) -> Dependent:
    depends, constrains = (
        tuple(entry for entry in _entries(record, key) if name_of(entry) in names) for key in _KEYS
    )
    timestamp, sha256 = record.get("timestamp"), record.get("sha256")
    return Dependent(
        kind="conda",
        subdir=subdir,
        filename=filename,
        name=record["name"],
        version=str(record.get("version", "")),
        python=conda_python(_entries(record, "depends"), str(record.get("build", "")))[0],
        depends=depends,
        constrains=constrains,
        sha256=sha256 if isinstance(sha256, str) else None,
        timestamp=int(timestamp) if isinstance(timestamp, int | float) else 0,
        other_requirements=tuple(
            name for name in map(name_of, _entries(record, "depends")) if name not in names
        ),
    )


def wheel_dependent(wheel: Artifact, names: Sequence[str]) -> Dependent:
    """Requirements under an extra are left out: they hold only for those who ask for it."""
    pins = declared_pins(wheel, wheel.python or host_python())
    return Dependent(
        kind="wheel",
        subdir=wheel.platform,
        filename=wheel.path.name,
        name=wheel.name,
        version=wheel.version,
        python=wheel.python,
        depends=tuple(
            f"{pin.name}{Requirement(pin.text).specifier}" for pin in pins if pin.name in names
        ),
        sha256=wheel.sha256,
        other_requirements=tuple(pin.name for pin in pins if pin.name not in names),
    )


def pin_admits(dependent: Dependent, package: str, version: Version) -> bool:
    """Whether all of the dependent's entries for `package` admit this version of it."""
    entries = (*dependent.depends, *dependent.constrains)
    admits = entry_admits if dependent.kind == "conda" else _requirement_admits
    return all(admits(entry, version) for entry in entries if name_of(entry) == package)


@functools.lru_cache(maxsize=1 << 16)
def entry_admits(entry: str, version: Version) -> bool:
    """Whether a conda match spec admits a version, in whatever build."""
    import rattler
    from rattler.exceptions import InvalidMatchSpecError

    try:
        versions = rattler.MatchSpec(entry).version
    except InvalidMatchSpecError:
        raise AbipinError(f"'{entry}' is not a conda match spec; correct it") from None
    return not versions or rattler.VersionSpec(versions).matches(rattler.Version(str(version)))


def _entries(record: Record, *keys: str) -> Iterator[str]:
    for key in keys:
        if isinstance(entries := record.get(key), list):
            yield from (entry for entry in entries if isinstance(entry, str))


def _requirement_admits(requirement: str, version: Version) -> bool:
    return Requirement(requirement).specifier.contains(version, prereleases=True)
