"""What a destination still offers against abipin.toml: outdated run_exports, bad releases."""

import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import boundaries, promise
from abipin.errors import AbipinError
from abipin.manifest import Entry
from abipin.net.http import download
from abipin.net.urls import as_url
from abipin.packages.package import open_artifact
from abipin.publish.declarations import missing_breaks, with_breaks
from abipin.publish.destination import Destination, entries_of
from abipin.publish.upload import latest_builds
from abipin.specs import implies, name_of
from abipin.text import some_of
from abipin.versions import conda_cap, same_version, version_or_none


@dataclass(frozen=True)
class CondaRelease:
    """The conda packages of one release at a destination."""

    version: Version
    published: Sequence[Entry]  # every build, withdrawn or not
    offered: Sequence[Entry]  # those that solvers choose

    def exporting(
        self, destination: Destination, is_wrong: Callable[[Sequence[str]], bool]
    ) -> list[Entry]:
        """The offered packages with wrong run_exports.

        Where the manifest lacks them, one package of each name and build number is downloaded.
        """
        read: dict[tuple[str, int], Sequence[str]] = {}

        def exports(entry: Entry) -> Sequence[str]:
            if entry.run_exports is not None:
                return entry.run_exports
            if (build := (entry.name, entry.build_number)) not in read:
                read[build] = _packaged_exports(destination, entry)
            return read[build]

        return [entry for entry in self.offered if is_wrong(exports(entry))]


def conda_releases(destination: Destination, lines: Collection[str]) -> Iterator[CondaRelease]:
    """The releases of these lines that something can be built against, oldest first."""
    project, manifest = destination.project, destination.published()
    if is_feedstock(destination):
        manifest = manifest.with_entries(entries_of(destination.listing(destination.channel)))
    packages = [entry for entry in manifest.entries if entry.kind == "conda"]
    for version in sorted({*filter(None, (version_or_none(each.version) for each in packages))}):
        if project.line_name_or_none(version) in lines and not project.is_broken(version):
            own = [entry for entry in packages if same_version(entry.version, str(version))]
            offered = latest_builds(entry for entry in own if not manifest.withdrawal_of(entry))
            if is_feedstock(destination):  # which never rebuilds for a Python that it has dropped
                newest = max((entry.build_number for entry in offered), default=0)
                offered = [entry for entry in offered if entry.build_number == newest]
            yield CondaRelease(version, own, offered)


def crossing(destination: Destination, project: Project, release: CondaRelease) -> list[Entry]:
    """The release's packages whose run_exports reach past the next boundary of `project`."""
    cap, first = promise(project, release.version).cap, project.line(release.version).first
    is_older = first is not None and release.version < first
    if (
        cap is None
        or is_older
        or cap not in boundaries(project, project.line_name(release.version))
    ):
        return []

    def crosses(exports: Sequence[str]) -> bool:
        own = [spec for spec in exports if name_of(spec) in project.provider.names]
        return bool(own) and not any(implies([s], f"{name_of(s)} {conda_cap(cap)}") for s in own)

    return release.exporting(destination, crosses)


def is_feedstock(destination: Destination) -> bool:
    """Whether others build the destination's conda packages."""
    return destination.channel is not None and not destination.channel.takes_uploads


def unfinished(destination: Destination, version: Version | None) -> list[str]:
    """What is left to do in the line of `version`, or with None in all: each with its command."""
    offered = _still_offered(destination, version)
    return [*outdated(destination, version), *offered, *_waiting(destination)]


def reminders(destination: Destination, version: Version | None) -> list[str]:
    """As `unfinished`, for a run that has done its own work and should not fail over this."""
    try:
        return unfinished(destination, version)
    except AbipinError as error:
        check = f"Run `abipin status{destination.option}`."
        return [f"The earlier releases could not be checked: {error.cause}. {check}"]


def outdated(destination: Destination, version: Version | None) -> Iterator[str]:
    """The part of `unfinished` that is about run_exports."""
    project = destination.project
    project = with_breaks(project, missing_breaks(project, destination.manifest()))
    split = [name for name in _lines(project, version) if boundaries(project, name)]
    if not split:
        return
    for release in conda_releases(destination, split):
        if crossing(destination, project, release):
            promised = promise(project, release.version)
            fix = f"Run `abipin repair {promised.cap}{destination.option}`."
            if is_feedstock(destination):
                fix = f"Have its feedstock rebuild it, exporting {promised.conda}."
            elif promised != promise(destination.project, release.version):
                fix = f"Update {project.file.name}, which lacks that boundary. {fix}"
            yield (
                f"{release.version} still exports a pin across the boundary at {promised.cap}, "
                f"and packages built against {release.version} inherit that pin. {fix}"
            )


def _lines(project: Project, version: Version | None) -> list[str]:
    return [project.line_name(version)] if version else list(project.lines)


def _still_offered(destination: Destination, of_version: Version | None) -> Iterator[str]:
    """The releases that are broken or withdrawn, and that installers can still choose."""
    project, manifest = destination.project, destination.manifest()
    lines = _lines(project, of_version)
    if not manifest.withdrawals and not any(project.lines[name].broken for name in lines):
        return
    listed = [*destination.listing(destination.index), *destination.listing(destination.channel)]
    said: dict[Version, tuple[str, str, str]] = {}
    for file in (*listed, *destination.prereleases()):
        version, withdrawal = version_or_none(file.version), manifest.withdrawal_of(file)
        if file.yanked or version is None or project.line_name_or_none(version) not in lines:
            continue
        if withdrawal:
            build = f" --build {withdrawal.build}" if withdrawal.build else ""
            said.setdefault(version, ("withdrawn", build, withdrawal.reason))
        elif project.is_broken(version):
            said[version] = ("listed as broken", "", project.line(version).broken[version])
    for version, (state, build, reason) in sorted(said.items()):
        command = f"abipin withdraw {version}{build} --reason {shlex.quote(reason)}"
        yield (
            f"{version} is {state}, and is still on offer. "
            f"Run `{command}{destination.option}`, and take any steps that it prints."
        )


def _waiting(destination: Destination) -> Iterator[str]:
    """The dependents that are not listed until this project has patched them."""
    names = set(destination.project.provider.names)
    if files := [f for f, waits in destination.manifest().waiting.items() if names & set(waits)]:
        command = f"abipin publish --patches-only{destination.option}"
        yield f"{some_of(files)}: not listed until this project has patched it. Run `{command}`."


def _packaged_exports(destination: Destination, entry: Entry) -> Sequence[str]:
    channel = destination.channel_for(entry.version)
    assert channel is not None
    url = as_url(str(channel.locate(entry.platform, entry.filename)))
    return open_artifact(download(url, entry.filename, entry.sha256)).run_exports()
