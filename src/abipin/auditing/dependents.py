"""Finding a provider's dependents, and which of its releases their pins admit."""

from collections.abc import Callable, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.auditing.model import Dependent
from abipin.channel.repodata import Record, Repodata, entries_of, records_of
from abipin.compat.declared import DeclaredPin, declared_pins
from abipin.platforms import NOARCH, conda_python, host_python
from abipin.specs import name_of

_KEYS = ("depends", "constrains")


def channel_dependents(repodata: Mapping[str, Repodata], names: Sequence[str]) -> list[Dependent]:
    """The files that depend on, or constrain, one of the provider's packages."""
    found = (
        as_dependent(subdir, filename, record, names)
        for subdir, records in repodata.items()
        for filename, record in records_of(records)
        if record["name"] not in names
        and any(
            name in entry for entry in (*entries_of(record), *_extras(record)) for name in names
        )
    )
    pinning = (each for each in found if each.is_declared)
    return sorted(pinning, key=lambda each: each.key)


def undeclaring(
    repodata: Mapping[str, Repodata], names: Sequence[str], wanted: Callable[[str], object]
) -> list[Dependent]:
    """The files of the wanted packages that name none of the provider's, nor a part of it."""
    records = [(subdir, *each) for subdir in repodata for each in records_of(repodata[subdir])]
    # These stand for the provider, as zlib does for libzlib.
    parents = {
        record["name"]
        for _, _, record in records
        for entry in entries_of(record, ["depends"])
        if name_of(entry) in names and DeclaredPin("conda", entry).only == record.get("version")
    }
    found = (
        as_dependent(subdir, filename, record, names)
        for subdir, filename, record in records
        if subdir != NOARCH and record["name"] not in names and wanted(record["name"])
    )
    return [
        each
        for each in found
        if not each.is_declared and parents.isdisjoint(each.other_requirements)
    ]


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
        build=str(record.get("build", "")),
        build_number=number if isinstance(number := record.get("build_number"), int) else 0,
        size=size if isinstance(size := record.get("size"), int) else 0,
        other_requirements=tuple(
            name for name in map(name_of, entries_of(record, ["depends"])) if name not in names
        ),
        extras=tuple(entry for entry in _extras(record) if name_of(entry) in names),
    )


def _extras(record: Record) -> list[str]:
    """The dependencies that are installed only on request (CEP 44)."""
    groups = record.get("extra_depends")
    return entries_of(groups, list(groups)) if isinstance(groups, dict) else []


def wheel_dependent(wheel: Artifact, names: Sequence[str]) -> Dependent:
    """A wheel as a dependent."""
    pins = declared_pins(wheel, wheel.python or host_python())
    optional = (each for each in wheel.requirements() if "extra" in str(each.marker))
    extras = (f"{canonicalize_name(each.name)}{each.specifier}" for each in optional)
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
        extras=tuple(dict.fromkeys(entry for entry in extras if name_of(entry) in names)),
    )


def pin_admits(dependent: Dependent, package: str, version: Version | str) -> bool:
    """Whether the dependent's entries for `package` admit this version, with one extra at least."""

    def answers(*entries: str) -> list[bool]:
        own = (entry for entry in entries if name_of(entry) == package)
        return [DeclaredPin(dependent.kind, entry).admits(version) for entry in own]

    by_extra = [] if dependent.depends else answers(*dependent.extras)
    return all(answers(*dependent.depends, *dependent.constrains)) and any(by_extra or [True])
