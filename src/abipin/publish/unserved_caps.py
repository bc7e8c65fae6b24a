"""Whether a channel that others patch already serves the caps that a release needs."""

from collections.abc import Iterable, Mapping

from packaging.version import Version

from abipin.channel.repodata import (
    Instructions,
    Record,
    Repodata,
    entries_of,
    records_of,
    section_of,
)
from abipin.config.model import Project
from abipin.platforms import file_key
from abipin.specs import admits, name_of, why_invalid
from abipin.versions import reaches


def brings_a_break(project: Project, version: Version, released: Iterable[Version]) -> bool:
    """Whether `version` would be the first release in the channel to pass a declared break."""
    line_name = project.line_name(version)
    out_already = [each for each in released if each <= version and not each.is_prerelease]
    return any(
        project.line_name(declared.version) == line_name
        and reaches(version, declared.version)
        and not any(reaches(each, declared.version) for each in out_already)
        for declared in project.breaks
    )


def uncapped(
    project: Project,
    versions: Iterable[Version],
    instructions: Mapping[str, Instructions],
    served: Mapping[str, Repodata],
) -> tuple[str, ...]:
    """The files that the patch keeps from one of `versions`, and the served repodata does not."""
    releases = [(name, version) for version in versions for name in project.packages(version)]
    found = []
    for subdir, patch in sorted(instructions.items()):
        for filename, wanted in records_of(patch):
            live = served.get(subdir, {}).get(section_of(filename), {}).get(filename)
            if live is not None and any(
                _excludes(wanted, *release) and not _excludes(live, *release)
                for release in releases
            ):
                found.append(file_key(subdir, filename))
    return tuple(found)


def _excludes(record: Record, name: str, version: Version) -> bool:
    return any(
        name_of(entry) == name and (why_invalid(entry) or not admits(entry, version))
        for entry in entries_of(record)
    )
