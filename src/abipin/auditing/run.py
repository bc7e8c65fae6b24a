"""Running an audit, on a conda channel or on wheels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.channels import channel_url, channel_urls, fetch_repodata, package_url
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import Selection, parse_ref, resolve
from abipin.artifacts.releases import binaries_ref, releases
from abipin.auditing.dependents import channel_dependents, wheel_dependent
from abipin.auditing.model import Audit, Dependent, Locate
from abipin.auditing.releases import Releases
from abipin.auditing.survey import survey
from abipin.channel.repodata import SECTIONS, Repodata, base_url_of, read_repodata, records_of
from abipin.channel.sources import channel_files, checked_subdir
from abipin.compat.snapshots import local_release
from abipin.compat.workers import start_workers
from abipin.config.model import Project
from abipin.contracts.snapshot import is_snapshot_file
from abipin.errors import AbipinError, NotFoundError
from abipin.platforms import NOARCH
from abipin.progress import Progress, silent


@dataclass(frozen=True)
class AuditTarget:
    project: Project
    dependents: Sequence[Dependent]
    locate: Locate
    repodata: Mapping[str, Repodata] = field(default_factory=dict)
    own_files: Sequence[ListedFile] = ()  # the provider's wheels among the others


def find_target(
    selection: Selection,
    provider: str | None,
    channel: str | None,
    wheels: Sequence[str] = (),
    *,
    unpatched: bool = False,
) -> AuditTarget:
    """The dependents of `provider`, by default the project's, in a channel or among wheels."""
    project = selection.project.for_provider(provider) if provider else selection.project
    if channel is None:
        return wheels_target(project, wheel_paths(wheels, selection))
    subdirs = [selection.platform] if selection.platform else []
    return channel_target(project, channel, subdirs, unpatched=unpatched)


def channel_locator(channel: str, repodata: Mapping[str, Repodata]) -> Locate:
    url, bases = channel_url(channel), {name: base_url_of(each) for name, each in repodata.items()}
    return lambda subdir, filename: package_url(url, subdir, filename, bases.get(subdir, ""))


def channel_target(
    project: Project, channel: str, subdirs: Sequence[str], *, unpatched: bool
) -> AuditTarget:
    """The dependents in a conda channel, or in a folder of wheels."""
    folder = Path(channel)
    if wheels := sorted(folder.glob("*.whl")):
        target = wheels_target(project, wheels, only_dependents=True)
        if not (target.dependents or target.own_files or project.lines):
            raise _unknown_provider(channel, project.provider.name)
        return target
    files = channel_files(channel, subdirs, unpatched=unpatched)
    if noarch := fetch_repodata(channel, NOARCH, unpatched):
        files[NOARCH] = noarch
    repodata = {subdir: read_repodata(path) for subdir, path in files.items()}
    dependents = channel_dependents(repodata, project.provider.names)
    if not (dependents or project.lines):  # conda tells a_b from a-b, which users seldom do
        respelt = project.for_provider(canonicalize_name(project.provider.name))
        if dependents := channel_dependents(repodata, respelt.provider.names):
            project = respelt
    name = project.provider.name
    names = (record["name"] for records in repodata.values() for _, record in records_of(records))
    if not (dependents or project.lines or name in names):
        raise _unknown_provider(channel, name)
    return AuditTarget(project, dependents, channel_locator(channel, repodata), repodata)


def _unknown_provider(channel: str, name: str) -> NotFoundError:
    return NotFoundError(f"{channel}: nothing in it is, or depends on, {name}", "check the name")


