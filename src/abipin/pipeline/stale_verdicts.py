"""Whether the gates' verdict on a staged file still holds, and gating it again if not."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
from packaging.version import Version

from abipin.config.model import Project
from abipin.errors import RefusedError
from abipin.gates.acceptance import declarations_of
from abipin.gates.run import gate
from abipin.manifest import GATES, Entry, GateBasis
from abipin.pipeline.prepared import Prepared
from abipin.platforms import Cell, host_python
from abipin.progress import progress
from abipin.publish.destination import Destination
from abipin.publish.upload import Upload
from abipin.sources.baseline import Published, line_history
from abipin.sources.refs import Selection
from abipin.toolchain.runners import can_run


def with_current_verdicts(destination: Destination, uploads: Sequence[Upload]) -> list[Upload]:
    """The uploads, each gated against the destination and abipin.toml as they are now."""
    project, published, current = destination.project, None, []
    for upload in uploads:
        entry, version = upload.entry, Version(upload.entry.version)
        gated = next((check for check in entry.checks if check.name == GATES), None)
        if upload.action == "publish" and project.is_broken(version):
            reason = project.line(version).broken[version]
            raise RefusedError(
                f"{project.file}: lists {version} as broken ({reason})",
                "release the repair under a new version, or take this one off the list",
            )
        if upload.action == "publish" and gated:
            published = published or destination.history()
            if why := _why_outdated(project, entry, gated.basis, published):
                upload = _gated_again(destination, upload, published, why)
        current.append(upload)
    return current


def _why_outdated(
    project: Project, entry: Entry, basis: GateBasis | None, published: Published
) -> str | None:
    version = Version(entry.version)
    if basis is None or basis.declarations != declarations_of(project, version):
        return f"{project.file.name} has changed since it was gated"
    history = line_history(project, version, entry.platform, published.files)
    history.require_earlier(version, published.versions)
    due = [history.baseline(version), history.successor(version)]
    gated = [Version(each) for each in (basis.baseline, basis.successor) if each]
    for other in filter(None, due):
        if other not in gated:
            return f"it was not gated against {other}"
    for other in history.interim(version, published.versions):
        if other not in map(Version, basis.interim):
            return f"it was not gated against {other}"
    return None


def _gated_again(
    destination: Destination, upload: Upload, published: Published, why: str
) -> Upload:
    project, entry = destination.project, upload.entry
    if not can_run(entry.platform):
        fix = f"run `abipin build {entry.version}{destination.option}` again on {entry.platform}"
        raise RefusedError(f"{entry.filename}: its verdict is out of date, as {why}", fix)
    progress(f"Gating {entry.filename} again, as {why}", stage=True)
    cell = Cell(entry.platform, entry.python or host_python())
    selection = Selection(cell.python, cell.platform, project.provider.channels, project)
    result = gate(upload.file.path, selection, published=published)
    fresh = Prepared().add_gate(cell, entry.filename, result, project.file)
    checks = tuple(fresh if check.name == GATES else check for check in entry.checks)
    file = replace(upload.file, entry=msgspec.structs.replace(entry, checks=checks))
    return replace(upload, file=file)
