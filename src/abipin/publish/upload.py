"""What one run sends to a destination, and every reason not to send it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from packaging.version import Version

from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.manifest import KINDS, Entry, Kind, Manifest, read_manifest
from abipin.packages.package import Package
from abipin.platforms import NOARCH, SOURCE, python_fits
from abipin.progress import progress
from abipin.publish.backends.base import Target, name_taken
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir, StagedFile, pythons_tried
from abipin.sources.release_cells import known_cells, line_cells
from abipin.text import some_of
from abipin.versions import parse_version, same_version

Waiver = Literal[
    "incomplete", "warnings", "unpatched", "uninstallable", "unproved", "lint", "closed", "lifting"
]
Action = Literal["publish", "skip", "withdrawn"]
# The sdist after the wheels, or pip would compile it while they are on their way.
_ORDER: tuple[Kind, ...] = ("wheel", "sdist", "conda")


@dataclass(frozen=True)
class Upload:
    file: StagedFile
    target: Target
    action: Action  # "skip" where the destination has it already

    @property
    def entry(self) -> Entry:
        """The manifest's entry for the file."""
        return self.file.entry


def only_staged_version(out: OutputDir) -> Version:
    """The version that is staged. Raises unless there is exactly one."""
    _require_no_strays(out)
    versions = sorted({parse_version(file.entry.version) for file in out.staged()})
    if not versions:
        raise _not_built(out, None, f"{out.staging}: nothing is staged", out.option)
    if len(versions) > 1:
        listed = some_of([str(version) for version in reversed(versions)])
        raise AbipinError(f"{out.staging}: holds {listed}", "name the version to publish")
    return versions[0]


def gated_files(destination: Destination, version: Version) -> list[StagedFile]:
    """The latest build of each of a release's files, all of them intact and checked."""
    out, provider = destination.out, destination.project.provider
    _require_no_strays(out)
    by_key = {file.entry.key: file for file in out.published(version)}
    by_key |= {file.entry.key: file for file in out.staged(version)}
    own = [each.entry for each in by_key.values() if each.entry.name in provider.names]
    if not own:
        cause = f"{out.staging}: has no file of {provider.name} {version}"
        raise _not_built(out, version, cause, destination.option)
    files = [by_key[entry.key] for entry in latest_builds(own)]
    for file in files:
        _require_gated(file)
    return files


def _not_built(out: OutputDir, version: Version | None, cause: str, option: str) -> NotFoundError:
    if refusal := out.refusal(version):
        return NotFoundError(f"{cause}, since the last build failed: {refusal}", "then build again")
    build = f"abipin build {version or 'VERSION'}{option}"
    fix = f"run `{build}` first, with --from if it is not on the index"
    return NotFoundError(cause, f"{fix}; if it was built into another folder, name that with --out")


def latest_builds(entries: Iterable[Entry]) -> list[Entry]:
    """Of one release's entries, those that no higher build number replaces."""
    ordered = sorted(entries, key=lambda entry: entry.build_number)
    highest = {_place(entry): entry.build_number for entry in ordered}
    return [entry for entry in ordered if entry.build_number == highest[_place(entry)]]


def plan_uploads(
    destination: Destination, files: Sequence[StagedFile], manifest: Manifest
) -> list[Upload]:
    """What the destination takes, in the order of publishing. Refuses a name that is taken."""
    recorded = {entry.key: entry.sha256 for entry in manifest.entries}
    uploads = []
    for kind in _ORDER:
        of_kind = [file for file in files if file.entry.kind == kind]
        target = destination.target_for(kind, of_kind[0].entry.version) if of_kind else None
        if target is None or not target.takes_uploads:
            continue
        there = target.hashes([file.entry for file in of_kind])
        for file in of_kind:
            key, sha256 = file.entry.key, file.entry.sha256
            if there.get(key, sha256) != sha256 or recorded.get(key, sha256) != sha256:
                raise name_taken(target, file.entry, "nothing was published")
            action: Action = "skip" if key in there else "publish"
            withdrawn = manifest.withdrawal_of(file.entry)
            uploads.append(Upload(file, target, "withdrawn" if withdrawn else action))
        new = (each for each in uploads if each.entry.kind == kind and each.action == "publish")
        target.require_room_for([each.entry for each in new])
    return sorted(uploads, key=lambda upload: (*_batch(upload), upload.entry.key))


