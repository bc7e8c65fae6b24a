"""What to try against one fault, the least intrusive first. None of it is known to work yet."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, product

from packaging.version import Version

from abipin.compat.release_reader import TAKEN_FOR_GRANTED, ReleaseReader
from abipin.config.model import Project
from abipin.contracts import capable
from abipin.contracts.capabilities import NumbersItsAbi
from abipin.doctor.changes import Move, Request
from abipin.doctor.commands import has_lock_file
from abipin.doctor.diagnose import Diagnosis
from abipin.doctor.files import Damage
from abipin.doctor.pairs import Pair, assess_uses
from abipin.errors import AbipinError, NetworkError
from abipin.findings import MODULE_MISSING
from abipin.packages.installed import UNKNOWN_VERSION, InstalledPackage
from abipin.packages.package import Package
from abipin.progress import one_stage
from abipin.sources.catalog import Source
from abipin.sources.catalogs import catalog_of_installed
from abipin.sources.refs import choose_file
from abipin.specs import admits_build
from abipin.versions import release_version

MAX_RELEASES_READ = 12
_MAX_BUILDS_READ = 6  # of the installed version
_MAX_FITTING = 3  # where so many that fit on paper fail in the environment, more will too

Fault = Pair | Damage


class Moves:
    """The moves against a diagnosis' faults. What stands in their way goes to `obstacles`."""

    def __init__(self, project: Project, diagnosis: Diagnosis, obstacles: list[str]) -> None:
        self._project, self._diagnosis, self._obstacles = project, diagnosis, obstacles
        self._environment = diagnosis.environment

    def against(self, fault: Fault) -> Iterator[Move]:
        """The moves that may mend a fault."""
        if isinstance(fault, Damage):
            return self._for_damage(fault)
        return self._for_pair(fault, fault.provider) if fault.provider else self._for_lack(fault)

    def _for_damage(self, damage: Damage) -> Iterator[Move]:
        package, culprit = damage.package, damage.culprit
        if not self._is_movable(package):
            return
        if culprit is None or culprit.kind != package.kind:
            yield package.kind, Request(reinstall=frozenset([package.name]))
            return
        upgrades: list[Request] = []
        removals: list[Request] = []
        for stays, goes in ((culprit, package), (package, culprit)):
            again = frozenset([stays.name])
            upgrades.insert(0, Request((f"{goes.name}>{goes.version}",), again))
            if not (self._environment.requires(goes) or has_lock_file(self._environment)):
                removals.append(Request((), again, frozenset([goes.name])))
        # Wheels that clash are mostly rivals. A conda package has more often been split in two.
        ordered = [*upgrades, *removals] if package.kind == "conda" else [*removals, *upgrades]
        yield from ((package.kind, each) for each in ordered)

    def _for_lack(self, pair: Pair) -> Iterator[Move]:
        """For what no installed package has: the consumer's requirements, or another consumer."""
        consumer, pins = pair.package, pair.package.pins()
        lacking = pins.on(*self._environment.lacked_by(consumer)).depends
        unmet = (pin for each in self._environment.packages for pin in consumer.unmet_pins(each))
        if specs := (*lacking, *unmet):
            yield consumer.kind, Request(specs)
        absent = {each.module for each in pair.fit.findings}
        if specs := tuple(spec for name, spec in TAKEN_FOR_GRANTED.items() if name in absent):
            yield consumer.kind, Request(specs)
        # A module's name is no package's name: whoever has registered that may be a stranger.
        lost = (each.module for each in pair.fit.findings if each.rule == MODULE_MISSING)
        self._obstacles += (f"install a package or a Python that has {each}" for each in lost)
        if self._is_movable(consumer):
            yield consumer.kind, Request(reinstall=frozenset([consumer.name]))
            yield from _other_versions(consumer)

    def _for_pair(self, pair: Pair, provider: InstalledPackage) -> Iterator[Move]:
        consumer, is_movable = pair.package, self._is_movable(provider)
        releases = _Releases(self._project, self._diagnosis, provider)
        try:
            if is_movable:
                yield from map(releases.move_to, releases.fitting(releases.admitted))
                self._obstacles.append(releases.why_none())
        except AbipinError as error:
            is_movable = False
            self._obstacles.append(releases.why_unseen(error))
        if consumer is not provider and self._is_movable(consumer):
            yield from _other_versions(consumer)
            if consumer.kind == "conda":
                own = _Releases(self._project, self._diagnosis, consumer)
                yield from map(own.move_to, own.other_builds[:_MAX_FITTING])
        if is_movable:
            for file in releases.fitting(releases.shut_out_by_others_than(consumer)):
                held = " and ".join(
                    f"{holder.label} requires {', '.join(pins)}"
                    for holder, pins in releases.pins_against(file).items()
                )
                self._obstacles.insert(0, f"{file.label} would fit, but {held}")
                yield releases.move_to(file)
                break

    def _is_movable(self, package: InstalledPackage) -> bool:
        """Whether an index or a channel has it. One from a path may share a stranger's name."""
        is_vouched_for = self._project.for_provider(package.name).is_configured
        if package.version != UNKNOWN_VERSION and (is_vouched_for or not package.is_local):
            return True
        self._obstacles.append(f"{package.name} is not from an index, so only you can rebuild it")
        return False


