"""From wheels or source to staged files: for each cell get, gate, build, try and stage."""

import functools
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.history import History, Published, line_history
from abipin.artifacts.refs import Selection
from abipin.building.conda import plan_conda_build
from abipin.building.origins import ListedWheels, Origin, matrix_of, open_origin
from abipin.building.recipes import Builder
from abipin.building.store import has_other_inputs
from abipin.building.wheels import WheelBuild
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.findings import UNKNOWN
from abipin.gates.run import GateResult, gate
from abipin.manifest import GATES, KINDS, Check, Entry, Kind, Manifest, Status
from abipin.pipeline.grid import require_buildable, side_by_side, wanted_cells
from abipin.pipeline.rehearsal import Rehearsal, rehearse
from abipin.platforms import NOARCH, Cell
from abipin.progress import Progress, silent
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir, StagedFile
from abipin.publish.snapshots import stage_snapshot
from abipin.report.findings import verdict
from abipin.text import some_of
from abipin.toolchain.trees import Tree
from abipin.trials.dependents import check_dependents
from abipin.trials.packages import check_binaries, check_pins, pins_text
from abipin.trials.run import planned_builds, try_package
from abipin.versions import same_version


@dataclass(frozen=True)
class BuildOptions:
    kinds: tuple[Kind, ...] = KINDS  # what is staged
    builder: Builder = "rattler-build"
    native: bool = True  # from source: `build` and auditwheel here, not cibuildwheel
    compile_conda: bool = False  # from source: the source recipe, not the wheel repackaged
    rehearse: bool = False  # the patch, where the release brings a declared break
    platforms: tuple[str, ...] = ()  # as for --platform; by default this machine's
    cells: tuple[Cell, ...] = ()  # exactly these, in place of platforms and Pythons


@dataclass(frozen=True)
class CheckResult:
    """One check of one file."""

    cell: Cell
    filename: str
    check: Check


