"""The patch of a deployment: planned for the channel as it will be, proved, and served."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from urllib.parse import urljoin

import msgspec
from packaging.version import Version

from abipin.auditing.dependents import provider_packages
from abipin.auditing.model import PatchPlan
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
from abipin.config.model import Project
from abipin.errors import AbipinError, RefusedError
from abipin.files import write_atomic
from abipin.findings import UNKNOWN, Finding
from abipin.manifest import Entry, Manifest, Withdrawal
from abipin.packages.package import open_artifact
from abipin.patching.plan import plan_patches
from abipin.patching.served_changes import ServedChange, served_changes, undecided_pairs
from abipin.patching.served_patch import CAP_KEPT, ServedPatch
from abipin.patching.waiting import Waiting, still_waiting, warnings_for
from abipin.pipeline.readiness import require_sound_rules
from abipin.platforms import file_key
from abipin.progress import progress
from abipin.publish.backends.base import Channel, OwnedChannel
from abipin.publish.destination import Destination
from abipin.publish.instructions import Patches, by_file, by_subdir, removed_by, served_patch
from abipin.publish.outdir import StagedFile
from abipin.publish.removals import Removals, as_removals, removals, stranded_by, with_removals
from abipin.publish.unserved_caps import brings_a_break, uncapped
from abipin.publish.upload import (
    Upload,
    Waiver,
)
from abipin.sources.catalogs import catalog_of_channel
from abipin.sources.channels import Locate
from abipin.text import as_fix, some_of
from abipin.versions import version_or_none


@dataclass(frozen=True)
class Patch:
    """A planned patch, with its proof."""

    plan: PatchPlan  # its instructions include the withdrawals
    findings: tuple[Finding, ...]  # the solver's
    is_new: bool  # whether it differs from the one that was in force
    # For a channel that others patch: the instructions to hand to them, and the files that wait.
    handover: Path | None = None
    unserved: tuple[str, ...] = ()
    # For a channel that abipin patches: what its users will see change, and what was in force.
    changes: tuple[ServedChange, ...] = ()
    served: ServedPatch | None = None
    waiting: Waiting = field(default_factory=dict)


class PatchRefused(RefusedError):
    """The patch failed its proof or is not served yet. `patch` is for the report."""

    def __init__(self, cause: str, fix: str, patch: Patch, exit_code: int = 1) -> None:
        super().__init__(cause, fix)
        self.patch, self.exit_code = patch, exit_code


@dataclass(frozen=True)
class PatchStep:
    """Plans, proves and serves the patch for one run against one destination."""

    project: Project  # with every break that binds at the destination
    version: Version | None  # None where only the patch is published
    destination: Destination
    allow: Collection[Waiver]
    restoring: Withdrawal | None = None  # what is to be proved as if it were on offer again

    def planned(
        self, files: Sequence[StagedFile], uploads: Sequence[Upload], manifest: Manifest
    ) -> Patch | None:
        """The proved patch for after the uploads; None where no channel needs one."""
        new = [upload.file for upload in uploads if upload.action == "publish"]
        if self.destination.channel and not self.destination.channel.can_patch:
            return self._patch_of_others(self.destination.channel, files, new, manifest)
        if owned := self.destination.owned_channels(self.version):
            return self._own_patch(owned, files, new, manifest)
        if self.version is None:
            cause = f"the destination {self.destination.name} has no channel to patch"
            raise AbipinError(cause, f"check --to, or give it one in {self.project.file.name}")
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
        served = ServedPatch(served_patch(owned), unpatched, manifest, names)
        base = apply_by_subdir(unpatched, served.foreign())
        plan = self._plan(base, locate, files)
        ours, kept = plan.instructions, list[Finding]()
        if "lifting" not in self.allow:
            ours, kept = served.with_caps_kept(plan)
        live = [channel.live() for channel in owned]
        if "warnings" not in self.allow:
            for channel, repodata in zip(owned, live, strict=True):
                _require_found(channel.url, repodata, (each.entry for each in new))
        waiting = self._waiting(manifest, unpatched, live, served)
        withdrawn = removals(names, unpatched, manifest)
        ready = with_removals(served.merged(ours), withdrawn, as_removals(manifest.waiting))
        serving = with_removals(ready, as_removals(waiting))
        # The proof is for all that this patch will be served with.
        proving = with_removals(ready, {}, self._restored(unpatched))
        is_new = _effect(serving) != _effect(served.instructions)
        changes = tuple(served_changes(live, unpatched, serving))
        findings = (*plan.findings, *kept, *warnings_for(waiting))
        plan = replace(plan, instructions=serving, findings=findings)
        patch = Patch(
            plan,
            (),
            is_new or bool(changes),
            changes=changes,
            served=served,
            waiting=waiting,
        )
        doubt = next(
            undecided_pairs(live, plan.audit, apply_by_subdir(unpatched, proving), names), None
        )
        if doubt and "unproved" not in self.allow:
            cause = f"the patch could not be proved for {doubt.module}: {doubt.cause.rstrip('.')}"
            raise PatchRefused(cause, "fix that, or pass --allow unproved", patch, 2)
        gone = as_removals(removed_by(proving))
        return self._proved(patch, ours, base, gone, is_live=not (is_new or new))

    def _waiting(
        self,
        manifest: Manifest,
        unpatched: Mapping[str, Repodata],
        live: Sequence[Mapping[str, Repodata]],
        served: ServedPatch,
    ) -> Waiting:
        if "unpatched" in self.allow:
            return {}
        records = dict(by_file(unpatched))
        listed = {file for channel in live for file, _ in by_file(channel)}
        new = records.keys() - listed - removed_by(served.instructions)
        return still_waiting(manifest, self.project.provider.names, records, new)

    def _restored(self, repodata: Mapping[str, Repodata]) -> Removals:
        restoring = Manifest(withdrawals=(self.restoring,) if self.restoring else ())
        return removals(self.project.provider.names, repodata, restoring)

    def serve(self, patch: Patch, served: ServedPatch) -> None:
        """Serve the patch, recorded in the manifest as abipin's wherever the run may be stopped."""

        def recorded(manifest: Manifest, *, done: bool) -> Manifest:
            waiting = patch.waiting if done else manifest.waiting | patch.waiting
            records = served.records(patch.plan, done=done)
            return msgspec.structs.replace(manifest, patches=records, waiting=waiting)

        progress("serving the patch")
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
        project, platforms = self.project, self.destination.platforms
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
        progress("Planning and proving the patch", stage=True)
        require_sound_rules(self.project, self.allow)
        served = provider_packages(repodata, locate, self.project.provider.names)
        staged = [open_artifact(file.path) for file in files if file.entry.kind == "wheel"]
        indexes = [self.destination.index.url] if self.destination.index else []
        catalog = catalog_of_channel(self.project, served, staged, indexes)
        return plan_patches(self.project, repodata, locate, catalog)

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
            found = verify(repodata, ours, others, breaks)
            findings = cache_put("proofs", key, tuple(found))
        if patch.served:
            findings = _without_accepted_losses(findings, patch.served, base, gone)
        patch = replace(patch, findings=findings)
        kept = {each.module for each in patch.plan.findings if each.rule == CAP_KEPT}
        for finding in findings:
            can_be_waived = finding.rule == UNINSTALLABLE
            if finding.blocks and not (can_be_waived and "uninstallable" in self.allow):
                ways = ["pass --allow uninstallable"] if can_be_waived else []
                if finding.module in kept:
                    ways.append("lift the served pin that it keeps with --allow lifting")
                cause = f"the patch fails its proof: {finding.module} {finding.cause.rstrip('.')}"
                raise PatchRefused(cause, as_fix(finding.fix, *ways), patch)
        unproved = [each for each in findings if each.rule == UNKNOWN]
        if unproved and "unproved" not in self.allow:
            stranded = stranded_by(gone, base)  # which was accepted with the withdrawal
            if unproved := [each for each in unproved if each.module not in stranded]:
                finding = unproved[0]
                cause = f"the patch could not be proved: {finding.module} {finding.cause}"
                fix = as_fix(finding.fix, "pass --allow unproved")
                raise PatchRefused(cause.rstrip("."), fix, patch, 2)
        return patch


def _without_accepted_losses(
    findings: Sequence[Finding],
    served_patch: ServedPatch,
    base: Mapping[str, Repodata],
    gone: Removals,
) -> tuple[Finding, ...]:
    """Leave out that a file is uninstallable if its served pin admits only what was withdrawn."""
    served = apply_by_subdir(base, by_subdir(dict(by_file(served_patch.instructions))))
    stranded = stranded_by(gone, served)
    return tuple(
        each for each in findings if each.rule != UNINSTALLABLE or each.module not in stranded
    )


def _is_among(file: str, gone: Removals) -> bool:
    subdir, _, filename = file.partition("/")
    return filename in gone.get(subdir, ())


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