def _other_versions(package: InstalledPackage) -> Iterator[Move]:
    public = package.version.partition("+")[0]
    yield from ((package.kind, Request((f"{package.name}{way}{public}",))) for way in "><")


def _variant(build: str) -> str:
    """A build string without its hash and number: `nompi` of `nompi_h3c11f04_101`."""
    return re.sub(r"_?(h[0-9a-f]{7})?_?\d+$", "", build)


class _Releases:
    """The other releases and builds of an installed package, judged on paper for its consumers."""

    def __init__(self, project: Project, diagnosis: Diagnosis, package: InstalledPackage) -> None:
        self._environment, self._package = diagnosis.environment, package
        self._pairs = [each for each in diagnosis.pairs if each.provider is package]
        self._catalog = catalog_of_installed(project, package)
        self._project = self._catalog.project
        self._installed = release_version(package.version)
        names = {package.name, *self._project.provider.names}
        pins = ((each, each.pins().on(*names)) for each in self._environment.packages)
        self._pins = {each: own for each, own in pins if own.entries and each.name not in names}

    @property
    def admitted(self) -> list[Package]:
        """The files that every installed package's requirements admit, in the order to try."""
        builds = [each for each in self.other_builds if not self.pins_against(each)]
        usable = [each for each in self._files if not self.pins_against(each)]
        return [*builds[:_MAX_BUILDS_READ], *self._other_releases(usable)]

    def shut_out_by_others_than(self, consumer: InstalledPackage) -> list[Package]:
        """The files that the consumer admits and another package does not, in the order to try."""
        held = {each: self.pins_against(each) for each in self._files}
        return self._other_releases([e for e in held if held[e] and consumer not in held[e]])

    @property
    def other_builds(self) -> list[Package]:
        """The installed version's other conda builds, those of the same variant first."""
        if self._package.record is None:
            return []
        build = self._package.record.build
        same = {e.build: e for e in self._files if e.version == self._package.version}
        return sorted(
            (each for each in same.values() if each.build != build),
            key=lambda e: (_variant(e.build) == _variant(build), e.build_number),
            reverse=True,
        )

    def pins_against(self, file: Package) -> dict[InstalledPackage, list[str]]:
        """By installed package, its requirements that shut a file out."""
        found = {}
        for package, pins in self._pins.items():
            unmet = pins.unmet_by(file.version)
            if pins.kind == file.kind == "conda":
                unmet = unmet or [e for e in pins.entries if not admits_build(e, file.build)]
            if unmet:
                found[package] = unmet
        return found

    def fitting(self, files: Sequence[Package]) -> Iterator[Package]:
        """The first few of these files with which every consumer fits."""
        return islice(filter(self._fits, files), _MAX_FITTING)

    def move_to(self, file: Package) -> Move:
        """The move that installs a file, with its metapackage where one is installed."""
        project, version = self._project, release_version(file.version)
        if not project.is_configured or len(project.provider.names) == 1:
            build = f" {file.build}" if file.kind == "conda" else ""
            return file.kind, Request((f"{file.name}=={file.version}{build}",))
        present = {package.name for package in self._environment.packages}
        wanted = [e for e in project.packages(version) if e in present or e == file.name]
        outdated = frozenset([self._package.name]).difference(project.packages(version))
        specs = tuple(f"{name}=={file.version}" for name in wanted)
        return file.kind, Request(specs, remove=outdated)

    def why_none(self) -> str:
        """That no admitted file mended the fault, in words."""
        name = self._package.name
        if count := len(self.admitted):
            return f"none of the {count} nearest releases or builds of {name} mends it"
        pins = (f"{each.label} requires {own.text}" for each, own in self._pins.items())
        return "; ".join((f"no other release of {name} can be installed", *islice(pins, 3)))

    def why_unseen(self, error: AbipinError) -> str:
        """That the releases are out of reach, with what the binaries show of one that fits."""
        name, version = self._package.name, self._package.version
        bounds = {
            bound
            for pair, contract in product(self._pairs, capable(NumbersItsAbi))
            for bound in contract.bounds(pair.taken.of(contract.name), pair.fit.findings, version)
        }
        shown = f"; the binaries need {name}{','.join(sorted(bounds, reverse=True))}"
        return f"the releases of {name} are out of reach ({error.cause}){shown if bounds else ''}"

    @cached_property
    def _files(self) -> list[Package]:
        selection = self._catalog.selection
        return [
            file
            for version, files in Source.of(self._catalog.around(self._package)).files.items()
            if not (version.is_prerelease or self._project.is_broken(version))
            for file in files
            if file.fits(selection.subdir, selection.python) and not file.yanked
        ]

    def _other_releases(self, files: Sequence[Package]) -> list[Package]:
        by_version = Source.of(files).files
        order = islice(_search_order(list(by_version), self._installed), MAX_RELEASES_READ)
        chosen = (choose_file(by_version[each], self._catalog.selection) for each in order)
        return list(filter(None, chosen))

    def _fits(self, file: Package) -> bool:
        reader, catalog = ReleaseReader(), self._catalog.with_only(file)
        # What is undecided now may stay so. The judging of the whole environment has the last word.
        pairs = [each for each in self._pairs if each.fit.verdict != "unknown" or each.is_refused]
        uses = [(pair.package, pair.taken) for pair in pairs]
        compares_types = any(pair.fit.binding and not pair.unmet_pins for pair in pairs)
        with one_stage(f"Trying {file.label} {file.build}".strip()):
            fits = assess_uses(uses, catalog, reader, compares_types=compares_types)
        if all(fit.verdict == "ok" for fit in fits):
            return True
        if error := next((e for e in reader.errors if isinstance(e, NetworkError)), None):
            raise error
        return False


def _search_order(versions: list[Version], installed: Version) -> Iterator[Version]:
    """The order to try releases in: the neighbours, then the last of each other series.

    Those of the installed major come first, since the rest of the environment is made for it.
    """
    older = sorted((each for each in versions if each < installed), reverse=True)
    newer = sorted(each for each in versions if each > installed)
    last_of_series = {each.release[:2]: each for each in sorted([*older, *newer])}.values()
    distance = {each: rank for side in (older, newer) for rank, each in enumerate(side)}
    leaps = sorted(last_of_series, key=lambda each: (distance[each], each < installed))
    likely = [*newer[:1], *older[:1], *leaps]
    likely.sort(key=lambda each: each.major != installed.major)
    yield from dict.fromkeys([*likely, *sorted(distance, key=distance.__getitem__)])
