"""The catalogues that commands use: of refs, of a channel, and of an installed provider."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from abipin.config.model import Project
from abipin.errors import NotFoundError
from abipin.packages.installed import InstalledPackage
from abipin.packages.package import Package
from abipin.packages.snapshot import is_snapshot_file, local_release
from abipin.sources.catalog import Catalog, Source, common_python
from abipin.sources.refs import PackageRef, Selection, choose_file, parse_ref, why_not_found
from abipin.sources.releases import (
    Release,
    binaries_ref,
    group_releases,
    locate_release,
    provider_releases,
    releases,
)
from abipin.sources.split_packages import files_beside, files_listed
from abipin.versions import release_version, version_order


@dataclass(frozen=True)
class Skipped:
    """A release that was named, and has no file for the consumer."""

    provider: str
    version: str
    reason: str


def catalogs_of_refs(
    refs: Sequence[str | Package], consumer: Package, selection: Selection
) -> tuple[list[Catalog], list[Skipped]]:
    """A catalogue for each provider that `refs` name, with the consumer's file of each release."""
    sources: dict[str, list[Source]] = defaultdict(list)
    skipped: list[Skipped] = []
    seen: set[str] = set()  # refs may overlap
    for ref in (parse_ref(e) if isinstance(e, str) else e for e in dict.fromkeys(refs)):
        if isinstance(ref, Package):
            name, files = ref.name, [ref]
        elif isinstance(ref, Path):
            name, files = local_release(ref).name, [locate_release(ref, selection)]
        else:
            name, files = ref.name, _suitable_files(ref, consumer, selection, skipped)
        if new := [file for file in files if (file.sha256 or file.url) not in seen]:
            sources[selection.project.for_provider(name).provider.name].append(Source.of(new, name))
        seen.update(file.sha256 or file.url for file in files)
    catalogs = [
        _named(replace(selection, project=selection.project.for_provider(name)), own)
        for name, own in sources.items()
    ]
    return catalogs, list(dict.fromkeys(skipped))


def catalog_against(
    project: Project, refs: Sequence[str], beside: Sequence[Package], channels: tuple[str, ...] = ()
) -> Catalog:
    """The releases that `refs` name, for consumers of any platform and Python.

    `beside` are the provider's packages that lie among the consumers. `channels` are where
    conda refs are looked up, by default the project's.
    """
    selection = Selection(channels=channels, project=project)
    files = [file for ref in refs for file in _all_files(ref, selection)]
    return _named(selection, [_source(group_releases(project, files))], beside)


def catalog_of_files(project: Project, files: Sequence[Package]) -> Catalog:
    """Only these releases. Nothing else is looked up."""
    sources = [_source(group_releases(project, files))]
    return Catalog(Selection(project=project), lambda: sources, is_named=True)


def catalog_of_channel(
    project: Project,
    served: Sequence[Package],
    staged: Sequence[Package] = (),
    indexes: Sequence[str] = (),
) -> Catalog:
    """Every release: those `staged`, on `indexes`, `served` by a channel, on the user's indexes."""

    def sources() -> list[Source]:
        extra = provider_releases(project, indexes=indexes, users_indexes=False)
        listed = [group_releases(project, staged), extra, group_releases(project, served)]
        found = list(map(_source, listed))
        # Unless a project vouches for it, a package of that name on the index may be a stranger's.
        if project.is_configured or not any(each.files for each in found):
            found.append(_source(provider_releases(project)))
        if not any(each.files for each in found):
            raise NotFoundError(
                f"{project.provider.name} has no release in the channel or on the index",
                "check the name, or give its releases with --against",
            )
        return found

    return with_metapackages(Catalog(Selection(project=project), sources), served)


def with_metapackages(catalog: Catalog, served: Sequence[Package]) -> Catalog:
    """The catalogue, told which binaries each metapackage among `served` admits."""
    provider = catalog.project.provider
    for each in served:
        if provider.binaries and each.kind == "conda" and each.name == provider.name:
            known = catalog.metapackage_pins.setdefault(release_version(each.version), set())
            known.update(each.pins().on(provider.binaries).depends)
    return catalog


def catalog_of_installed(project: Project, provider: InstalledPackage) -> Catalog:
    """An installed release, in the surroundings of the index or channel that it came from."""
    project = project.for_provider(provider.name)
    channels = (provider.channel,) if provider.channel else ()
    selection = Selection(provider.python, None, channels, project)
    ref = PackageRef("pypi" if provider.channel is None else "conda", project.provider.name)

    def listed(platform: str) -> list[Package]:
        if not (found := releases(ref, selection)):
            raise NotFoundError(f"{ref} is not listed")
        return [file for release in found for file in release.files]

    sources = [Source.of([provider])]
    return Catalog(selection, lambda: sources, [listed], is_named=True)


def _named(
    selection: Selection, sources: Sequence[Source], beside: Sequence[Package] = ()
) -> Catalog:
    """The catalogue of named releases, in the surroundings of the newest one's folder and index."""
    project = selection.project
    files = [file for source in sources for each in source.files.values() for file in each]
    newest = sorted(files, key=lambda file: version_order(file.version))[-1:]
    names = list(dict.fromkeys([*project.provider.names, *(file.name for file in newest)]))

    def holding_binaries(found: Iterable[Package]) -> list[Package]:
        if not project.is_configured:
            return [file for file in found if file.name == newest[0].name]
        return [file for release in group_releases(project, found) for file in release.files]

    def in_folder(platform: str) -> list[Package]:
        near = (other for file in newest for name in names for other in files_beside(file, name))
        return holding_binaries([*beside, *near])

    def listed(platform: str) -> list[Package]:
        there, found = replace(selection, platform=platform), []
        for file, name in itertools.product(newest, names):
            with contextlib.suppress(NotFoundError):
                found += files_listed(file, name, there)
        return holding_binaries(found)

    catalog = Catalog(selection, lambda: sources, [in_folder, listed] * len(newest), is_named=True)
    return with_metapackages(catalog, beside)


def _suitable_files(
    ref: PackageRef, consumer: Package, selection: Selection, skipped: list[Skipped]
) -> list[Package]:
    """Of each release in the ref, the file for the consumer. The others go into `skipped`."""
    pythons = f"Python {selection.python or f'{consumer.python or 3} or later'}"
    reason = f"no file for {pythons} on {selection.subdir}"
    if not (listed := releases(ref, selection)):
        raise why_not_found(ref, f"{ref} matches no release", "check the name and the range")
    found = []
    for release in listed:
        suitable = [f for f in release.files if common_python(consumer, f, selection.python)]
        if file := choose_file(suitable, selection):
            found.append(file)
        else:
            skipped.append(Skipped(ref.name, release.version, reason))
    if not found:
        cause = f"{ref} has {reason}, as {consumer.name} needs"
        raise NotFoundError(cause, "choose other releases")
    return found


def _all_files(text: str, selection: Selection) -> list[Package]:
    ref, project = parse_ref(text), selection.project
    if isinstance(ref, Path) and not is_snapshot_file(ref):
        ref = binaries_ref(ref, selection)
    if isinstance(ref, Path):
        files = [local_release(ref)]
    else:
        files = [file for release in releases(ref, selection) for file in release.files]
    names = set(map(canonicalize_name, project.provider.names))
    if not any(canonicalize_name(file.name) in names for file in files):
        cause = f"{text}: no release of {project.provider.name}"
        raise NotFoundError(cause, "check --against and --provider")
    return files


def _source(found: Iterable[Release]) -> Source:
    return Source.of(file for release in found for file in release.files)
