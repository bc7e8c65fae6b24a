"""One cell of a release: get, gate, build, try and stage."""

import dataclasses
import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace
from packaging.version import Version

from abipin.building.conda import CondaBuild, plan_conda_build
from abipin.building.origins import Origin
from abipin.building.recipes import Builder
from abipin.building.store import has_other_inputs, was_built
from abipin.building.wheels import WheelBuild
from abipin.config.model import Line, Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.gates.run import gate
from abipin.manifest import KINDS, Check, Entry, Kind
from abipin.packages.package import Artifact
from abipin.pipeline.prepared import Prepared
from abipin.pipeline.readiness import Publishing
from abipin.pipeline.rehearsal import rehearse
from abipin.pipeline.trial_sources import install_options
from abipin.platforms import NOARCH, Cell, python_order
from abipin.progress import progress
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir, pythons_tried
from abipin.publish.snapshots import stage_snapshot
from abipin.sources.baseline import History, Published, line_history
from abipin.sources.refs import Selection
from abipin.toolchain.trees import Tree
from abipin.trials.dependents import check_dependents
from abipin.trials.installs import INSTALLS, MetapackageWaits, is_uninstallable
from abipin.trials.packages import check_binaries, check_everywhere, check_pins, pins_text
from abipin.trials.run import planned_builds, try_package
from abipin.versions import same_version


@dataclass(frozen=True)
class BuildOptions:
    """What to build, and how."""

    kinds: tuple[Kind, ...] = KINDS  # what is staged
    builder: Builder = "rattler-build"
    native: bool = True  # from source: `build` and auditwheel here, not cibuildwheel
    compile_conda: bool = False  # from source: the source recipe, not the wheel repackaged
    rehearse: bool = False  # the patch, where the release brings a declared break
    platforms: tuple[str, ...] = ()  # as for --platform; by default this machine's
    cells: tuple[Cell, ...] = ()  # exactly these, in place of platforms and Pythons
    sdist: bool = True  # from source: False leaves the sdists to another run
    publishing: Publishing | None = None  # what follows the build, so that it is checked first

    def makes_conda(self, line: Line, cell: Cell) -> bool:
        """Whether the cell gets a conda package."""
        return "conda" in self.kinds and "conda" in line.kinds_on(cell.platform)


