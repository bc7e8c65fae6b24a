"""The releases of a provider that an installer may put beside a consumer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.compat.judge import Consumer
from abipin.packages.package import Artifact, Package
from abipin.packages.requirements import Pins
from abipin.platforms import python_admitted
from abipin.sources.catalog import Catalog, Source
from abipin.sources.catalogs import Skipped, with_metapackages
from abipin.sources.indexes import find_files
from abipin.sources.refs import PackageRef, Selection, choose_file, list_files
from abipin.sources.releases import group_releases
from abipin.versions import release_version


@dataclass(frozen=True)
class Admitted:
    """What a consumer's pins on one provider let in, in one cell."""

    catalog: Catalog  # of all the provider's releases
    files: dict[Version, Package]  # the one that would be installed, the oldest release first
    from_source: list[Version]  # later releases than those, which pip would build from an sdist
    skipped: list[Skipped]  # admitted too, but no installer takes them

    def refs(self, versions: Sequence[Version]) -> list[str]:
        """The refs of the files of these releases."""
        return [_ref_of(self.files[each]) for each in versions]


def admitted_releases(
    consumer: Consumer, name: str, selection: Selection, beside: Sequence[Artifact] = ()
) -> Admitted:
    """List a provider where the consumer's installer would look.

    `beside` are the files that are checked with it, which may be a release that is not out yet.
    """
    project, kind = selection.project.for_provider(name), consumer.package.kind
    names, pins = project.provider.names, consumer.pins.on(*project.provider.names)
    own = [f for f in beside if f.kind == kind and canonicalize_name(f.name) in names]
    superseded = {(canonicalize_name(f.name), release_version(f.version)) for f in own}
    listed = list_files(
        PackageRef("conda" if kind == "conda" else "pypi", name), selection, names=names
    )
    listed = [f for f in listed if (f.name, release_version(f.version)) not in superseded] + own
    source = Source.of(f for each in group_releases(project, listed) for f in each.files)
    catalog = with_metapackages(
        Catalog(replace(selection, project=project), lambda: [source]), listed
    )
    files, reasons = {}, {}
    for version in (each for each in catalog.versions if catalog.lets_in(pins, each)):
        builds = [f for f in catalog.files(version) if pins.admits_build(f.name, f.build)]
        if (file := choose_file(builds, selection)) is None:
            reasons[version] = f"no file for Python {selection.python} on {selection.subdir}"
        elif file.yanked and not is_exactly(pins, version):
            reasons[version] = "yanked"
        else:
            files[version] = file
    if not takes_prereleases(pins) and not all(each.is_prerelease for each in files):
        reasons |= {each: "a pre-release" for each in files if each.is_prerelease}
    files = {version: file for version, file in files.items() if version not in reasons}
    sdists = _from_source(catalog, pins, files) if kind == "wheel" else []
    skipped = [Skipped(name, str(v), reasons[v]) for v in sorted(reasons) if v not in sdists]
    return Admitted(catalog, files, sdists, skipped)


def is_exactly(pins: Pins, version: Version) -> bool:
    """Whether the pins ask for this very release, as they must for pip to take a yanked one."""
    return bool(pins.only) and release_version(pins.only or "") == version


def takes_prereleases(pins: Pins) -> bool:
    """Whether the installer takes pre-releases: conda always, and pip if a requirement has one."""
    entries = (*pins.entries, *pins.extras)
    return pins.kind == "conda" or any(Requirement(each).specifier.prereleases for each in entries)


def _from_source(catalog: Catalog, pins: Pins, files: dict[Version, Package]) -> list[Version]:
    """pip takes the newest release, also where that has no wheel for the cell."""
    project, python = catalog.project, catalog.selection.python or ""
    versions = {
        version
        for file in find_files(project.provider.names).files
        if file.kind == "sdist" and not file.yanked
        if python_admitted(python, file.requires_python)
        if file.name == project.binaries_package(version := release_version(file.version))
    }
    newest = max(files, default=None)
    return sorted(
        each
        for each in versions
        if newest and each > newest and catalog.lets_in(pins, each)
        if takes_prereleases(pins) or not each.is_prerelease
    )


def _ref_of(file: Package) -> str:
    if isinstance(file, Artifact):
        return str(file.path)
    if file.kind == "conda":
        return str(PackageRef("conda", file.name, file.version, build=file.build))
    return str(PackageRef("pypi", file.name, file.version))