def project_channels(
    project: Project, subdirs: Sequence[str] = ()
) -> tuple[dict[str, Repodata], Locate]:
    """The unpatched repodata of the provider's channels taken as one, and where its files are.

    The subdirs are by default the lines' platforms and noarch, empty where no channel has one.
    Of two files with one name, the earlier channel's counts.
    """
    if not (channels := project.provider.channels):
        raise AbipinError(f"{project.file}: provider.channels is empty", "give --channel")
    platforms = (each for line in project.lines.values() for each in line.platforms)
    wanted = sorted({*map(checked_subdir, subdirs)} or {*platforms, NOARCH})
    repodata: dict[str, Repodata] = {name: {key: {} for key in SECTIONS} for name in wanted}
    homes: dict[str, dict[str, Locate]] = {}
    for channel in reversed(channel_urls(channels)):
        files = {name: path for name in wanted if (path := fetch_repodata(channel, name))}
        if not (files or subdirs):
            raise NotFoundError(f"{channel}: not a conda channel (no repodata)", "check the name")
        for name, path in files.items():
            records, home = read_repodata(path), homes.setdefault(name, {})
            for key in SECTIONS:
                repodata[name][key] |= records.get(key, {})
                home |= dict.fromkeys(
                    records.get(key, ()), channel_locator(channel, {name: records})
                )
    if missing := [name for name in subdirs if name not in homes]:
        raise NotFoundError(
            f"{', '.join(channels)}: no repodata for {missing[0]}", "check --subdir"
        )
    return repodata, lambda subdir, filename: homes[subdir][filename](subdir, filename)


def wheels_target(
    project: Project, paths: Sequence[Path], *, only_dependents: bool = False
) -> AuditTarget:
    if not project.lines:
        project = project.for_provider(canonicalize_name(project.provider.name))
    names = project.provider.names
    found: dict[Dependent, Path] = {}
    own = []
    for path in paths:
        try:
            wheel = open_artifact(path)
            dependent = wheel_dependent(wheel, names)
        except AbipinError:  # reading it fails again, and is reported then
            found[Dependent("wheel", NOARCH, path.name, path.name.partition("-")[0], "")] = path
            continue
        if wheel.name in names:
            own.append(local_release(path))
        elif dependent.depends or not only_dependents:
            found[dependent] = path
    places = {dependent.filename: path for dependent, path in found.items()}
    return AuditTarget(
        project, list(found), lambda subdir, filename: places[filename], own_files=own
    )


def wheel_paths(refs: Sequence[str], selection: Selection) -> list[Path]:
    artifacts = [resolve(ref, selection) for ref in refs]
    for artifact in artifacts:
        if artifact.kind != "wheel":
            raise AbipinError(f"{artifact.path}: not a wheel", "name its channel with --channel")
    return [artifact.path for artifact in artifacts]


def audit_target(
    target: AuditTarget,
    *,
    against: Sequence[str] = (),
    packages: Sequence[str] = (),
    python: str | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Audit:
    """Audit a target. `against` replaces the usual releases; `packages` are globs on dependents."""
    project = target.project
    dependents = [
        each
        for each in target.dependents
        if (not packages or any(fnmatchcase(each.name, pattern) for pattern in packages))
        and (python is None or each.python in (None, python))
    ]
    if target.dependents and not dependents:
        raise NotFoundError("no dependent is left to audit", "check --package and --python")
    given = [file for ref in against for file in _files_of(ref, project)] or target.own_files
    known = Releases(project, target.repodata, target.locate, given, only_given=bool(against))
    with start_workers(progress, scheduler) as workers:
        return survey(dependents, target.locate, known, workers)


def _files_of(text: str, project: Project) -> Iterator[ListedFile]:
    ref, selection = parse_ref(text), Selection(project=project)
    if isinstance(ref, Path) and not is_snapshot_file(ref):
        ref = binaries_ref(ref, selection)
    if isinstance(ref, Path):
        files = [local_release(ref)]
    else:
        files = [file for release in releases(ref, selection) for file in release.files]
    names = set(map(canonicalize_name, project.provider.names))
    if not any(canonicalize_name(file.name) in names for file in files):
        raise NotFoundError(
            f"{text}: no release of {project.provider.name}", "check --against and --provider"
        )
    yield from files
