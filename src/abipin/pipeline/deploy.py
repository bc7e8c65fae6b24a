"""From staged files to a destination: plan the patch, prove it, serve it, then publish."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

import msgspec
from packaging.version import Version

from abipin.auditing.model import Locate, PatchPlan
from abipin.auditing.plan import plan_patches
from abipin.cache import cache_get, cache_key, cache_put
from abipin.channel.apply import apply_by_subdir
from abipin.channel.records import listing_of
from abipin.channel.repodata import (
    INSTRUCTIONS_FILE,
    Repodata,
    base_url_of,
    encode,
    joined_by_subdir,
    only_files,
    records_of,
    section_of,
)
from abipin.channel.verify import UNINSTALLABLE, verify
from abipin.config.model import Break, Project
from abipin.config.promises import promise, require_reasons, run_exports
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.files import write_atomic
from abipin.findings import UNKNOWN, Finding
from abipin.manifest import KINDS, Entry, Manifest, Withdrawal
from abipin.pipeline.abi3 import try_in_every_cell
from abipin.pipeline.inforce import CAP_KEPT, InForce
from abipin.pipeline.readiness import require_sound_rules
from abipin.pipeline.regate import with_current_verdicts
from abipin.pipeline.served_changes import ServedChange, served_changes, undecided_pairs
from abipin.pipeline.waiting import Waiting, still_waiting, warnings_for
from abipin.platforms import file_key
from abipin.progress import Progress, silent
from abipin.publish.backends.base import Channel, OwnedChannel
from abipin.publish.caps import brings_a_break, uncapped
from abipin.publish.declarations import missing_breaks, project_record, with_breaks
from abipin.publish.destination import Destination
from abipin.publish.instructions import Patches, by_file, by_subdir, removed_by, served_patch
from abipin.publish.outdir import StagedFile
from abipin.publish.removals import Removals, as_removals, removals, stranded_by, with_removals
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
from abipin.versions import version_or_none


@dataclass(frozen=True)
class Patch:
    plan: PatchPlan  # its instructions include the withdrawals
    findings: tuple[Finding, ...]  # the solver's
    is_new: bool  # whether it differs from the one that was in force
    # For a channel that others patch: the instructions to hand to them, and the files that wait.
    handover: Path | None = None
    unserved: tuple[str, ...] = ()
    # For a channel that abipin patches: what its users will see change, and what was in force.
    changes: tuple[ServedChange, ...] = ()
    in_force: InForce | None = None
    waiting: Waiting = field(default_factory=dict)


@dataclass(frozen=True)
class Deployed:
    destination: str
    files: tuple[Upload, ...]  # in the order of publishing
    patch: Patch | None  # None where there is no channel, or none that needs looking at
    commands: Mapping[str, str]  # how to install the release, under "conda" and "pip"
    dry_run: bool
    notes: tuple[str, ...] = ()

    @property
    def published(self) -> list[Entry]:
        return [file.entry for file in self.files if file.action == "publish"]

    @property
    def changed(self) -> bool:
        return bool(self.published or (self.patch and self.patch.is_new))


class PatchRefused(RefusedError):
    """The patch failed its proof or is not served yet. `patch` is for the report."""

    def __init__(self, cause: str, fix: str, patch: Patch, exit_code: int = 1) -> None:
        super().__init__(cause, fix)
        self.patch, self.exit_code = patch, exit_code


def deploy(
    destination: Destination,
    version: Version | None,
    *,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
    progress: Progress = silent,
) -> Deployed:
    """Publish the staged files of `version`, or with None only the patch.

    Every refusal comes before the first write. Any other failure is fixed by running again.
    """
    require_reasons(destination.project)
    if version:
        try_in_every_cell(destination, version, progress)
    names = destination.project.provider.names
    staged = gated_files(destination.out, version) if version else []
    files = [file for file in staged if file.entry.name in names]
    if version and not files:
        raise NotFoundError(
            f"{destination.out.staging}: has no file of {names[0]} {version}", "run abipin build"
        )
    run = _Deployment(destination.project, version, destination, dry_run, allow, progress)
    return destination.run(lambda: run.deploy(files), writes=not dry_run)


def deploy_caps_for(
    destination: Destination,
    restoring: Withdrawal,
    dry_run: bool,
    allow: Collection[Waiver],
    progress: Progress,
) -> Deployed:
    """Serve the patch that withdrawn files need, proved as if they were on offer again."""
    require_reasons(destination.project)
    run = _Deployment(destination.project, None, destination, dry_run, allow, progress, restoring)
    return destination.run(lambda: run.deploy([]), writes=not dry_run)


@dataclass(frozen=True)
class _Deployment:
    project: Project
    version: Version | None
    destination: Destination
    dry_run: bool
    allow: Collection[Waiver]
    progress: Progress
    restoring: Withdrawal | None = None
    missing: Sequence[Break] = ()  # the destination's breaks that abipin.toml lacks
    dropped: Sequence[Break] = ()  # the same, where --allow lifting drops them

    @property
    def bound(self) -> Project:
        """The project with every break that binds here."""
        return with_breaks(self.project, self.missing)

    def deploy(self, files: Sequence[StagedFile]) -> Deployed:
        self.progress(f"comparing with the destination {self.destination.name}")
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
        uploads = with_current_verdicts(self.destination, uploads, self.progress)
        patch = self._patch(files, uploads, manifest)
        if not self.dry_run:
            for target in {upload.target for upload in uploads if upload.action == "publish"}:
                target.require_login()
            self.progress(f"Publishing to {self.destination.name}", stage=True)
            self._record_breaks(manifest)
            if patch and patch.in_force:
                self._serve(patch, patch.in_force)
            send(self.destination, uploads, self.progress)
            offered = (upload.entry for upload in uploads if upload.action != "withdrawn")
            publish_snapshots(self.destination, offered)
        commands = self._commands(uploads)
        notes = (*left_out, *self._notes(uploads))
        return Deployed(self.destination.name, (*uploads,), patch, commands, self.dry_run, notes)

    def _require_served_boundaries(self, entry: Entry) -> None:
        """Refuse a file from a checkout that does not know of a boundary ahead of it."""
        version = Version(entry.version)
        cap = promise(self.bound, version).cap
        if entry.run_exports and cap != promise(self.project, version).cap:
            raise RefusedError(
                f"{entry.filename}: exports a pin across the boundary at {cap}, which "
                f"{self.destination.name} was published with and {self.project.file} lacks",
                "update the checkout and build again, or pass --allow lifting",
            )

    def _record_breaks(self, manifest: Manifest) -> None:
        record = project_record(self.project, self.missing)
        if record not in manifest.projects:
            self.destination.update_manifest(lambda each: each.with_project(record))

    def _patch(
        self, files: Sequence[StagedFile], uploads: Sequence[Upload], manifest: Manifest
    ) -> Patch | None:
        new = [upload.file for upload in uploads if upload.action == "publish"]
        if self.destination.channel and not self.destination.channel.can_patch:
            return self._patch_of_others(self.destination.channel, files, new, manifest)
        if owned := self.destination.owned_channels(self.version):
            return self._own_patch(owned, files, new, manifest)
        if self.version is None:
            raise AbipinError(f"the destination {self.destination.name} has no channel to patch")
        return None

    def _own_patch(
        self,
        owned: Sequence[OwnedChannel],
        files: Sequence[StagedFile],
        new: Sequence[StagedFile],
        manifest: Manifest,
    ) -> Patch:
        """The proved patch of the channels that abipin indexes."""
        names = self.project.provider.names
        unpatched, locate = self._repodata(owned, new)
        in_force = InForce(served_patch(owned), unpatched, manifest, names)
        base = apply_by_subdir(unpatched, in_force.foreign())
        plan = self._plan(base, locate, files)
        ours, kept = plan.instructions, list[Finding]()
        if "lifting" not in self.allow:
            ours, kept = in_force.with_caps_kept(plan)
        live = [channel.live() for channel in owned]
        if "warnings" not in self.allow:
            for channel, repodata in zip(owned, live, strict=True):
                _require_found(channel.url, repodata, (each.entry for each in new))
        waiting = self._waiting(manifest, unpatched, live, in_force)
        withdrawn = removals(names, unpatched, manifest)
        ready = with_removals(in_force.merged(ours), withdrawn, as_removals(manifest.waiting))
        serving = with_removals(ready, as_removals(waiting))
        # The proof is for all that this patch will be served with.
        proving = with_removals(ready, {}, self._restored(unpatched))
        is_new = _effect(serving) != _effect(in_force.instructions)
        changes = tuple(served_changes(live, unpatched, serving))
        findings = (*plan.findings, *kept, *warnings_for(waiting))
        plan = replace(plan, instructions=serving, findings=findings)
        patch = Patch(
            plan, (), is_new or bool(changes), changes=changes, in_force=in_force, waiting=waiting
        )
        doubt = next(
            undecided_pairs(live, plan.audit, apply_by_subdir(unpatched, proving), names), None
        )
        if doubt and "unproved" not in self.allow:
            cause = f"the patch could not be proved for {doubt.module}. {doubt.cause}"
            raise PatchRefused(cause, "fix that, or pass --allow unproved", patch, 2)
        gone = as_removals(removed_by(proving))
        return self._proved(patch, ours, base, gone, is_live=not (is_new or new))

    def _waiting(
        self,
        manifest: Manifest,
        unpatched: Mapping[str, Repodata],
        live: Sequence[Mapping[str, Repodata]],
        in_force: InForce,
    ) -> Waiting:
        if "unpatched" in self.allow:
            return {}
        records = dict(by_file(unpatched))
        listed = {file for channel in live for file, _ in by_file(channel)}
        new = records.keys() - listed - removed_by(in_force.instructions)
        return still_waiting(manifest, self.project.provider.names, records, new)

    def _restored(self, repodata: Mapping[str, Repodata]) -> Removals:
        restoring = Manifest(withdrawals=(self.restoring,) if self.restoring else ())
        return removals(self.project.provider.names, repodata, restoring)

    def _serve(self, patch: Patch, in_force: InForce) -> None:
        """Serve the patch, recorded in the manifest as abipin's wherever the run may be stopped."""

        def recorded(manifest: Manifest, *, done: bool) -> Manifest:
            waiting = patch.waiting if done else manifest.waiting | patch.waiting
            records = in_force.records(patch.plan, done=done)
            return msgspec.structs.replace(manifest, patches=records, waiting=waiting)

        self.progress("serving the patch")
        self.destination.update_manifest(partial(recorded, done=False))
        for channel in self.destination.owned_channels(self.version):
            channel.serve(patch.plan.instructions)
        self.destination.update_manifest(partial(recorded, done=True))

    def _patch_of_others(
        self,
        channel: Channel,
        files: Sequence[StagedFile],
        new: Sequence[StagedFile],
        manifest: Manifest,
    ) -> Patch | None:
        """The patch to hand to a channel's owners, when a release brings a break or on request."""
        if self.version is not None and not new:
            return None
        project, platforms = self.bound, self.destination.platforms
        version = Version(self.restoring.version) if self.restoring else self.version
        listed = self.destination.listing(channel)
        released = {*filter(None, (version_or_none(file.version) for file in listed))}
        if version is not None and not brings_a_break(project, version, released):
            return None
        unpatched, locate = self._repodata([channel], new)
        plan = self._plan(unpatched, locate, files)
        gone = removals(project.provider.names, unpatched, manifest)
        restored = self._restored(unpatched)
        gone = {subdir: names - restored[subdir] for subdir, names in gone.items()}
        plan = replace(plan, instructions=with_removals(plan.instructions, gone))
        patch = Patch(plan, (), is_new=False)
        patch = self._proved(patch, plan.instructions, unpatched, gone, is_live=False)
        handover = self.destination.home / "patches"
        for subdir, instructions in plan.instructions.items():
            write_atomic(handover / subdir / INSTRUCTIONS_FILE, encode(instructions))
        versions = [version] if version else released
        unserved = uncapped(project, versions, plan.instructions, channel.served(platforms))
        patch = replace(patch, handover=handover, unserved=unserved)
        if version is not None and unserved and "unpatched" not in self.allow:
            raise PatchRefused(
                f"{version} would break {some_of(unserved)}, which {channel.url} does not cap yet",
                f"have its owners apply {handover} and run again, or pass --allow unpatched",
                patch,
            )
        return patch

    def _repodata(
        self, channels: Sequence[Channel], new: Sequence[StagedFile]
    ) -> tuple[dict[str, Repodata], Locate]:
        """The unpatched repodata that there will be, and where its files are."""
        held_by = [(each, each.unpatched(self.destination.platforms)) for each in channels]
        arriving = {file.entry.key: file.path for file in new if file.entry.kind == "conda"}
        repodata = joined_by_subdir([*(records for _, records in held_by), _records(arriving)])

        def locate(subdir: str, filename: str) -> Path | str:
            for channel, records in held_by:
                if filename in records.get(subdir, {}).get(section_of(filename), ()):
                    return channel.locate(subdir, filename)
            return arriving[file_key(subdir, filename)]

        return repodata, locate

    def _plan(
        self, repodata: dict[str, Repodata], locate: Locate, files: Sequence[StagedFile]
    ) -> PatchPlan:
        """Plan abipin's own patch, unless its reviewed rules have errors."""
        self.progress("Planning and proving the patch", stage=True)
        require_sound_rules(self.project, self.allow)
        return plan_patches(
            self.bound,
            repodata,
            locate,
            extra_indexes=[self.destination.index.url] if self.destination.index else [],
            local_files=[file.path for file in files if file.entry.kind == "wheel"],
            progress=self.progress,
        )

    def _proved(
        self,
        patch: Patch,
        ours: Patches,
        base: Mapping[str, Repodata],
        gone: Removals,
        *,
        is_live: bool,
    ) -> Patch:
        """Prove `ours` on `base`, or refuse. A live patch, with no file to add, keeps its proof."""
        # Whoever removed a file has accepted its loss, so the proof starts from there.
        repodata = apply_by_subdir(base, with_removals({}, gone))
        ours = {
            subdir: each | only_files(each, dict(records_of(repodata.get(subdir, {}))))
            for subdir, each in ours.items()
        }
        breaks = {
            file: each for file, each in patch.plan.breaks.items() if not _is_among(file, gone)
        }
        others = self.destination.other_channels()
        key = cache_key(encode(ours), encode(repodata), breaks, others)
        findings = cache_get("proofs", key, tuple[Finding, ...]) if is_live else None
        if findings is None:
            found = verify(repodata, ours, others, breaks, self.progress)
            findings = cache_put("proofs", key, tuple(found))
        if patch.in_force:
            findings = _without_accepted_losses(findings, patch.in_force, base, gone)
        patch = replace(patch, findings=findings)
        kept = {each.module for each in patch.plan.findings if each.rule == CAP_KEPT}
        for finding in findings:
            can_be_waived = finding.rule == UNINSTALLABLE
            if finding.blocks and not (can_be_waived and "uninstallable" in self.allow):
                way_out = " Or pass --allow uninstallable." if can_be_waived else ""
                if finding.module in kept:
                    way_out += " It keeps a served pin, which --allow lifting lifts."
                cause = f"the patch fails its proof: {finding.module} {finding.cause.rstrip('.')}"
                raise PatchRefused(cause, finding.fix + way_out, patch)
        unproved = [each for each in findings if each.rule == UNKNOWN]
        if unproved and "unproved" not in self.allow:
            stranded = stranded_by(gone, base)  # which was accepted with the withdrawal
            if unproved := [each for each in unproved if each.module not in stranded]:
                finding = unproved[0]
                cause = f"the patch could not be proved: {finding.module} {finding.cause}"
                raise PatchRefused(cause, f"{finding.fix} Or pass --allow unproved.", patch, 2)
        return patch

    def _notes(self, uploads: Sequence[Upload]) -> Iterator[str]:
        for each in self.missing:
            yield (
                f"{self.destination.name} was published with a break at {each.version} that "
                f"{self.project.file.name} lacks, and it still binds. Update the checkout, or "
                "drop the break with --allow lifting."
            )
        for each in self.dropped:
            yield (
                f"{self.destination.name} {'would lose' if self.dry_run else 'has lost'} its break "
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
            yield f"Older than build {number}, so run `abipin build` again: {some_of(old)}."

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


def _without_accepted_losses(
    findings: Sequence[Finding], in_force: InForce, base: Mapping[str, Repodata], gone: Removals
) -> tuple[Finding, ...]:
    """Leave out that a file is uninstallable if its served pin admits only what was withdrawn."""
    served = apply_by_subdir(base, by_subdir(dict(by_file(in_force.instructions))))
    stranded = stranded_by(gone, served)
    return tuple(
        each for each in findings if each.rule != UNINSTALLABLE or each.module not in stranded
    )


def _is_among(file: str, gone: Removals) -> bool:
    subdir, _, filename = file.partition("/")
    return filename in gone.get(subdir, ())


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


def _require_found(url: str, live: Mapping[str, Repodata], new: Iterable[Entry]) -> None:
    """Refuse a package that clients would look for at a `base_url`, and not where it is put."""
    for entry in (each for each in new if each.kind == "conda"):
        place, base = f"{url}/{entry.platform}/", base_url_of(live.get(entry.platform, {}))
        if base and urljoin(place, f"{base.rstrip('/')}/") != place:
            raise RefusedError(
                f"{place}: its repodata sends clients to {base}, where {entry.filename} is not put",
                "if that leads here, or you copy the file there, pass --allow warnings",
            )


def _records(packages: Mapping[str, Path]) -> dict[str, Repodata]:
    """The repodata by subdir of packages, which are keyed by "subdir/filename"."""
    subdirs = {key.partition("/")[0] for key in packages}
    return {
        subdir: listing_of(
            subdir, (path for key, path in packages.items() if key.startswith(f"{subdir}/"))
        ).repodata
        for subdir in subdirs
    }


def _effect(instructions: Mapping[str, Repodata]) -> dict[str, Repodata]:
    """The instructions without the subdirs whose own are empty."""
    return {
        subdir: patch
        for subdir, patch in instructions.items()
        if any(records_of(patch)) or patch.get("remove") or patch.get("revoke")
    }
