"""Finding a provider's packages and their dependents in repodata."""

from collections.abc import Callable, Mapping, Sequence

from abipin.channel.repodata import Record, Repodata, all_entries_of, entries_of, records_of
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.platforms import NOARCH
from abipin.sources.channels import Locate, listed_package, located_by
from abipin.specs import name_of

Records = Mapping[str, Repodata]  # by subdir


def channel_packages(
    repodata: Records, locate: Locate, wanted: Callable[[Record], object]
) -> list[Package]:
    """The packages whose records are wanted."""
    return [
        located_by(locate, listed_package(record, subdir, filename))
        for subdir, records in repodata.items()
        for filename, record in records_of(records)
        if wanted(record)
    ]


def provider_packages(repodata: Records, locate: Locate, names: Sequence[str]) -> list[Package]:
    """The files of the provider's own packages."""
    return channel_packages(repodata, locate, lambda record: record["name"] in names)


def channel_dependents(repodata: Records, locate: Locate, names: Sequence[str]) -> list[Package]:
    """The files that depend on, or constrain, one of the provider's packages."""
    found = channel_packages(repodata, locate, lambda record: is_dependent(record, names))
    return sorted(found, key=lambda each: each.key)


def is_dependent(record: Record, names: Sequence[str]) -> bool:
    """Whether a record of another package names one of the provider's."""
    named = (name_of(entry) for entry in all_entries_of(record) if any(n in entry for n in names))
    return record["name"] not in names and any(name in names for name in named)


def undeclaring(
    repodata: Records, locate: Locate, names: Sequence[str], wanted: Callable[[str], object]
) -> list[Package]:
    """The wanted packages' files that name none of the provider's, nor one that stands for it."""
    # These stand for the provider, as zlib does for libzlib.
    parents = {
        record["name"]
        for records in repodata.values()
        for _, record in records_of(records)
        for entry in entries_of(record, ["depends"])
        if name_of(entry) in names and Pins("conda", (entry,)).only == record.get("version")
    }

    def is_stranger(record: Record) -> bool:
        required = map(name_of, entries_of(record, ["depends"]))
        is_other = record["name"] not in names and wanted(record["name"])
        return bool(is_other) and not is_dependent(record, names) and parents.isdisjoint(required)

    compiled = {subdir: records for subdir, records in repodata.items() if subdir != NOARCH}
    return channel_packages(compiled, locate, is_stranger)


def record_pins(record: Record, *names: str) -> Pins:
    """What a record requires of these packages."""
    return listed_package(record, NOARCH, "").pins().on(*names)
