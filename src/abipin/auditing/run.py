"""Running an audit, on a conda channel or on wheels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from packaging.utils import canonicalize_name

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.channels import channel_url, channel_urls, fetch_repodata, package_url
from abipin.artifacts.http import local_path
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import Selection, parse_ref, resolve
from abipin.artifacts.releases import binaries_ref, releases
from abipin.auditing.dependents import (
    as_dependent,
    channel_dependents,
    pin_admits,
    undeclaring,
    wheel_dependent,
)
from abipin.auditing.evidence import known_reading
from abipin.auditing.judge import DEPENDENCY_MISSING
from abipin.auditing.model import Audit, Dependent, Locate
from abipin.auditing.releases import Releases
from abipin.auditing.survey import survey
from abipin.channel.repodata import (
    SECTIONS,
    Repodata,
    base_url_of,
    read_repodata,
    records_of,
    section_of,
)
from abipin.channel.sources import channel_files, checked_subdir
from abipin.compat.snapshots import local_release
from abipin.compat.workers import start_workers
from abipin.config.model import Project
from abipin.contracts import chosen
from abipin.contracts.snapshot import is_snapshot_file
from abipin.errors import AbipinError, NotFoundError
from abipin.platforms import NOARCH
from abipin.progress import Progress, silent
from abipin.text import counted, megabytes


@dataclass(frozen=True)
class AuditTarget:
    project: Project
    dependents: Sequence[Dependent]
    locate: Locate
    repodata: Mapping[str, Repodata] = field(default_factory=dict)
    own_files: Sequence[ListedFile] = ()  # the provider's wheels among the others
    # Whether all of it is at hand, so that packages which name no provider can be read too.
    is_local: bool = False
    others: Sequence[Dependent] = ()  # the wheels of a folder that do not require the provider
    notes: Sequence[str] = ()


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


def is_folder(channel: str) -> bool:
    return local_path(channel_url(channel)) is not None


def channel_target(
    project: Project, channel: str, subdirs: Sequence[str], *, unpatched: bool
) -> AuditTarget:
    """The dependents in a conda channel, or in a folder of wheels."""
    folder = Path(channel)
    if wheels := sorted(folder.glob("*.whl")):
        target = wheels_target(project, wheels)
        # A file that cannot be read has no version, and may be a dependent.
        others = [each for each in target.dependents if each.version and not each.is_declared]
        declared = [each for each in target.dependents if each not in others]
        target = replace(target, dependents=declared, others=others)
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
    notes, subdirs = [], sorted({each.subdir for each in dependents}) if unpatched else []
    patched = [each for each in subdirs if not files[each].name.startswith("repodata_from_")]
    for subdir in (each for each in subdirs if each not in patched):
        if served := fetch_repodata(channel, subdir, unpatched=False):
            notes += _take_loosened(repodata[subdir], read_repodata(served), project.provider.names)
    if notes:
        dependents = channel_dependents(repodata, project.provider.names)
    if patched:
        lacking = f"{channel} has no unpatched repodata for {', '.join(patched)}"
        notes.append(f"{lacking}, so the served pins are used")
    locate, is_local = channel_locator(channel, repodata), is_folder(channel)
    return AuditTarget(project, dependents, locate, repodata, is_local=is_local, notes=notes)


def _take_loosened(unpatched: Repodata, served: Repodata, names: Sequence[str]) -> list[str]:
    """Put in the served records whose pins a patch has loosened, as those need a cap too."""
    releases = {
        (r["name"], str(r.get("version"))) for _, r in records_of(served) if r["name"] in names
    }
    count = 0
    for after in channel_dependents({"": served}, names):
        section = section_of(after.filename)
        if (record := unpatched.get(section, {}).get(after.filename)) is None:
            continue
        before = as_dependent("", after.filename, record, names)
        if (
            before.is_declared
            and before.pin != after.pin
            and any(pin_admits(after, *each) and not pin_admits(before, *each) for each in releases)
        ):
            unpatched[section][after.filename] = served[section][after.filename]
            count += 1
    note = f"the channel's patch loosens {counted(count, 'pin')}; run the rules for those after it"
    return [note] if count else []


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


def wheels_target(project: Project, paths: Sequence[Path]) -> AuditTarget:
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
        else:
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
    announce: Callable[[str], None] = silent,
) -> Audit:
    """Audit a target. `against` replaces the usual releases; `packages` are globs on dependents.

    `announce` is told how much will be downloaded, before any of it is.
    """
    project = target.project

    def is_named(name: str) -> bool:
        return not packages or any(fnmatchcase(name, pattern) for pattern in packages)

    def selected(found: Iterable[Dependent]) -> list[Dependent]:
        return [
            e for e in found if is_named(e.name) and (python is None or e.python in (None, python))
        ]

    dependents, others = selected(target.dependents), selected(target.others)
    if target.repodata and (packages or target.is_local):
        others = selected(undeclaring(target.repodata, project.provider.names, is_named))
    if target.dependents and not (dependents or others):
        raise NotFoundError("no dependent is left to audit", "check --package and --python")
    given = [file for ref in against for file in _files_of(ref, project)] or target.own_files
    known = Releases(project, target.repodata, target.locate, given, only_given=bool(against))
    if not any(not each.is_exact for each in chosen(project.contracts)):
        others = []
    if (
        target.repodata
        and not target.is_local
        and (size := _download_size(dependents, others, known))
    ):
        announce(size)
    others = others if others and _may_be_linked(known, others[0]) else []
    with start_workers(progress, scheduler) as workers:
        audit = survey([*dependents, *others], target.locate, known, workers)
    strangers = set(others)
    kept = (
        each
        for each in audit.judgements
        if each.dependent not in strangers
        or any(f.rule == DEPENDENCY_MISSING for f in each.findings)
    )
    return replace(audit, judgements=tuple(kept))


def _may_be_linked(releases: Releases, sample: Dependent) -> bool:
    """Whether the provider has libraries, which a package could link to without requiring it."""
    static = [each for each in chosen(releases.project.contracts) if not each.is_exact]
    try:
        outline = releases.candidate(releases.versions[-1], sample).outline(
            [c.name for c in static]
        )
    except AbipinError:  # then no dependency on it could be proved
        return False
    return any((offer := c.load(outline)) is not None and not c.is_empty(offer) for c in static)


def _download_size(
    dependents: Sequence[Dependent], others: Sequence[Dependent], releases: Releases
) -> str | None:
    unread = [e for e in (*dependents, *others) if known_reading(releases.project, e) is None]
    if not unread:
        return None
    count, size = releases.download_size(unread)
    own = f"{counted(len(unread), 'dependent')} ({megabytes(sum(e.size for e in unread))})"
    if undeclared := len(set(others).intersection(unread)):
        own += f", {undeclared} of them only to look for an undeclared link,"
    theirs = f"{counted(count, 'file')} of {releases.project.provider.name} ({megabytes(size)})"
    return f"this downloads {own} and up to {theirs} from the channel; --package chooses fewer"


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
