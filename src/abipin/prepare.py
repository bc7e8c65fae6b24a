"""From wheels or source to staged files: for each cell get, gate, build, try and stage."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.history import History, line_history
from abipin.artifacts.refs import Selection
from abipin.build.cells import KINDS, Cell
from abipin.build.conda import plan_conda_build
from abipin.build.origins import ListedWheels, Origin, default_cell, open_origin
from abipin.build.recipes import Builder
from abipin.build.store import has_other_inputs
from abipin.build.wheels import WheelBuild
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError, RefusedError
from abipin.files import locked
from abipin.findings import UNKNOWN
from abipin.gates.run import GateResult, gate
from abipin.manifest import Check, Entry, Kind, Manifest, read_manifest
from abipin.publish import staging
from abipin.publish.layout import manifest_file, simple_folder
from abipin.publish.staging import Held
from abipin.report.groups import verdict
from abipin.toolchain.trees import Tree
from abipin.trials import contents
from abipin.trials.consumers import ConsumerBuild
from abipin.trials.dependents import check_dependents
from abipin.trials.run import planned_builds, try_package

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    kinds: tuple[Kind, ...] = KINDS  # what is staged
    builder: Builder = "rattler-build"
    native: bool = True  # from source: `build` and auditwheel here, not cibuildwheel
    compile_conda: bool = False  # from source: the source recipe, not the wheel repackaged


@dataclass(frozen=True)
class Outcome:
    """One check of one file."""

    cell: Cell
    filename: str
    check: Check


@dataclass(frozen=True)
class Prepared:
    gates: tuple[GateResult, ...]
    outcomes: tuple[Outcome, ...]
    staged: tuple[Held, ...]
    notes: tuple[str, ...]  # what the user should know, though it stops nothing
    refusal: AbipinError | None  # why it stopped; the cells before that one are staged

    @property
    def warnings(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.check.status == "warning"]


def prepare(
    project: Project,
    version: Version,
    source: str | Path,
    out: Path,
    cells: Sequence[Cell] = (),
    *,
    options: Options | None = None,
    destination: Manifest | None = None,
    extra_indexes: Sequence[str] = (),
    progress: Progress = lambda activity: None,
) -> Prepared:
    """Stage each cell's files under `out`; by default, this platform's for one Python.

    `source` is as for --from. `destination` is what a remote destination has already, and
    `extra_indexes` are where it serves wheels. What `out` has published always counts.
    A source that does not exist raises. Whatever goes wrong later is returned as the refusal.
    """
    progress(f"Looking for {project.provider.name} {version}")
    options = options or Options()
    origin = open_origin(project, version, source, out)
    if options.compile_conda and not isinstance(origin, Tree):
        raise AbipinError("--compile-conda needs a source to compile; name one with --from")
    indexes = (simple_folder(out).absolute().as_uri(), *extra_indexes)
    with locked(_lock_file(out)):
        taken = (*read_manifest(manifest_file(out)).of_version(version),)
        taken = (*destination.of_version(version), *taken) if destination else taken
        run = _Run(project, version, origin, out, options, taken, indexes, progress)
        refusal = run.all_cells(cells or [default_cell(project, version, origin)])
    return Prepared(
        tuple(run.gates), tuple(run.outcomes), tuple(run.staged), tuple(run.notes), refusal
    )


def _lock_file(out: Path) -> Path:
    from abipin.artifacts.cache import cache_key, cache_root

    return cache_root() / "locks" / cache_key(out.resolve())


@dataclass
class _Run:
    project: Project
    version: Version
    origin: Origin
    out: Path
    options: Options
    taken: Sequence[Entry]  # this version's published files, the remote destination's first
    indexes: Sequence[str]
    progress: Progress
    gates: list[GateResult] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    staged: list[Held] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def all_cells(self, cells: Sequence[Cell]) -> AbipinError | None:
        for cell in cells:
            try:
                self._cell(cell, with_metapackage=cell == cells[0])
            except AbipinError as error:
                # What an earlier run staged must not be published in the place of what failed.
                for held in staging.staged(self.out, self.version):
                    if (held.entry.platform, held.entry.python) == (cell.platform, cell.python):
                        staging.unstage(held)
                return error
        return None

    def _cell(self, cell: Cell, with_metapackage: bool) -> None:
        wheels = self._wheels(cell)[: None if with_metapackage else 1]
        gated = [self._gate(cell, wheels[0].path)]
        self.progress("Checking the published consumers")
        gated += self._noted(
            cell, wheels[0], check_dependents(self.project, wheels[0], cell.python)
        )
        history = line_history(self.project, self.version, cell.platform, self.indexes)
        builds = planned_builds(wheels[0], cell.python, history)
        tried = []
        if "wheel" in self.options.kinds:
            tried += self._tried(cell, wheels, history, builds, gated)
        if "conda" in self.options.kinds and (packages := self._conda_packages(cell, wheels)):
            if self.options.compile_conda:
                gated = [self._gate(cell, packages[0].path)]
                builds = planned_builds(packages[0], cell.python, history)
            else:
                same = contents.check_binaries(packages[0], wheels[0])
                gated = [*gated, *self._noted(cell, packages[0], same)]
            tried += self._tried(cell, packages, history, builds, gated)
        for artifact, checks in tried:
            self._stage(cell, artifact, checks)

    def _wheels(self, cell: Cell) -> list[Artifact]:
        """Binaries first."""
        self.progress(f"Getting the wheels for {cell}")
        if isinstance(self.origin, Tree):
            names = self.project.packages(self.version)
            return [self._wheel_from_source(cell, name, self.origin) for name in names]
        wheels = self.origin.fetch(cell)
        for wheel in wheels:
            entry = self._published("wheel", wheel.name, cell)
            if entry and entry.sha256 != wheel.sha256:
                raise RefusedError(
                    f"{wheel.path}: is not the {entry.filename} that is published already; "
                    "a published wheel cannot change, so release a new version"
                )
        for name in self.project.packages(self.version)[len(wheels) :]:
            self._note(f"{self.origin.where} has no wheel of {name}, so none is released.")
        return wheels

    def _wheel_from_source(self, cell: Cell, name: str, source: Tree) -> Artifact:
        build = WheelBuild(self.project, self.version, name, cell, source, self.options.native)
        entry = self._published("wheel", name, cell)
        if entry is None:
            self.progress(f"Building the wheel of {name} for {cell}")
            return build.run(self._log(cell, name))
        if has_other_inputs(entry.sha256, build.key):
            self._note(
                f"{entry.filename} is published, so it was not rebuilt, though its source has "
                "changed; release the change as a new version."
            )
        return self._on_disk(entry) or self._from_index(cell, entry)

    def _from_index(self, cell: Cell, entry: Entry) -> Artifact:
        from abipin.artifacts.indexes import wheels_on_page

        pages = (f"{index.rstrip('/')}/{entry.name}/" for index in self.indexes)
        listed = [file for page in pages for file in wheels_on_page(page, entry.name)]
        files = [file for file in listed if file.sha256 == entry.sha256]
        return ListedWheels("the destination", {entry.name: files}).fetch(cell)[0]

    def _gate(self, cell: Cell, file: Path) -> Check:
        selection = Selection(cell.python, cell.platform, self.project.provider.channels)
        result = gate(
            self.project, file, selection, extra_indexes=self.indexes, progress=self.progress
        )
        self.gates.append(result)
        notable = tuple(finding for finding in result.findings if finding.severity != "info")
        check = Check(
            "gates", "failed" if result.exit_code else "passed", verdict(notable), notable
        )
        self.outcomes.append(Outcome(cell, file.name, check))
        if breaks := [finding for finding in notable if finding.blocks]:
            raise RefusedError(
                f"{result.title} is stopped by {len(breaks)} undeclared "
                f"break{'s' * (len(breaks) > 1)}, first {breaks[0].rule} in {breaks[0].subject}; "
                f"mend {'them' if len(breaks) > 1 else 'it'}, or declare the break in "
                f"{self.project.file}"
            )
        if result.exit_code:
            blind = next(each for each in notable if each.rule == UNKNOWN and not each.accepted)
            raise AbipinError(f"{result.title} could not be gated. {blind.cause} {blind.fix}")
        return check

    def _conda_packages(self, cell: Cell, wheels: Sequence[Artifact]) -> list[Artifact]:
        """Published ones as they are, since no two builds are the same. None if all are remote."""
        source = self.origin if self.options.compile_conda else None
        assert not isinstance(source, ListedWheels)
        build = plan_conda_build(self.project, cell, wheels, self.options.builder, source)
        entries = [self._published("conda", wheel.name, cell) for wheel in wheels]
        for entry in filter(None, entries):
            self._require_same_pins(entry)
        if entries[0] and has_other_inputs(entries[0].sha256, build.key):
            self._note(
                f"{entries[0].filename} is published, so it was not rebuilt, though its recipe "
                f"has changed; to rebuild it, {self._raise_the_build_number}."
            )
        on_disk = [entry and self._on_disk(entry) for entry in entries]
        if all(entries):
            return list(filter(None, on_disk)) if all(on_disk) else []
        self.progress(f"Building the conda package for {cell}")
        built = build.run(self._log(cell, "conda"))
        return [old or new for old, new in zip(on_disk, built, strict=True)]

    def _require_same_pins(self, entry: Entry) -> None:
        promised = contents.pins_text(run_exports(self.project, self.version))
        recorded = next((each.detail for each in entry.checks if each.name == contents.PINS), None)
        if recorded not in (None, promised):
            raise RefusedError(
                f"{entry.filename} is published with the pins '{recorded}', and they would now be "
                f"'{promised}'; {self._raise_the_build_number}"
            )

    @property
    def _raise_the_build_number(self) -> str:
        number = self.project.record(self.version).build_number + 1
        return f"raise the build number: `abipin bump {self.version} --build-number {number}`"

    def _tried(
        self,
        cell: Cell,
        packages: Sequence[Artifact],
        history: History,
        builds: Sequence[ConsumerBuild],
        of_binaries: Sequence[Check],
    ) -> list[tuple[Artifact, list[Check]]]:
        tried = []
        for count, package in enumerate(packages, start=1):
            checks = [contents.check_pins(self.project, package)] if package.kind == "conda" else []
            checks += try_package(packages[:count], cell.python, history, builds, self.progress)
            earlier = of_binaries if package is packages[0] else ()
            tried.append((package, [*earlier, *self._noted(cell, package, checks)]))
        return tried

    def _noted(self, cell: Cell, artifact: Artifact, checks: Iterable[Check]) -> list[Check]:
        """The checks, once they are recorded and none has failed."""
        checks = list(checks)
        self.outcomes += [Outcome(cell, artifact.path.name, check) for check in checks]
        for check in checks:
            if check.status == "failed":
                cause, _, log = check.detail.partition("\n")
                raise RefusedError(f"{artifact.path.name} failed '{check.name}': {cause}", log)
        return checks

    def _stage(self, cell: Cell, artifact: Artifact, checks: Sequence[Check]) -> None:
        published = self._published(artifact.kind, artifact.name, cell)
        kept = None
        for held in staging.staged(self.out, self.version):
            if _fills(held.entry, artifact.kind, artifact.name, cell):
                is_same = held.entry.sha256 == artifact.sha256 and held.is_intact
                if is_same and _statuses(held.entry.checks) == _statuses(checks):
                    kept = held
                else:
                    staging.unstage(held)
        if published is None or published.sha256 == artifact.sha256:
            self.staged.append(kept or staging.stage(self.out, artifact, checks))

    def _published(self, kind: Kind, name: str, cell: Cell) -> Entry | None:
        number = self.project.record(self.version).build_number
        filling = (entry for entry in self.taken if _fills(entry, kind, name, cell))
        return next(
            (each for each in filling if kind == "wheel" or each.build_number == number), None
        )

    def _on_disk(self, entry: Entry) -> Artifact | None:
        copies = (
            *staging.published(self.out, self.version),
            *staging.staged(self.out, self.version),
        )
        same = (held for held in copies if held.entry.sha256 == entry.sha256 and held.is_intact)
        return next((held.artifact() for held in same), None)

    def _log(self, cell: Cell, step: str) -> Path:
        return self.out / "logs" / f"{self.version}-{cell.platform}-py{cell.python}-{step}.log"

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _fills(entry: Entry, kind: Kind, name: str, cell: Cell) -> bool:
    is_package = (entry.kind, entry.name) == (kind, name)
    return is_package and staging.fits(entry, cell.platform, cell.python)


def _statuses(checks: Iterable[Check]) -> list[tuple[str, str]]:
    return [(check.name, check.status) for check in checks]