def without_closed(
    uploads: Sequence[Upload], allow: Collection[Waiver]
) -> tuple[list[Upload], list[str]]:
    """Refuse files that a target no longer takes; or leave out all its new ones, with a note."""
    new = [upload for upload in uploads if upload.action == "publish"]
    kept, notes = list(uploads), []
    for target in dict.fromkeys(upload.target for upload in new):
        own = [upload for upload in new if upload.target is target]
        releases = sorted({(upload.entry.name, upload.entry.version) for upload in own})
        if why := next(filter(None, (target.why_closed(*each) for each in releases)), None):
            names = some_of([upload.entry.filename for upload in own], 2)
            if "closed" not in allow:
                raise closed_to(target, names, why)
            kept = [upload for upload in kept if upload not in own]
            notes.append(f"Not sent to {target.url}, as {why}: {names}.")
    return kept, notes


def closed_to(target: Target, what: str, why: str) -> RefusedError:
    """The refusal of files that a target no longer takes."""
    return RefusedError(
        f"{target.url} will not take {what}, as {why}",
        "release a new version, or pass --allow closed to publish only the rest",
    )


def check_publishable(
    destination: Destination, uploads: Sequence[Upload], allow: Collection[Waiver]
) -> None:
    """Refuse a file that is withdrawn here, or whose checks did not all pass."""
    out = destination.out
    here = read_manifest(out.manifest).part_of(destination.project.provider.names)
    for entry in (upload.entry for upload in uploads if upload.action == "publish"):
        if withdrawal := here.withdrawal_of(entry):
            raise RefusedError(
                f"{entry.filename}: is withdrawn in {out.path} ({withdrawal.reason})",
                "release a new version, or run "
                f"`abipin withdraw {entry.version} --undo{out.option}`",
            )
        doubts = [check for check in entry.checks if check.status == "warning"]
        if all(check.status == "skipped" for check in entry.checks):
            doubts = list(entry.checks)
        if doubts and "warnings" not in allow:
            raise RefusedError(
                f"{entry.filename}: its check '{doubts[0].name}' did not pass "
                f"({doubts[0].detail or doubts[0].status})",
                "fix that, or pass --allow warnings",
            )


def require_complete(
    project: Project, version: Version, destination: Destination, uploads: Sequence[Upload]
) -> None:
    """Refuse a release unless every cell is in this run, or at the destination already."""
    entries = [upload.entry for upload in uploads]
    expected = expected_files(project, version, entries)
    require_nothing_missing(
        project, version, missing_files(destination, version, expected, entries)
    )


def missing_files(
    destination: Destination,
    version: Version,
    expected: Sequence["ExpectedFile"],
    entries: Sequence[Entry],
) -> list[str]:
    """The `expected` files that are neither at the destination, nor among `entries` and tried."""
    missing = []
    for kind in _ORDER:
        target = destination.target_for(kind, version)
        if target is None or not target.takes_uploads:
            continue
        own = [entry for entry in entries if entry.kind == kind]
        wanted = [cell for cell in expected if kind in cell.kinds]
        if unfilled := [cell for cell in wanted if not any(map(cell.is_filled_by, own))]:
            listed = destination.holdings(target)
            there = [file for file in listed if same_version(file.version, str(version))]
            missing += [
                f"{cell} ({kind}{', not tried there' if any(map(cell.matches, own)) else ''})"
                for cell in unfilled
                if not any(map(cell.matches, there))
            ]
    return missing


def require_nothing_missing(project: Project, version: Version, missing: Sequence[str]) -> None:
    """Refuse a release that lacks these files."""
    if missing:
        raise RefusedError(
            f"{project.provider.name} {version} lacks {some_of(missing)}",
            "build the rest, with --python all on each platform; or shorten the pythons and "
            f"platforms of line {project.line_name(version)} in {project.file.name}; "
            "or pass --allow incomplete",
        )