@dataclass
class Prepared:
    """The results of a build. An `add` method raises once it has recorded one that stops it."""

    gates: list[GateResult] = field(default_factory=list)
    outcomes: list[CheckResult] = field(default_factory=list)
    staged: list[StagedFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # worth knowing, though they stop nothing
    refusal: AbipinError | None = (
        None  # of the first cell that has one; those that passed are staged
    )
    rehearsal: Rehearsal | None = None

    def add_gate(self, cell: Cell, filename: str, result: GateResult, config: Path) -> Check:
        notable = tuple(finding for finding in result.findings if finding.severity != "info")
        status: Status = "failed" if result.exit_code else "passed"
        check = Check(
            GATES, status, verdict(notable), notable, basis=result.basis, emulator=result.emulator
        )
        self.gates.append(result)
        self.outcomes.append(CheckResult(cell, filename, check))
        if breaks := [finding for finding in notable if finding.blocks]:
            named = [" in ".join(filter(None, (each.rule, each.subject))) for each in breaks]
            fix = f"fix that, or declare it in {config}" if result.advice else breaks[0].fix
            raise RefusedError(f"{result.title} is stopped by {some_of(named, 1)}", fix)
        if result.exit_code:
            blind = next(each for each in notable if each.rule == UNKNOWN and not each.accepted)
            raise AbipinError(f"{result.title} could not be gated. {blind.cause} {blind.fix}")
        return check

    def add_checks(self, cell: Cell, file: Artifact, found: Iterable[Check]) -> list[Check]:
        checks = list(found)
        self.outcomes += [CheckResult(cell, file.path.name, check) for check in checks]
        self.add_notes(check.note for check in checks if check.note)
        for check in checks:
            if check.status == "failed":
                cause, _, log = check.detail.partition("\n")
                raise RefusedError(f"{file.path.name} failed '{check.name}': {cause}", detail=log)
        return checks

    @property
    def warnings(self) -> list[CheckResult]:
        return [each for each in self.outcomes if each.check.status == "warning"]

    def add_notes(self, notes: Iterable[str]) -> None:
        self.notes = list(dict.fromkeys([*self.notes, *notes]))

    def absorb(self, other: "Prepared") -> None:
        self.gates += other.gates
        self.outcomes += other.outcomes
        self.staged += other.staged
        self.add_notes(other.notes)
        self.rehearsal = self.rehearsal or other.rehearsal
        if self.refusal and other.refusal:
            self.add_notes([f"Also stopped: {other.refusal}"])
        self.refusal = self.refusal or other.refusal


def prepare(
    destination: Destination,
    version: Version,
    source: str | Path,
    pythons: Sequence[str] = (),
    options: BuildOptions | None = None,
    progress: Progress = silent,
) -> Prepared:
    """Stage the files of the options' platforms, for `pythons` or else for one Python.

    `source` is as for --from. What the destination or the output folder has published is not built
    again. A source that does not exist or lacks a cell raises; a later error is the `refusal`.
    """
    project, out, options = destination.project, destination.out, options or BuildOptions()
    progress(f"Looking for {project.provider.name} {version}")
    origin = open_origin(project, version, source, out.path)
    matrix = matrix_of(project, version, origin)
    cells, notes = wanted_cells(origin, matrix, pythons, options.platforms)
    cells = list(options.cells) or cells
    require_buildable(cells, origin, options.builder if "conda" in options.kinds else None)
    has_metapackage = project.is_split(version)
    if isinstance(origin, ListedWheels):
        origin.require(cells)
        has_metapackage &= len(origin.files) > 1 or not origin.is_whole
        if options.compile_conda:
            raise AbipinError("--compile-conda needs a source to compile", "name one with --from")
    matrix += [Cell(NOARCH, "")] if has_metapackage else []
    remote = Manifest() if destination.is_embedded else destination.published()
    results, staging = {cell: Prepared() for cell in cells}, threading.Lock()

    def build(cell: Cell) -> bool:
        result, show = (
            results[cell],
            functools.partial(progress, cell=cell) if len(cells) > 1 else progress,
        )
        run = _CellRun(
            destination, version, published, origin, cell, matrix, options, result, show, staging
        )
        try:
            run.run(metapackage=cell == cells[0])
        except AbipinError as error:
            run.unstage(metapackage=cell == cells[0])
            result.refusal = error
        if len(cells) > 1:
            show("Stopped" if result.refusal else "Staged", stage=True)
        return result.refusal is None

    for cell in cells if len(cells) > 1 else ():
        progress("Waiting", cell=cell)
    with out.locked():
        published = [*remote.of_version(version), *(each.entry for each in out.published(version))]
        # A compile takes every core as it is.
        side_by_side(cells, build, at_once=isinstance(origin, ListedWheels))
    prepared = Prepared(notes=notes)
    for result in results.values():
        prepared.absorb(result)
    return prepared


@dataclass(frozen=True)
class _CellRun:
    destination: Destination
    version: Version
    published: Sequence[Entry]  # the destination's first, then the output folder's
    origin: Origin
    cell: Cell
    matrix: Sequence[Cell]
    options: BuildOptions
    prepared: Prepared
    progress: Progress
    staging: threading.Lock  # held to read or change what is staged, which other cells do too

    @property
    def project(self) -> Project:
        return self.destination.project

    @property
    def out(self) -> OutputDir:
        return self.destination.out

    @functools.cached_property
    def history(self) -> Published:
        return self.destination.history()

    def unstage(self, metapackage: bool) -> None:
        """Drop what an earlier run staged, so that it is not published in place of what failed."""
        with self.staging:
            for file in self.out.staged(self.version):
                if file.entry.serves(self.cell) and (metapackage or file.entry.platform != NOARCH):
                    file.unstage()

    def run(self, metapackage: bool) -> None:
        """Get, gate, build, try and stage. The metapackage is one file, so one cell makes it."""
        names = self.project.packages(self.version)
        wheels = self._wheels(names if metapackage else names[:1])
        history = line_history(self.project, self.version, self.cell.platform, self.history.files)
        gated = self._gated(wheels[0])
        tried = self._tried(wheels, history, gated) if "wheel" in self.options.kinds else []
        if "conda" in self.options.kinds and (packages := self._conda_packages(wheels)):
            if self.options.compile_conda:
                gated = self._gated(packages[0])
            else:
                same = check_binaries(packages[0], wheels[0])
                gated = [*gated, *self.prepared.add_checks(self.cell, packages[0], same)]
            tried += self._tried(packages, history, gated)
        if metapackage and self.options.rehearse:
            self._rehearse(wheels[0], history)
        with self.staging:
            for artifact, checks in tried:
                self._stage(artifact, checks)

    def _stage(self, artifact: Artifact, checks: Sequence[Check]) -> None:
        """Make `artifact` the cell's only staged file, unless another one is published."""
        for file in self.out.staged(self.version):
            entry = file.entry
            is_rival = (entry.kind, entry.name) == (artifact.kind, artifact.name)
            if is_rival and entry.serves(self.cell) and entry.sha256 != artifact.sha256:
                file.unstage()
        published = self._published(artifact.kind, artifact.name)
        if published is None or published.sha256 == artifact.sha256:
            self.prepared.staged.append(self.out.stage(artifact, checks, self.matrix))
            if artifact.name == self.project.binaries_package(self.version):
                stage_snapshot(self.out, artifact, [each.snapshot for each in self.prepared.gates])

    def _rehearse(self, binaries: Artifact, history: History) -> None:
        if (baseline := history.baseline(self.version)) is None:
            return
        builds = planned_builds(binaries, self.cell.python, history)
        rehearsal = rehearse(self.project, binaries, baseline, self.cell, builds, self.progress)
        self.prepared.rehearsal = rehearsal
        if rehearsal and rehearsal.status == "warning" and not self.destination.is_embedded:
            raise AbipinError(rehearsal.outcome.rstrip("."))
        if rehearsal and rehearsal.status == "failed":
            raise RefusedError(
                f"the patch would not fix {rehearsal.detail} Check the break's entry in "
                f"{self.project.file}"
            )

    def _wheels(self, names: Sequence[str]) -> list[Artifact]:
        self.progress(f"Getting the wheels for {self.cell}")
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
        self.progress(f"Building the wheel of {name} for {self.cell}", stage=True)
        self.prepared.add_notes(build.notes)
        wheel = build.run(self.out.log_file(self.version, self.cell, name))
        if not same_version(wheel.version, str(self.version)):
            raise AbipinError(
                f"{source.root}: builds {name} {wheel.version}, not {self.version}",
                "give that version, or change the source's",
            )
        return wheel

    def _gated(self, binaries: Artifact) -> list[Check]:
        project, cell = self.project, self.cell
        self.progress(f"Gating {binaries.name} {binaries.version} for {cell}", stage=True)
        selection = Selection(cell.python, cell.platform, project.provider.channels, project)
        result = gate(binaries.path, selection, published=self.history, progress=self.progress)
        gates = self.prepared.add_gate(cell, binaries.filename, result, project.file)
        self.progress("Checking the published consumers")
        dependents = check_dependents(project, binaries, cell.python)
        dependents = (replace(each, emulator=result.emulator) for each in dependents)
        return [gates, *self.prepared.add_checks(cell, binaries, dependents)]

    def _conda_packages(self, wheels: Sequence[Artifact]) -> list[Artifact]:
        """The conda packages: built now, or as published. None if all are published elsewhere."""
        origin = self.origin
        source = origin if self.options.compile_conda and isinstance(origin, Tree) else None
        build = plan_conda_build(self.project, self.cell, wheels, self.options.builder, source)
        self.prepared.add_notes(
            f"{file} differs from abipin.toml in a generated region, and abipin.toml was followed. "
            "Run abipin bump, or move the change out of the region."
            for file in build.overridden
        )
        entries = [self._published("conda", wheel.name) for wheel in wheels]
        for entry in filter(None, entries):
            self._require_same_pins(entry)
        if entries[0]:
            self._note_if_changed(entries[0], build.key, "recipe", self._raise_the_build_number)
        with self.staging:
            on_disk = [self.out.copy_of(entry) if entry else None for entry in entries]
        if all(entries):
            return [package for package in on_disk if package] if all(on_disk) else []
        self.progress(f"Building the conda package for {self.cell}", stage=True)
        built = build.run(self.out.log_file(self.version, self.cell, "conda"))
        return [old or new for old, new in zip(on_disk, built, strict=True)]

    def _tried(
        self, packages: Sequence[Artifact], history: History, of_binaries: Sequence[Check]
    ) -> list[tuple[Artifact, list[Check]]]:
        """Each of the packages, binaries first, with all its checks."""
        python, tried = self.cell.python, []
        # What goes to a real destination is tried with all that it requires, however large.
        in_full = not self.destination.is_embedded
        builds = planned_builds(packages[0], python, history)
        for count, package in enumerate(packages, start=1):
            checks = [check_pins(self.project, package)] if package.kind == "conda" else []
            checks += try_package(
                self.project, packages[:count], python, builds, self.progress, in_full=in_full
            )
            earlier = of_binaries if package is packages[0] else ()
            try:
                self.prepared.add_checks(self.cell, package, checks)
            except RefusedError as error:
                if package.kind == "wheel" or not self._published("conda", package.name):
                    raise
                fix = f"it is published, so to replace it {self._raise_the_build_number}"
                raise RefusedError(str(error), fix, detail=error.detail) from None
            tried.append((package, [*earlier, *checks]))
        return tried

    def _published(self, kind: Kind, name: str) -> Entry | None:
        """The cell's published file. A conda package of another build number does not count."""
        number = self.project.record(self.version).build_number
        entries = (each for each in self.published if (each.kind, each.name) == (kind, name))
        current = (each for each in entries if kind == "wheel" or each.build_number == number)
        return next((each for each in current if each.serves(self.cell)), None)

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
