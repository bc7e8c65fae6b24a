"""The releases of a provider that an installer may put beside a consumer."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.compat.judge import Consumer
from abipin.packages.package import Artifact, Package
from abipin.packages.requirements import Pins
from abipin.platforms import nearest_python, python_admitted
from abipin.sources.catalog import Catalog, Source
from abipin.sources.catalogs import Skipped, with_metapackages
from abipin.sources.indexes import find_files
from abipin.sources.refs import PackageRef, Selection, choose_file, list_files, nearest_file
from abipin.sources.releases import group_releases
from abipin.versions import release_version


@dataclass(frozen=True)
class Admitted:
    """What a consumer's pins on one provider let in, in one cell."""

    catalog: Catalog  # of all the provider's releases
    files: dict[Version, Package]  # the one that would be installed, the oldest release first
    from_source: list[Version]  # later releases than those, which pip would build from an sdist
    skipped: list[Skipped]  # admitted too, but no installer takes them while it has those
    # Of the releases that pip would build, a wheel for another Python, which has the same names.
    stand_ins: dict[Version, Package]
    other_python: str | None  # one that the consumer fits too, and that skipped releases are for

    def refs(self, versions: Sequence[Version]) -> list[str | Package]:
        """The refs of the files of these releases, or the file where no ref would lead to it."""
        return [self.stand_ins.get(each) or _ref_of(self.files[each]) for each in versions]

    def with_stand_ins(self, versions: Collection[Version]) -> "Admitted":
        """As if these releases had a file, where one can stand in for it."""
        more = {each: self.stand_ins[each] for each in versions if each in self.stand_ins}
        return replace(
            self,
            files=dict(sorted((self.files | more).items())),
            from_source=[each for each in self.from_source if each not in more],
            skipped=[each for each in self.skipped if each.version not in map(str, more)],
        )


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
    sdists = _sdists(catalog, pins).difference(files) if kind == "wheel" else set()
    reasons |= dict.fromkeys(sdists.difference(catalog.versions), "only an sdist")
    later = sorted(each for each in sdists if files and each > max(files))  # pip takes the newest
    skipped = [Skipped(name, str(v), reasons[v]) for v in sorted(reasons) if v not in later]
    stand_ins = {} if consumer.needs.compiled.takes_any else _stand_ins(catalog, sdists)
    unjudged = (v for v in reasons if v not in stand_ins and not v.is_prerelease)
    others = (file for v in unjudged for file in catalog.files(v) if not file.yanked)
    other_python = _other_python(consumer.package, others, selection)
    admitted = Admitted(catalog, files, later, skipped, stand_ins, other_python)
    return admitted.with_stand_ins(later if files else sdists)


def is_exactly(pins: Pins, version: Version) -> bool:
    """Whether the pins ask for this very release, as they must for pip to take a yanked one."""
    return bool(pins.only) and release_version(pins.only or "") == version


def takes_prereleases(pins: Pins) -> bool:
    """Whether the installer takes pre-releases: conda always, and pip if a requirement has one."""
    entries = (*pins.entries, *pins.extras)
    return pins.kind == "conda" or any(Requirement(each).specifier.prereleases for each in entries)


def _sdists(catalog: Catalog, pins: Pins) -> set[Version]:
    """The admitted releases that pip could build for the cell."""
    project, python = catalog.project, catalog.selection.python or ""
    return {
        version
        for file in find_files(project.provider.names).files
        if file.kind == "sdist" and not file.yanked
        if python_admitted(python, file.requires_python)
        if file.name == project.binaries_package(version := release_version(file.version))
        if catalog.lets_in(pins, version)
        if takes_prereleases(pins) or not version.is_prerelease
    }


def _stand_ins(catalog: Catalog, versions: Iterable[Version]) -> dict[Version, Package]:
    nearest = {each: nearest_file(catalog.files(each), catalog.selection) for each in versions}
    return {
        version: file
        for version, file in nearest.items()
        if file and file.python and not file.yanked
    }


def _other_python(consumer: Package, files: Iterable[Package], cell: Selection) -> str | None:
    """The nearest other Python that the consumer and one of the files can be installed for."""
    pythons = {each.python for each in files if each.fits(cell.subdir, None)} - {cell.python}
    shared = (each for each in pythons if each and consumer.fits(cell.subdir, each))
    return nearest_python(shared, cell.python)


def _ref_of(file: Package) -> str:
    if isinstance(file, Artifact):
        return str(file.path)
    if file.kind == "conda":
        return str(PackageRef("conda", file.name, file.version, build=file.build))
    return str(PackageRef("pypi", file.name, file.version))