def send(destination: Destination, uploads: Sequence[Upload]) -> None:
    """Upload in batches, each of which is read back and listed before the next one starts.

    Files that are already there go through the last steps too, which completes a killed run.
    """
    for batch in sorted({_batch(upload) for upload in uploads}):
        together = [upload for upload in uploads if _batch(upload) == batch]
        target = together[0].target
        new = [upload.file for upload in together if upload.action == "publish"]
        for file in new:
            progress(f"publishing {file.entry.key}")
            target.store(file)
        for entry in (file.entry for file in new):
            progress(f"reading back {entry.key}")
            if target.read_back(entry) != entry.sha256:
                raise AbipinError(
                    f"{target.url} gives other bytes for {entry.key} than were sent",
                    "withdraw the release, and tell whoever runs the server",
                )
        entries = [upload.entry for upload in together if upload.action != "withdrawn"]
        target.refresh(destination.update_manifest(partial(Manifest.with_entries, entries=entries)))


def _batch(upload: Upload) -> tuple[bool, int]:
    """The upload's place in the order: binaries before the metapackage that needs them."""
    return upload.entry.platform in (NOARCH, SOURCE), _ORDER.index(upload.entry.kind)


def _place(entry: Entry) -> tuple[object, ...]:
    return entry.kind, entry.name, entry.platform, entry.python


def _require_no_strays(out: OutputDir) -> None:
    if found := out.strays():
        raise RefusedError(
            f"{found[0]}: is in no manifest, so it was not gated",
            "remove it, or stage it with abipin build",
        )


def _require_gated(file: StagedFile) -> None:
    if not file.is_intact:
        raise RefusedError(
            f"{file.path}: is missing, or not the file that was gated", "run abipin build again"
        )
    if not file.entry.checks:
        raise RefusedError(f"{file.path}: has been through no check", "run abipin build again")
    if failed := file.entry.failed:
        raise RefusedError(
            f"{file.path}: failed its check '{failed[0].name}' ({failed[0].detail})",
            "fix that, and run abipin build again",
        )


@dataclass(frozen=True)
class ExpectedFile:
    """One package in one cell of the matrix. The metapackage, like an sdist, has a single one."""

    name: str
    platform: str
    python: str | None
    wheels_only: bool = False

    def __str__(self) -> str:
        return " ".join(filter(None, (self.name, self.platform, self.python)))

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The kinds that it comes in, that of the index first."""
        if self.platform == SOURCE:
            return ("sdist",)
        return ("wheel",) if self.wheels_only else KINDS

    def is_filled_by(self, entry: Entry) -> bool:
        """Whether the entry matches, and was tried in this cell. Early ones do not say where.

        A pure package is tried in one cell, as conda-forge tries a noarch one.
        """
        tried = pythons_tried(entry) if entry.platform != NOARCH else ()
        return self.matches(entry) and (not tried or self.python in (None, *tried))

    def matches(self, file: Entry | Package) -> bool:
        """Whether a listed file is the one that is expected."""
        platforms = (file.platform,) if isinstance(file, Entry) else file.platforms
        fits = self.python is None or python_fits(self.python, file.python, file.or_later)
        is_pure = NOARCH in platforms and self.platform != SOURCE
        return file.name == self.name and (is_pure or self.platform in platforms) and fits


def expected_files(
    project: Project, version: Version, entries: Iterable[Entry]
) -> list[ExpectedFile]:
    """The files that a release should have, by the matrix that its `entries` record, if any."""
    built = {cell for entry in entries for cell in entry.matrix}
    return expected_by_matrix(project, version, built)


def expected_by_matrix(
    project: Project, version: Version, built: Collection[str]
) -> list[ExpectedFile]:
    """The files that a release should have. `built` is as `Entry.matrix`, and may be empty."""
    line = project.line(version)
    binaries, *metapackage = project.packages(version)
    if built and f"{NOARCH}/" not in built:
        metapackage = []  # some binaries are released without one
    if not line.pythons:
        expected = [ExpectedFile(binaries, platform, None) for platform in line.platforms]
    else:
        cells = [cell for cell in line_cells(line) if f"{cell.platform}/{cell.python}" in built]
        expected = [
            ExpectedFile(binaries, cell.platform, cell.python)
            for cell in cells or known_cells(project, version)
        ]
    expected = [replace(each, wheels_only=each.platform in line.wheels_only) for each in expected]
    expected += [ExpectedFile(name, NOARCH, None) for name in metapackage]
    if f"{SOURCE}/" in built:
        expected += [ExpectedFile(name, SOURCE, None) for name in (binaries, *metapackage)]
    return expected
