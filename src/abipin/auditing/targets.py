"""What an audit looks at: the dependents in a conda channel, or packages that are named."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name

from abipin.auditing import conda_files
from abipin.auditing.dependents import (
    channel_dependents,
    is_dependent,
    provider_packages,
    record_pins,
    undeclaring,
)
from abipin.channel.records import package_files
from abipin.channel.repodata import (
    SECTIONS,
    Repodata,
    base_url_of,
    read_repodata,
    records_of,
    section_of,
)
from abipin.channel.sources import channel_files, checked_subdir
from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError
from abipin.net.urls import local_path
from abipin.packages.package import Package, open_artifact
from abipin.platforms import NOARCH, host_platform
from abipin.sources.channels import Locate, channel_url, channel_urls, fetch_repodata, package_url
from abipin.sources.refs import PackageRef, Ref, Selection, parse_ref, resolve
from abipin.text import counted


@dataclass(frozen=True)
class AuditTarget:
    """A provider's dependents, and the provider's own files that lie among them."""

    project: Project
    dependents: Sequence[Package]
    own_files: Sequence[Package]
    # Gives those of the packages with a wanted name that do not require the provider.
    others: Callable[[Callable[[str], bool]], Sequence[Package]] = lambda wanted: ()
    repodata: Mapping[str, Repodata] = field(default_factory=dict)  # empty for wheels
    is_local: bool = True  # whether all of it is at hand
    notes: Sequence[str] = ()
    is_whole: bool = True  # whether `repodata` has every namesake of the dependents
    channels: tuple[str, ...] = ()  # where conda refs are looked up, if the user said so
    more_releases: Callable[[], Sequence[Package]] = tuple  # lists those that are not at hand


def find_target(
    selection: Selection,
    provider: str | None,
    channel: str | None,
    refs: Sequence[str] = (),
    *,
    unpatched: bool = False,
) -> AuditTarget:
    """The dependents of `provider`, by default the project's: those of `refs`, or of a channel.

    With `refs`, the channel is where they and the provider's releases are looked up.
    """
    project = selection.project.for_provider(provider) if provider else selection.project
    if channel is None or refs:
        selection = replace(selection, channels=(channel,) if channel else ())
        return _named_target(project, list(map(parse_ref, refs)), selection)
    if _is_bare_folder(Path(channel)):
        return _conda_target(project, [Path(channel)], selection)
    subdirs = [selection.platform] if selection.platform else []
    return channel_target(project, channel, subdirs, unpatched=unpatched)


def _is_bare_folder(path: Path) -> bool:
    """Whether it has conda packages, and is neither an indexed channel nor a folder of wheels."""
    is_other = any(path.glob("*/repodata*.json*")) or any(path.glob("*.whl"))
    return not is_other and bool(package_files(path))


def _named_target(project: Project, refs: Sequence[Ref], selection: Selection) -> AuditTarget:
    kinds = set(map(_is_conda, refs))
    if kinds == {True}:
        return _conda_target(project, refs, selection)
    if True in kinds:
        raise AbipinError("wheels and conda packages are named together", "run it once for each")
    if selection.channels:
        raise AbipinError("--channel does not go with wheels", "give either --channel or wheels")
    paths: list[Path] = []
    for ref in refs:
        if isinstance(ref, Path) and ref.is_dir():
            paths += sorted(ref.glob("*.whl"))
        else:
            paths.append(resolve(ref, selection).path)
    return wheels_target(project, paths)


def _is_conda(ref: Ref) -> bool:
    if isinstance(ref, PackageRef):
        return ref.source == "conda"
    if not ref.is_dir():
        return open_artifact(ref).kind == "conda"
    if not (conda_files.files_in(ref) or any(ref.glob("*.whl"))):
        raise NotFoundError(f"{ref}: holds no package", "check the path")
    return not any(ref.glob("*.whl"))


def _conda_target(project: Project, refs: Sequence[Ref], selection: Selection) -> AuditTarget:
    """Conda packages by ref, file or folder, with their own requirements."""
    names, paths = project.provider.names, [each for each in refs if isinstance(each, Path)]
    files = [each for each in paths if not each.is_dir()]
    named = list(map(conda_files.package_at, files))
    for ref in refs:
        if isinstance(ref, PackageRef):
            named += conda_files.packages_of(ref, selection)
    inside = (path for each in paths if each.is_dir() for path in conda_files.files_in(each))
    found = {each.key: each for each in (*map(conda_files.package_at, inside), *named)}
    own = [each for each in found.values() if each.version and each.name in names]
    own += [each for each in conda_files.packages_near(files, names) if each.key not in found]
    rest = [
        e for e in found.values() if e not in own and e.fits(selection.platform or e.platform, None)
    ]
    # A file that cannot be read has no version, and may be a dependent.
    dependents = [e for e in rest if e in named or not e.version or e.pins().on(*names).text]
    if not (dependents or own or project.is_configured):
        raise _unknown_provider(str(refs[0]), project.provider.name)
    others = [each for each in rest if each not in dependents and each.platform != NOARCH]
    channels, notes = selection.channels or project.provider.channels, []
    if own and not selection.channels and len(paths) == len(refs):
        only = f"only the {counted(len(own), 'file')} of {project.provider.name} at hand"
        channels, notes = (), [f"{only} and no channel's are judged; --channel adds one"]
    return AuditTarget(
        project,
        dependents,
        own,
        others=lambda wanted: others,
        repodata=conda_files.own_repodata(rest),
        notes=notes,
        is_whole=False,
        channels=selection.channels,
        more_releases=partial(conda_files.served_beside, rest, channels, names),
    )


def channel_locator(channel: str, repodata: Mapping[str, Repodata]) -> Locate:
    """The way from a channel's records to the URLs of their files."""
    url, bases = channel_url(channel), {name: base_url_of(each) for name, each in repodata.items()}
    return lambda subdir, filename: package_url(url, subdir, filename, bases.get(subdir, ""))


