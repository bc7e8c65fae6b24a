"""From staged files to a destination: plan the patch, prove it, serve it, then publish."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from abipin.config.model import Break, Project
from abipin.config.promises import promise, require_reasons, run_exports
from abipin.errors import RefusedError
from abipin.manifest import KINDS, Entry, Manifest, Withdrawal
from abipin.pipeline.abi3 import try_in_every_cell
from abipin.pipeline.patch_step import Patch, PatchStep
from abipin.pipeline.stale_verdicts import with_current_verdicts
from abipin.progress import progress
from abipin.publish.declarations import missing_breaks, project_record, with_breaks
from abipin.publish.destination import Destination
from abipin.publish.outdir import StagedFile
from abipin.publish.snapshots import publish_snapshots
from abipin.publish.upload import (
    Upload,
    Waiver,
    check_publishable,
    gated_files,
    plan_uploads,
    require_complete,
    send,
    without_closed,
)
from abipin.text import some_of
from abipin.trials.installs import INSTALLS, install_command
from abipin.trials.packages import pins_text


@dataclass(frozen=True)
class Deployed:
    destination: str  # its name
    where: str  # as messages call it
    files: tuple[Upload, ...]  # in the order of publishing
    patch: Patch | None  # None where there is no channel, or none that needs looking at
    commands: Mapping[str, str]  # how to install the release, under "conda" and "pip"
    dry_run: bool
    notes: tuple[str, ...] = ()

    @property
    def published(self) -> list[Entry]:
        """The files that this run published, or in a dry run would."""
        return [file.entry for file in self.files if file.action == "publish"]

    @property
    def is_withdrawn(self) -> bool:
        """Whether every file of the release is withdrawn there."""
        return {file.action for file in self.files} == {"withdrawn"}

    @property
    def changed(self) -> bool:
        """Whether a file or the patch was new."""
        return bool(self.published or (self.patch and self.patch.is_new))


def deploy(
    destination: Destination,
    version: Version | None,
    *,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
) -> Deployed:
    """Publish the staged files of `version`, or with None only the patch.

    Every refusal comes before the first write. Any other failure is fixed by running again.
    """
    require_reasons(destination.project)
    if version:
        try_in_every_cell(destination, version)
    files = gated_files(destination, version) if version else []
    run = _Deployment(destination.project, version, destination, dry_run, allow)
    return destination.run(lambda: run.deploy(files), writes=not dry_run)


def deploy_caps_for(
    destination: Destination,
    restoring: Withdrawal,
    dry_run: bool,
    allow: Collection[Waiver],
) -> Deployed:
    """Serve the patch that withdrawn files need, proved as if they were on offer again."""
    require_reasons(destination.project)
    run = _Deployment(destination.project, None, destination, dry_run, allow, restoring)
    return destination.run(lambda: run.deploy([]), writes=not dry_run)


@dataclass(frozen=True)
class _Deployment:
    project: Project
    version: Version | None
    destination: Destination
    dry_run: bool
    allow: Collection[Waiver]
    restoring: Withdrawal | None = None
    missing: Sequence[Break] = ()  # the destination's breaks that abipin.toml lacks
    dropped: Sequence[Break] = ()  # the same, where --allow lifting drops them

    @property
    def bound(self) -> Project:
        """The project with every break that binds here."""
        return with_breaks(self.project, self.missing)

    def deploy(self, files: Sequence[StagedFile]) -> Deployed:
        progress(f"comparing with the destination {self.destination.name}")
        manifest = self.destination.manifest()
        missing = missing_breaks(self.project, manifest)
        if "lifting" in self.allow:
            return replace(self, dropped=missing)._deploy(files, manifest)
        return replace(self, missing=missing)._deploy(files, manifest)

    def _deploy(self, files: Sequence[StagedFile], manifest: Manifest) -> Deployed:
        uploads = plan_uploads(self.destination, files, manifest)
        for entry in (upload.entry for upload in uploads if upload.action == "publish"):
            _require_current_pins(self.project, entry)
            self._require_served_boundaries(entry)
        if self.version and not self.destination.is_embedded:
            check_publishable(self.destination, uploads, self.allow)
            if "incomplete" not in self.allow:
                require_complete(self.project, self.version, self.destination, uploads)
        uploads, left_out = without_closed(uploads, self.allow)
        uploads = with_current_verdicts(self.destination, uploads)
        step = PatchStep(self.bound, self.version, self.destination, self.allow, self.restoring)
        patch = step.planned(files, uploads, manifest)
        if not self.dry_run:
            for target in {upload.target for upload in uploads if upload.action == "publish"}:
                target.require_login()
            progress(f"Publishing to {self.destination.where}", stage=True)
            self.destination.is_touched = True
            self._record_breaks(manifest)
            if patch and patch.served:
                step.serve(patch, patch.served)
            send(self.destination, uploads)
            offered = (upload.entry for upload in uploads if upload.action != "withdrawn")
            publish_snapshots(self.destination, offered)
        commands = self._commands(uploads)
        notes = (*left_out, *self._notes(uploads))
        place = self.destination.name, self.destination.where
        return Deployed(*place, (*uploads,), patch, commands, self.dry_run, notes)

    def _require_served_boundaries(self, entry: Entry) -> None:
        """Refuse a file from a checkout that does not know of a boundary ahead of it."""
        version = Version(entry.version)
        cap = promise(self.bound, version).cap
        if entry.run_exports and cap != promise(self.project, version).cap:
            raise RefusedError(
                f"{entry.filename}: exports a pin across the boundary at {cap}, which "
                f"{self.destination.where} was published with and {self.project.file} lacks",
                "update the checkout and build again, or pass --allow lifting",
            )

    def _record_breaks(self, manifest: Manifest) -> None:
        record = project_record(self.project, self.missing)
        if record not in manifest.projects:
            self.destination.update_manifest(lambda each: each.with_project(record))

    def _notes(self, uploads: Sequence[Upload]) -> Iterator[str]:
        for each in self.missing:
            yield (
                f"{self.destination.where} was published with a break at {each.version} that "
                f"{self.project.file.name} lacks, and it still binds. Update the checkout, or "
                "drop the break with --allow lifting."
            )
        for each in self.dropped:
            verb = "would lose" if self.dry_run else "has lost"
            yield (
                f"{self.destination.where} {verb} its break "
                f"at {each.version}, which {self.project.file.name} lacks: {each.reason}"
            )
        number = self.project.record(self.version).build_number if self.version else 0
        entries = (each.entry for each in uploads if each.entry.kind == "conda")
        new = (each.entry for each in uploads if each.action == "publish")
        bases = [check.basis for entry in new for check in entry.checks if check.basis]
        if any(each.baseline is None for each in bases) and not self.destination.is_embedded:
            yield (
                f"{self.version} was compared with nothing: neither your indexes nor "
                f"{self.destination.name} has an earlier release of its line."
            )
        if old := [entry.filename for entry in entries if entry.build_number < number]:
            yield (
                f"{self.project.file.name} asks for build {number}, and these are older: "
                f"{some_of(old)}. Build {self.version} again, and publish that."
            )

    def _commands(self, uploads: Sequence[Upload]) -> dict[str, str]:
        """By installer, the command for those packages that their trials could install."""
        commands = {}
        for kind, installer in zip(KINDS, ("pip", "conda"), strict=True):
            offered = [
                upload
                for upload in uploads
                if upload.entry.kind == kind and upload.action != "withdrawn"
            ]
            if offered and self.version:
                usable = {upload.entry.name for upload in offered if _installs(upload.entry)}
                binaries, *metapackage = self.project.packages(self.version)
                names = [binaries, *(name for name in metapackage if name in usable)]
                url = offered[0].target.url
                words = install_command(self.project, self.version, kind, url, names)
                commands[installer] = shlex.join(words)
        return commands


def _installs(entry: Entry) -> bool:
    return all(check.status == "passed" for check in entry.checks if check.name == INSTALLS)


def _require_current_pins(project: Project, entry: Entry) -> None:
    """Refuse a file whose run_exports a break has outdated since it was staged."""
    promised = run_exports(project, Version(entry.version))
    if entry.lacks_exports(promised):
        raise RefusedError(
            f"{entry.filename}: exports '{pins_text(entry.run_exports or ())}', and "
            f"{project.file.name} now promises '{pins_text(promised)}'",
            "run abipin build again",
        )
