"""Finding a provider's dependents, and which of its releases their pins admit."""

from collections.abc import Mapping, Sequence

from packaging.requirements import Requirement
from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.auditing.model import Dependent
from abipin.channel.repodata import Record, Repodata, entries_of, records_of
from abipin.compat.declared import DeclaredPin, declared_pins
from abipin.platforms import conda_python, host_python
from abipin.specs import name_of

_KEYS = ("depends", "constrains")


def channel_dependents(repodata: Mapping[str, Repodata], names: Sequence[str]) -> list[Dependent]:
    """The files that depend on, or constrain, one of the provider's packages."""
    found = (
        as_dependent(subdir, filename, record, names)
        for subdir, records in repodata.items()
        for filename, record in records_of(records)
        if record["name"] not in names
        and any(name in entry for entry in entries_of(record) for name in names)
    )
    pinning = (each for each in found if each.depends or each.constrains)
    return sorted(pinning, key=lambda each: each.key)


def as_dependent(subdir: str, filename: str, record: Record, names: Sequence[str]) -> Dependent:
    depends, constrains = (
        tuple(entry for entry in entries_of(record, [key]) if name_of(entry) in names)
        for key in _KEYS
    )
    timestamp, sha256 = record.get("timestamp"), record.get("sha256")
    python, or_later = conda_python(entries_of(record, ["depends"]), str(record.get("build", "")))
    return Dependent(
        kind="conda",
        subdir=subdir,
        filename=filename,
        name=record["name"],
        version=str(record.get("version", "")),
        python=python,
        or_later=or_later,
        depends=depends,
        constrains=constrains,
        sha256=sha256 if isinstance(sha256, str) else None,
        timestamp=int(timestamp) if isinstance(timestamp, int | float) else 0,
        other_requirements=tuple(
            name for name in map(name_of, entries_of(record, ["depends"])) if name not in names
        ),
    )


def wheel_dependent(wheel: Artifact, names: Sequence[str]) -> Dependent:
    """A wheel as a dependent, without the requirements that only its extras have."""
    pins = declared_pins(wheel, wheel.python or host_python())
    return Dependent(
        kind="wheel",
        subdir=wheel.platform,
        filename=wheel.path.name,
        name=wheel.name,
        version=wheel.version,
        python=wheel.python,
        or_later=wheel.or_later,
        depends=tuple(
            f"{pin.name}{Requirement(pin.text).specifier}" for pin in pins if pin.name in names
        ),
        sha256=wheel.sha256,
        other_requirements=tuple(pin.name for pin in pins if pin.name not in names),
    )


def pin_admits(dependent: Dependent, package: str, version: Version) -> bool:
    """Whether all of the dependent's entries for `package` admit this version of it."""
    entries = (*dependent.depends, *dependent.constrains)
    pins = (DeclaredPin(dependent.kind, entry) for entry in entries if name_of(entry) == package)
    return all(pin.admits(version) for pin in pins)
