"""New dependents that have to wait for the patch of another project on the same destination."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from abipin.channel.repodata import Record
from abipin.findings import Finding
from abipin.manifest import Manifest, ProjectRecord
from abipin.manifest.served import pins_of
from abipin.specs import admits, name_of, why_invalid
from abipin.versions import reaches, version_or_none

WAITING = "waits-for-patch"

Waiting = dict[str, tuple[str, ...]]  # by "subdir/filename", the providers that it waits for


def still_waiting(
    manifest: Manifest, names: Sequence[str], records: Mapping[str, Record], new: Collection[str]
) -> Waiting:
    """What stays out of the repodata once the project with the packages `names` has patched.

    Only its own project can judge a provider. So a `new` file waits if its pin admits releases
    on both sides of a break that the manifest knows of that provider.
    """
    waiting = {
        file: tuple(name for name in providers if name not in names)
        for file, providers in manifest.waiting.items()
    }
    others = [each for each in manifest.projects if not set(each.packages) & set(names)]
    providers = {*names, *(name for each in others for name in each.packages)}
    for file in new:
        if file not in waiting and records[file]["name"] not in providers:
            crossed = (each for each in others if _crosses(records[file], each, manifest, records))
            waiting[file] = tuple(each.packages[0] for each in crossed)
    return {file: providers for file, providers in sorted(waiting.items()) if providers}


def warnings_for(waiting: Waiting) -> Iterator[Finding]:
    """A warning for each file that waits."""
    for file, providers in waiting.items():
        cause = f"is not listed yet, since its pin crosses a break of {' and '.join(providers)}."
        fix = "Run `abipin publish --patches-only` in that project, or pass --allow unpatched."
        yield Finding(WAITING, "warning", file, cause=cause, fix=fix)


def _crosses(
    record: Record, project: ProjectRecord, manifest: Manifest, records: Mapping[str, Record]
) -> bool:
    pins = [spec for _, spec in pins_of(record) if name_of(spec) in project.packages]
    if not pins:
        return False
    releases = {each["version"] for each in records.values() if each["name"] in project.packages}
    admitted = [
        version
        for version in filter(None, map(version_or_none, releases))
        if all(why_invalid(pin) or admits(pin, version) for pin in pins)
    ]
    breaks = filter(None, map(version_or_none, _known_breaks(project, manifest)))
    return any(len({reaches(version, at) for version in admitted}) > 1 for at in breaks)


def _known_breaks(project: ProjectRecord, manifest: Manifest) -> set[str]:
    """The releases that were declared a break, broke a dependent, or had a break accepted."""
    breaks = {each.version for each in project.breaks}
    for patch in manifest.patches:
        if patch.provider in project.packages:
            breaks.update(each.split()[0] for each in patch.breaks)  # a build may follow
    for entry in manifest.part_of(project.packages).entries:
        if any(each.severity == "break" for check in entry.checks for each in check.findings):
            breaks.add(entry.version)
    return breaks
