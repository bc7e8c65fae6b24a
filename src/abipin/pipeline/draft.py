"""The files of a GitHub Release: notes, the source archive with its checksum, and the report."""

import shutil
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.version import Version

from abipin.building.origins import INDEX, UPSTREAM, open_origin, upstream_tarball
from abipin.building.recipes import source_url
from abipin.building.source_archive import write_source_archive
from abipin.config.model import Project
from abipin.config.promises import promise, run_exports
from abipin.files import copy_atomic, sha256_of, write_atomic
from abipin.manifest import Check, Status
from abipin.manifest.served import PIN_KEYS
from abipin.patches.diff import FileDiff
from abipin.pipeline.deploy import Deployed, deploy
from abipin.process import redact
from abipin.progress import caution, progress
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver
from abipin.report.audit import with_plan
from abipin.report.page import Page, Stage, render_page
from abipin.report.release_notes import ReleaseFacts, release_notes
from abipin.specs import admits, name_of
from abipin.toolchain.trees import Tree
from abipin.versions import version_or_none


@dataclass(frozen=True)
class Draft:
    tag: str
    title: str
    prerelease: bool
    notes: Path
    assets: Sequence[Path]


def write_draft(
    destination: Destination,
    version: Version,
    source: str,
    allow: Collection[Waiver] = (),
) -> Draft:
    """Write draft/ in the output folder, for staged files that the destination would take.

    `source` is as for --from. Nothing is uploaded.
    """
    project, folder = destination.project, destination.out.path / "draft"
    deployed = deploy(destination, version, dry_run=True, allow=allow)
    checks = [check for file in deployed.files for check in file.entry.checks]
    facts = _facts(destination, version, checks, deployed)
    title = f"{project.provider.name} {version}"
    if deployed.is_withdrawn:
        caution(
            f"{title} is withdrawn from {destination.where}, so its notes have no install command"
        )
    page = _page(title, facts, checks)
    page = with_plan(page, deployed.patch.plan) if deployed.patch else page

    assets = folder / "assets"
    shutil.rmtree(assets, ignore_errors=True)
    progress("packing the source")
    if archive := _source_archive(destination, version, source, assets):
        checksum = f"{sha256_of(archive)}  {archive.name}\n"
        write_atomic(assets / f"{archive.name}.sha256sum", checksum)
    write_atomic(assets / "report.html", render_page(page))
    write_atomic(folder / "notes.md", release_notes(facts))
    listed = sorted(assets.iterdir())
    tag = project.tags.pattern.replace("{version}", str(version))
    return Draft(tag, title, version.is_prerelease, folder / "notes.md", listed)


def _facts(
    destination: Destination, version: Version, checks: Sequence[Check], deployed: Deployed
) -> ReleaseFacts:
    compared = {check.basis.baseline for check in checks if check.basis}
    baselines = sorted(Version(each) for each in compared if each)
    project, patched = destination.project, deployed.patch.plan.diff if deployed.patch else ()
    there = {version_or_none(each.version) for each in destination.manifest().entries}
    before = baselines or sorted(each for each in there if each and each < version)[-1:]
    return ReleaseFacts(
        project,
        version,
        baselines=baselines,
        findings=list(dict.fromkeys(each for check in checks for each in check.findings)),
        patched=[each.file for each in patched if _parts(project, each, version, before)],
        commands={name: redact(text) for name, text in deployed.commands.items()},
    )


def _parts(project: Project, diff: FileDiff, version: Version, before: Sequence[Version]) -> bool:
    """Whether a patched pin ends or starts at this release, and so is no other release's doing."""
    keyed = (line.partition(": ") for line in diff.added)
    specs = (spec for key, _, spec in keyed if key in PIN_KEYS)
    own = [spec for spec in specs if name_of(spec) in project.provider.names]
    verdicts = {all(admits(spec, each) for spec in own) for each in (version, *before)}
    return len(verdicts) > 1


def _page(title: str, facts: ReleaseFacts, checks: Sequence[Check]) -> Page:
    """The report of all cells, each outcome of a check once."""
    stages = dict.fromkeys(Stage(each.name, each.status, redact(each.cause)) for each in checks)
    has_warnings = any(each.status == "warning" for each in checks)
    status: Status = "warning" if has_warnings else "passed"
    promised = f"It promises {promise(facts.project, facts.version).pep440}."
    return Page(
        title=title,
        status=status,
        verdict="Passed with warnings" if has_warnings else "Passed",
        stages=tuple(stages),
        findings=tuple(facts.findings),
        pins=dict.fromkeys(run_exports(facts.project, facts.version), promised),
        notes=tuple(dict.fromkeys(each.note for each in checks if each.note)),
        commands=facts.commands,
    )


def _source_archive(
    destination: Destination, version: Version, source: str, folder: Path
) -> Path | None:
    """Put the archive in `folder`, under the name that build.source_url gives it."""
    project, given = destination.project, Path(source).expanduser()
    url, recorded = source_url(project, version), project.record(version).sha256
    name = unquote(urlsplit(url).path).rpartition("/")[2] if url else None
    is_path = source not in (INDEX, UPSTREAM)
    is_source = is_path and isinstance(
        open_origin(project, version, given, destination.out.path), Tree
    )
    if is_source and given.is_dir():
        archive = folder / (name or f"{project.provider.name}-{version}.tar.gz")
        write_source_archive(given, archive)
    elif is_source or source == UPSTREAM or (url and recorded):
        existing = given if is_source else upstream_tarball(project, version)
        archive = folder / (name or existing.name)
        copy_atomic(existing, archive)
    else:
        caution(f"the draft has no source archive; if {version} has a source, name it with --from")
        return None
    if recorded and recorded != sha256_of(archive):
        caution(
            f"{archive.name} is not the archive whose sha256 {project.file} records; once it is "
            f"published, run `abipin bump {version}`"
        )
    return archive