def repodata_target(
    project: Project, channel: str, repodata: Mapping[str, Repodata]
) -> AuditTarget:
    """The dependents that a channel's repodata lists."""
    locate, names = channel_locator(channel, repodata), project.provider.names
    return AuditTarget(
        project,
        channel_dependents(repodata, locate, names),
        provider_packages(repodata, locate, names),
        partial(undeclaring, repodata, locate, names),
        repodata,
        is_local=local_path(channel_url(channel)) is not None,
    )


def channel_target(
    project: Project, channel: str, subdirs: Sequence[str], *, unpatched: bool
) -> AuditTarget:
    """The dependents in a conda channel, or in a folder of wheels."""
    if wheels := sorted(Path(channel).glob("*.whl")):
        return _folder_target(project, channel, wheels)
    files = channel_files(channel, subdirs, unpatched=unpatched)
    if noarch := fetch_repodata(channel, NOARCH, unpatched):
        files[NOARCH] = noarch
    repodata = {subdir: read_repodata(path) for subdir, path in files.items()}
    target = repodata_target(project, channel, repodata)
    if not (
        target.dependents or project.is_configured
    ):  # conda tells a_b from a-b; users seldom do
        respelt = project.for_provider(canonicalize_name(project.provider.name))
        other = repodata_target(respelt, channel, repodata)
        target = other if other.dependents else target
    if not (target.dependents or target.own_files or project.is_configured):
        raise _unknown_provider(channel, project.provider.name)
    if files.keys() == {NOARCH} and (path := fetch_repodata(channel, host_platform(), unpatched)):
        # A noarch dependent is installed beside some platform's build of the provider.
        here = {host_platform(): read_repodata(path)}
        own = provider_packages(here, channel_locator(channel, here), target.project.provider.names)
        target = replace(target, own_files=[*target.own_files, *own])
    return _from_own_pins(target, channel, files) if unpatched else target


def _from_own_pins(target: AuditTarget, channel: str, files: Mapping[str, Path]) -> AuditTarget:
    """The target of unpatched repodata, with the served pins where those have to be used."""
    subdirs, notes = sorted({each.platform for each in target.dependents}), []
    patched = [each for each in subdirs if not files[each].name.startswith("repodata_from_")]
    for subdir in (each for each in subdirs if each not in patched):
        if served := fetch_repodata(channel, subdir, unpatched=False):
            names = target.project.provider.names
            notes += _take_loosened(target.repodata[subdir], read_repodata(served), names)
    if notes:
        target = repodata_target(target.project, channel, target.repodata)
    if patched:
        lacking = f"{channel} has no unpatched repodata for {', '.join(patched)}"
        own = "a conda:NAME ref starts from a package's own"
        notes.append(f"{lacking}, so the served pins are used; {own}")
    return replace(target, notes=notes)


def _take_loosened(unpatched: Repodata, served: Repodata, names: Sequence[str]) -> list[str]:
    """Put in the served records whose pins a patch has loosened, as those need a cap too."""
    own = {(r["name"], str(r.get("version"))) for _, r in records_of(served) if r["name"] in names}
    count = 0
    for filename, record in records_of(served):
        original = unpatched.get(section_of(filename), {}).get(filename)
        if original is None or not (is_dependent(record, names) and is_dependent(original, names)):
            continue
        before, after = record_pins(original, *names), record_pins(record, *names)
        if before != after and any(
            after.on(name).admits(version) and not before.on(name).admits(version)
            for name, version in own
        ):
            unpatched[section_of(filename)][filename] = record
            count += 1
    note = f"the channel's patch loosens {counted(count, 'pin')}; run the rules for those after it"
    return [note] if count else []


def _folder_target(project: Project, folder: str, wheels: Sequence[Path]) -> AuditTarget:
    target = wheels_target(project, wheels)
    names = target.project.provider.names
    # A file that cannot be read has no version, and may be a dependent.
    others = [
        each for each in target.dependents if each.version and not each.pins().on(*names).text
    ]
    declaring = [each for each in target.dependents if each not in others]
    if not (declaring or target.own_files or project.is_configured):
        raise _unknown_provider(folder, project.provider.name)
    return replace(target, dependents=declaring, others=lambda wanted: others)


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
    """These wheels as dependents, but for those that are the provider's own."""
    if not project.is_configured:
        project = project.for_provider(canonicalize_name(project.provider.name))
    wheels = list(dict.fromkeys(map(_wheel_at, paths)))
    own = [each for each in wheels if each.version and each.name in project.provider.names]
    return AuditTarget(project, [each for each in wheels if each not in own], own)


def _wheel_at(path: Path) -> Package:
    try:
        wheel = open_artifact(path)
        wheel.requirements()
    except AbipinError:  # reading it fails again, and is reported then
        return Package(
            "wheel", path.name.partition("-")[0], "", path.name, path.absolute().as_uri()
        )
    return wheel