@dataclass(frozen=True)
class CellRun:
    """The work on one cell, whose results go to `prepared`."""

    destination: Destination
    version: Version
    published: Sequence[Entry]  # the destination's first, then the output folder's
    origin: Origin
    cell: Cell
    matrix: Sequence[Cell]
    options: BuildOptions
    prepared: Prepared
    staging: threading.Lock  # held to read or change what is staged, which other cells do too

    @property
    def project(self) -> Project:
        """The project that is being released."""
        return self.destination.project

    @property
    def out(self) -> OutputDir:
        """The output folder that files are staged in."""
        return self.destination.out

    @functools.cached_property
    def history(self) -> Published:
        """The releases that the destination has published."""
        return self.destination.history()

    def unstage(self, metapackage: bool) -> None:
        """Drop what an earlier run staged, so that it is not published in place of what failed."""
        with self.staging:
            for file in self.out.copies(self.version):
                if file.entry.serves(self.cell) and (metapackage or file.entry.platform != NOARCH):
                    file.unstage()

    def run(self, metapackage: bool) -> list[Artifact]:
        """Get, gate, build, try and stage; returns the wheels, binaries first.

        A noarch package is one file, so the one cell that is told to make the `metapackage` does.
        """
        names = self.project.packages(self.version)
        wheels = self._wheels(names if metapackage else names[:1])
        history = line_history(self.project, self.version, self.cell.platform, self.history.files)
        gated = self._gated(wheels[0])
        tried = self._tried(wheels, history, gated) if "wheel" in self.options.kinds else []
        is_own = metapackage or wheels[0].platform != NOARCH
        makes_conda = self.options.makes_conda(self.project.line(self.version), self.cell)
        build = self._conda_build(wheels) if is_own and makes_conda else None
        if build and (packages := self._conda_packages(build)):
            if self.options.compile_conda:
                gated = self._gated(packages[0])
            else:
                same = check_binaries(packages[0], wheels[0])
                gated = [*gated, *self.prepared.add_checks(self.cell, packages[0], same)]
            tried += self._tried(packages, history, gated, build.widened)
        if metapackage and self.options.rehearse:
            self._rehearse(wheels[0], history)
        with self.staging:
            for artifact, checks in tried:
                self._stage(artifact, [replace(each, python=self.cell.python) for each in checks])
        return wheels

    def _stage(self, artifact: Artifact, checks: Sequence[Check]) -> None:
        """Make `artifact` the cell's only staged file, unless another one is published."""
        for file in self.out.copies(self.version):
            if self._replaces(artifact, file.entry):
                file.unstage()
        published = self._published(artifact.kind, artifact.name)
        if published is None or published.sha256 == artifact.sha256:
            self.prepared.staged.append(self.out.stage(artifact, checks, self.matrix))
            if artifact.name == self.project.binaries_package(self.version):
                stage_snapshot(self.out, artifact, [each.snapshot for each in self.prepared.gates])

    def _replaces(self, artifact: Artifact, staged: Entry) -> bool:
        is_rival = (staged.kind, staged.name) == (artifact.kind, artifact.name)
        if not is_rival or not staged.serves(self.cell) or staged.sha256 == artifact.sha256:
            return False
        # An abi3 wheel stays for the other Pythons, beside one that is for this Python alone.
        is_needed = staged.platform != NOARCH and pythons_tried(staged) - {self.cell.python}
        return staged.filename == artifact.filename or not is_needed

    def _rehearse(self, binaries: Artifact, history: History) -> None:
        if (baseline := history.baseline(self.version)) is None:
            return
        builds = planned_builds(binaries, self.cell.python, history)
        rehearsal = rehearse(self.project, binaries, baseline, self.cell, builds)
        self.prepared.rehearsal = rehearsal
        if rehearsal and rehearsal.status == "warning" and not self.destination.is_embedded:
            raise AbipinError(rehearsal.outcome.rstrip("."))
        if rehearsal and rehearsal.status == "failed":
            raise RefusedError(
                f"the patch would not fix {rehearsal.detail.rstrip('.')}",
                f"check the break's entry in {self.project.file}",
            )

    def _wheels(self, names: Sequence[str]) -> list[Artifact]:
        progress(f"Getting the wheels for {self.cell}")
        if isinstance(self.origin, Tree):
            return [self._wheel_from_source(name, self.origin) for name in names]
        for name in set(names) - set(self.origin.files):
            self.prepared.add_notes(
                [f"{name} is left out: {self.origin.where} has no wheel of it."]
            )
        wheels = [self.origin.fetch(name, self.cell) for name in names if name in self.origin.files]
        for wheel in wheels:
            entry = self._published("wheel", wheel.name)
            if entry and entry.sha256 != wheel.sha256:
                raise RefusedError(
                    f"{wheel.path}: is not the {entry.filename} that is published already",
                    "a published wheel cannot change, so release a new version",
                )
        return wheels

    def _wheel_from_source(self, name: str, source: Tree) -> Artifact:
        build = WheelBuild(self.project, self.version, name, self.cell, source, self.options.native)
        if entry := self._published("wheel", name):
            self._note_if_changed(entry, build.key, "source", "release a new version")
            return self.out.copy_of(entry) or self._served_wheel(entry)
        build = self._shared_build(build) or build
        progress(f"Building the wheel of {name} for {build.cell}", stage=True)
        self.prepared.add_notes(build.notes)
        wheel = build.run(self.out.log_file(self.version, self.cell, name))
        if not same_version(wheel.version, str(self.version)):
            raise AbipinError(
                f"{source.root}: builds {name} {wheel.version}, not {self.version}",
                "give that version, or change the source's",
            )
        return wheel

    def _shared_build(self, build: WheelBuild) -> WheelBuild | None:
        """The finished build, for the oldest Python, whose wheel this cell takes, as with abi3."""
        here = {self.cell, *(each for each in self.matrix if each.platform == self.cell.platform)}
        for cell in sorted(here, key=lambda each: python_order(each.python)):
            other = dataclasses.replace(build, cell=cell)
            if was_built(other.key):
                wheel = other.run(self.out.log_file(self.version, cell, build.name))
                if wheel.fits(self.cell.platform, self.cell.python):
                    return other
        return None

    def _gated(self, binaries: Artifact) -> list[Check]:
        project, cell = self.project, self.cell
        progress(f"Gating {binaries.name} {binaries.version} for {cell}", stage=True)
        selection = Selection(cell.python, cell.platform, project.provider.channels, project)
        result = gate(binaries.path, selection, published=self.history)
        gates = self.prepared.add_gate(cell, binaries.filename, result, project.file)
        progress("Checking the published consumers")
        dependents = check_dependents(project, binaries, cell.python)
        dependents = (replace(each, emulator=result.emulator) for each in dependents)
        return [gates, *self.prepared.add_checks(cell, binaries, dependents)]

    def _conda_build(self, wheels: Sequence[Artifact]) -> CondaBuild:
        origin = self.origin
        source = origin if self.options.compile_conda and isinstance(origin, Tree) else None
        return plan_conda_build(self.project, self.cell, wheels, self.options.builder, source)

    def _conda_packages(self, build: CondaBuild) -> list[Artifact]:
        """The conda packages: built now, or as published. None if all are published elsewhere."""
        self.prepared.add_notes(
            f"{file} differs from abipin.toml in a generated region, and abipin.toml was followed. "
            "Run abipin bump, or move the change out of the region."
            for file in build.overridden
        )
        entries = [self._published("conda", wheel.name) for wheel in build.wheels]
        for entry in filter(None, entries):
            self._require_same_pins(entry)
        if entries[0]:
            self._note_if_changed(entries[0], build.key, "recipe", self._raise_the_build_number)
        with self.staging:
            on_disk = [self.out.copy_of(entry) if entry else None for entry in entries]
        if all(entries):
            return [package for package in on_disk if package] if all(on_disk) else []
        progress(f"Building the conda package for {self.cell}", stage=True)
        built = build.run(self.out.log_file(self.version, self.cell, "conda"))
        return [old or new for old, new in zip(on_disk, built, strict=True)]

    def _tried(
        self,
        packages: Sequence[Artifact],
        history: History,
        of_binaries: Sequence[Check],
        widened: Sequence[str] = (),
    ) -> list[tuple[Artifact, list[Check]]]:
        """Each of the packages that can be installed, binaries first, with all its checks."""
        python, tried = self.cell.python, []
        builds = planned_builds(packages[0], python, history)
        for count, package in enumerate(packages, start=1):
            checks = [check_pins(self.project, package)] if package.kind == "conda" else []
            together = packages[:count]
            options = install_options(self.destination, together)
            if package.name in widened:
                checks += check_everywhere(self.project, package, options.served)
            try:
                if all(check.status != "failed" for check in checks):
                    checks += try_package(self.project, together, python, builds, options=options)
            except MetapackageWaits as waiting:  # not staged, so that it is not published
                warning = Check(INSTALLS, "warning", str(waiting))
                self.prepared.add_checks(self.cell, package, [warning])
                continue
            earlier = of_binaries if package is packages[0] else ()
            try:
                self.prepared.add_checks(self.cell, package, checks)
            except RefusedError as error:
                if package.kind == "wheel" or not self._published("conda", package.name):
                    raise
                fix = f"it is published, so to replace it {self._raise_the_build_number}"
                raise RefusedError(error.cause, fix, detail=error.detail) from None
            if not is_uninstallable(checks):
                tried.append((package, [*earlier, *checks]))
        return tried

    def _published(self, kind: Kind, name: str) -> Entry | None:
        """The cell's published file. A conda package of another build number does not count."""
        number = self.project.record(self.version).build_number
        entries = (each for each in self.published if (each.kind, each.name) == (kind, name))
        current = (each for each in entries if kind == "wheel" or each.build_number == number)
        serving = (each for each in current if each.serves(self.cell))
        return min(serving, key=lambda each: each.or_later, default=None)

    def _served_wheel(self, entry: Entry) -> Artifact:
        for file in self.destination.listing(self.destination.index):
            if file.sha256 == entry.sha256:
                return file.fetch()
        raise NotFoundError(f"{entry.filename}: is published but not available", "restore the file")

    def _require_same_pins(self, entry: Entry) -> None:
        specs = run_exports(self.project, self.version)
        if entry.lacks_exports(specs):
            recorded, promised = map(pins_text, (entry.run_exports or (), specs))
            raise RefusedError(
                f"{entry.filename} is published with the pins '{recorded}', and they would now be "
                f"'{promised}'",
                self._raise_the_build_number,
            )

    def _note_if_changed(self, entry: Entry, key: str, what: str, fix: str) -> None:
        if has_other_inputs(entry.sha256, key):
            note = (
                f"{entry.filename} is published and was not rebuilt, though its {what} has changed."
            )
            self.prepared.add_notes([f"{note} To publish the change, {fix}."])

    @property
    def _raise_the_build_number(self) -> str:
        number = self.project.record(self.version).build_number + 1
        return f"raise the build number (abipin bump {self.version} --build-number {number})"
