"""Taking a release off offer, and putting it back. No file is ever deleted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.artifacts.platforms import conda_python
from abipin.channel.verify import UNINSTALLABLE, verify
from abipin.config.model import Project
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.manifest import Manifest, Withdrawal
from abipin.patches.repodata import Instructions, Repodata, records_of
from abipin.process import redact
from abipin.publish.conda_server import ServerChannel
from abipin.publish.manual import manual_steps
from abipin.publish.removals import Removals, patched, removals, with_removals
from abipin.publish.site import Site, at_site, other_channels, platforms_of
from abipin.publish.targets import OwnedChannel
from abipin.versions import same_version

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    version: Version
    reason: str = ""
    build: str | None = None
    undo: bool = False

    @property
    def withdrawal(self) -> Withdrawal:
        return Withdrawal(str(self.version), " ".join(self.reason.split()), self.build)

    def applied_to(self, manifest: Manifest) -> Manifest:
        """Undoing a whole release also undoes the withdrawals of its builds."""
        kept = [each for each in manifest.withdrawals if not self._replaces(each)]
        return manifest.with_withdrawals(kept if self.undo else [*kept, self.withdrawal])

    def _replaces(self, earlier: Withdrawal) -> bool:
        same_build = earlier.build == self.build or (self.undo and self.build is None)
        return same_build and same_version(earlier.version, str(self.version))


@dataclass(frozen=True)
class Preview:
    wheels: tuple[str, ...]
    packages: tuple[str, ...]  # as "subdir/filename"
    stranded: tuple[str, ...]  # the dependents that could no longer be installed
    unchecked: str | None = None  # why those are not known
    emptied: tuple[str, ...] = ()  # the cells that withdrawing one build would leave without any


def preview(
    project: Project,
    request: Request,
    out: Path,
    to: str | None = None,
    progress: Progress = lambda activity: None,
) -> Preview:
    """What a request would touch. Changes nothing."""

    def work(site: Site) -> Preview:
        progress(f"reading the destination {site.name}")
        listed = site.index.listing(project.provider.names, ()) if site.index else []
        wheels = tuple(sorted(file.filename for file in listed if request.withdrawal.covers(file)))
        repodata, in_force = _channel_state(project, site, request.version)
        gone = removals(project.provider.names, repodata, _only(request))
        _require_sense(site, request, found=bool(wheels or _keys(gone)))
        if request.undo:
            return Preview(wheels, _keys(gone), ())
        served, others = patched(repodata, in_force), other_channels(project, site)
        emptied = _emptied(request, served, gone) if request.build else ()
        try:
            findings = verify(served, with_removals({}, gone), others, progress=progress)
        except NetworkError as error:
            return Preview(wheels, _keys(gone), (), redact(str(error)), emptied)
        stranded = {str(each.module) for each in findings if each.rule == UNINSTALLABLE}
        return Preview(wheels, _keys(gone), tuple(sorted(stranded)), None, emptied)

    return at_site(project, out, to, work, writes=False)


def withdraw(project: Project, request: Request, out: Path, to: str | None = None) -> list[str]:
    """Carry out a request; returns the steps that only a person can take.

    The patch in force is edited, not planned anew: a withdrawal must not wait for an audit.
    """

    def work(site: Site) -> list[str]:
        names = project.provider.names
        owned = {each: each.instructions() for each in site.owned_channels()}
        # The manifest first: from then on, every patch run keeps the files out.
        manifest = site.ledger.update(request.applied_to)
        for channel, in_force in owned.items():
            repodata = channel.unpatched(())
            restored = removals(names, repodata, _only(request))
            channel.serve(with_removals(in_force, removals(names, repodata, manifest), restored))
        if site.index:
            site.index.refresh(manifest)
        return manual_steps(project, site, request.withdrawal, request.undo)

    return at_site(project, out, to, work, writes=True)


def _only(request: Request) -> Manifest:
    return Manifest(withdrawals=(request.withdrawal,))


def _emptied(request: Request, served: Mapping[str, Repodata], gone: Removals) -> tuple[str, ...]:
    """The release's cells whose every served build is among the removals."""
    is_emptied: dict[str, bool] = {}
    for subdir, records in served.items():
        for filename, record in records_of(records):
            if same_version(record["version"], str(request.version)):
                python = conda_python(record.get("depends", ()), record["build"])[0]
                cell = " ".join(filter(None, (record["name"], subdir, python)))
                is_emptied[cell] = is_emptied.get(cell, True) and filename in gone.get(subdir, ())
    return tuple(sorted(cell for cell in is_emptied if is_emptied[cell]))


def _keys(gone: Removals) -> tuple[str, ...]:
    return tuple(sorted(f"{subdir}/{name}" for subdir, names in gone.items() for name in names))


def _channel_state(
    project: Project, site: Site, version: Version
) -> tuple[dict[str, Repodata], Mapping[str, Instructions]]:
    """Repodata that lists withdrawn files too where it can, and the patch on top of it."""
    channel = site.channel_for(version)
    if isinstance(channel, OwnedChannel):
        return channel.unpatched(()), channel.instructions()
    return channel.served(platforms_of(project)) if isinstance(channel, ServerChannel) else {}, {}


def _require_sense(site: Site, request: Request, found: bool) -> None:
    what = f"{request.version} build {request.build}" if request.build else request.version
    recorded = {
        each.build
        for each in site.ledger.read().withdrawals
        if same_version(each.version, str(request.version))
    }
    # A server's channel no longer lists what was withdrawn from it.
    is_hidden = request.undo and isinstance(site.channel, ServerChannel)
    if not (found or is_hidden or request.build in recorded):
        raise NotFoundError(f"the destination {site.name} has no {what}; check --out and --to")
    if request.undo and request.build and None in recorded:
        raise AbipinError(f"{request.version} is withdrawn as a whole; undo that, without --build")
