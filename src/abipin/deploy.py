"""From staged files to a destination: plan the patch, prove it, serve it, then publish."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from abipin.artifacts.cache import cache_key, recall, remember
from abipin.audit.plan import plan_patches
from abipin.audit.values import PatchPlan
from abipin.channel.verify import UNINSTALLABLE, verify
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError, RefusedError
from abipin.files import write_atomic
from abipin.findings import Finding
from abipin.manifest import Entry, Manifest
from abipin.patches.repodata import INSTRUCTIONS_FILE, Repodata, encode, records_of
from abipin.progress import Progress, silent
from abipin.publish import caps, parcel
from abipin.publish.conda_server import ServerChannel
from abipin.publish.parcel import Action, Item, Waiver
from abipin.publish.records import joined_by_subdir, listing_of
from abipin.publish.removals import patched, removals, with_removals
from abipin.publish.site import Site, at_site, other_channels, platforms_of
from abipin.publish.staging import Held
from abipin.publish.targets import Channel
from abipin.trials.contents import pins_text
from abipin.trials.installs import INSTALLS, install_command
from abipin.versions import version_or_none


@dataclass(frozen=True)
class DeployedFile:
    entry: Entry
    action: Action  # "skip" where the destination had it already


@dataclass(frozen=True)
class Patch:
    plan: PatchPlan  # its instructions include the withdrawals
    findings: tuple[Finding, ...]  # the solver's
    is_new: bool  # whether it differs from the one that was in force
    # For a channel that others patch: the instructions to hand to them, and the files that wait.
    handover: Path | None = None
    unserved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Deployed:
    destination: str
    files: tuple[DeployedFile, ...]  # in the order of publishing
    patch: Patch | None  # None where there is no channel, or none that needs looking at
    commands: Mapping[str, str]  # how to install the release, under "conda" and "pip"
    dry_run: bool

    @property
    def published(self) -> list[Entry]:
        return [file.entry for file in self.files if file.action == "publish"]

    @property
    def changed(self) -> bool:
        return bool(self.published or (self.patch and self.patch.is_new))


class PatchRefused(RefusedError):
    """The patch failed its proof or is not served yet. `patch` is for the report."""

    def __init__(self, message: str, patch: Patch) -> None:
        super().__init__(message)
        self.patch = patch


def deploy(
    project: Project,
    version: Version | None,
    out: Path,
    to: str | None = None,
    *,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
    progress: Progress = silent,
) -> Deployed:
    """Publish the staged files of `version`, or with None only the patch, to the destination `to`.

    Every refusal comes before the first write. Any other failure is mended by running again.
    """
    files = parcel.gated_files(out, version) if version else []

    def work(site: Site) -> Deployed:
        return _Run(project, version, out, site, dry_run, allow, progress).deploy(files)

    return at_site(project, out, to, work, writes=not dry_run)


@dataclass(frozen=True)
class _Run:
    project: Project
    version: Version | None
    out: Path
    site: Site
    dry_run: bool
    allow: Collection[Waiver]
    progress: Progress

    def deploy(self, files: Sequence[Held]) -> Deployed:
        self.progress(f"comparing with the destination {self.site.name}")
        manifest = self.site.ledger.read()
        items = parcel.pack(self.site, files, manifest)
        for entry in (item.held.entry for item in items if item.action == "publish"):
            _require_current_pins(self.project, entry)
        if self.version and not self.site.is_embedded:
            parcel.require_fit_to_leave(self.out, items, self.allow)
            if "incomplete" not in self.allow:
                parcel.require_complete(self.project, self.version, self.site, items)
        patch = self._patch(files, items, manifest)
        if not self.dry_run:
            for target in {item.target for item in items if item.action == "publish"}:
                target.require_login()
            self.progress(f"Publishing to {self.site.name}", stage=True)
            if patch:
                self.progress("serving the patch")
                for channel in self.site.owned_channels(self.version):
                    channel.serve(patch.plan.instructions)
            parcel.send(self.site, items, self.progress)
        done = tuple(DeployedFile(item.held.entry, item.action) for item in items)
        return Deployed(self.site.name, done, patch, self._commands(items), self.dry_run)

    def _patch(
        self, files: Sequence[Held], items: Sequence[Item], manifest: Manifest
    ) -> Patch | None:
        new = [item.held for item in items if item.action == "publish"]
        if isinstance(self.site.channel, ServerChannel):
            return self._patch_of_others(self.site.channel, files, new, manifest)
        owned = self.site.owned_channels(self.version)
        if not owned:
            if self.version is None:
                raise AbipinError(f"the destination {self.site.name} has no channel to patch")
            return None
        plan, repodata = self._plan(owned, files, new, manifest)
        try:
            is_new = _effect(plan.instructions) != _effect(owned[0].instructions())
        except AbipinError:  # they are damaged or unknown, and about to be replaced
            is_new = True
        return self._proved(plan, repodata, is_new, is_live=not (is_new or new))

    def _patch_of_others(
        self, channel: ServerChannel, files: Sequence[Held], new: Sequence[Held], manifest: Manifest
    ) -> Patch | None:
        """Such a channel is audited only when a release brings a break, or on request."""
        project, version, platforms = self.project, self.version, platforms_of(self.project)
        if version is not None and not new:
            return None
        listed = channel.listing(project.provider.names, platforms)
        released = {*filter(None, (version_or_none(file.version) for file in listed))}
        if version is not None and not caps.brings_a_break(project, version, released):
            return None
        plan, repodata = self._plan([channel], files, new, manifest)
        patch = self._proved(plan, repodata, is_new=False, is_live=False)
        handover = self.site.home / "patches"
        for subdir, instructions in plan.instructions.items():
            write_atomic(handover / subdir / INSTRUCTIONS_FILE, encode(instructions))
        versions = [version] if version else released
        unserved = caps.uncapped(project, versions, plan.instructions, channel.served(platforms))
        patch = replace(patch, handover=handover, unserved=unserved)
        if version is not None and unserved and "unpatched" not in self.allow:
            raise PatchRefused(
                f"{version} would break {parcel.some_of(unserved)}, which {channel.url} does not "
                f"cap yet; have its owners apply {handover} and run again, or pass --allow "
                "unpatched",
                patch,
            )
        return patch

    def _plan(
        self,
        channels: Sequence[Channel],
        files: Sequence[Held],
        new: Sequence[Held],
        manifest: Manifest,
    ) -> tuple[PatchPlan, dict[str, Repodata]]:
        """The patch, and the unpatched repodata that there will be, less what is withdrawn."""
        self.progress("Planning and proving the patch", stage=True)
        held_by = [(each, each.unpatched(platforms_of(self.project))) for each in channels]
        arriving = {held.entry.key: held.path for held in new if held.entry.kind == "conda"}
        repodata = joined_by_subdir([*(records for _, records in held_by), _records(arriving)])

        def locate(subdir: str, filename: str) -> Path | str:
            for channel, records in held_by:
                if any(name == filename for name, _ in records_of(records.get(subdir, {}))):
                    return channel.locate(subdir, filename)
            return arriving[f"{subdir}/{filename}"]

        plan = plan_patches(
            self.project,
            repodata,
            locate,
            extra_indexes=[self.site.index.url] if self.site.index else [],
            local_files=[held.path for held in files if held.entry.kind == "wheel"],
            progress=self.progress,
        )
        gone = removals(self.project.provider.names, repodata, manifest)
        plan = replace(plan, instructions=with_removals(plan.instructions, gone))
        # Whoever withdrew a release has accepted its loss, so the proof starts from there.
        return plan, patched(repodata, with_removals({}, gone))

    def _proved(
        self, plan: PatchPlan, repodata: dict[str, Repodata], is_new: bool, is_live: bool
    ) -> Patch:
        """A patch that is live already, with no file to add, keeps its last proof."""
        others = other_channels(self.project, self.site)
        key = cache_key(encode(plan.instructions), encode(repodata), plan.breaks, others)
        findings = recall("proofs", key, tuple[Finding, ...]) if is_live else None
        if findings is None:
            found = verify(repodata, plan.instructions, others, plan.breaks, self.progress)
            findings = remember("proofs", key, tuple(found))
        patch = Patch(plan, findings, is_new)
        for finding in findings:
            can_be_waived = finding.rule == UNINSTALLABLE
            if finding.blocks and not (can_be_waived and "uninstallable" in self.allow):
                way_out = " Or pass --allow uninstallable." if can_be_waived else ""
                message = f"{finding.module} {finding.cause.rstrip('.')}. {finding.fix}{way_out}"
                raise PatchRefused(f"the patch fails its proof: {message}", patch)
        return patch

    def _commands(self, items: Sequence[Item]) -> dict[str, str]:
        """By installer, the command for those packages that their trials could install."""
        commands = {}
        for kind, installer in zip(parcel.KINDS, ("pip", "conda"), strict=True):
            offered = [
                item
                for item in items
                if item.held.entry.kind == kind and item.action != "withdrawn"
            ]
            if offered and self.version:
                usable = {item.held.entry.name for item in offered if _installs(item.held.entry)}
                binaries, *metapackage = self.project.packages(self.version)
                names = [binaries, *(name for name in metapackage if name in usable)]
                url = offered[0].target.url
                words = install_command(self.project, self.version, kind, url, names)
                commands[installer] = shlex.join(words)
        return commands


def _installs(entry: Entry) -> bool:
    return all(check.status == "passed" for check in entry.checks if check.name == INSTALLS)


def _require_current_pins(project: Project, entry: Entry) -> None:
    """A break may have been declared since the file was staged."""
    promised = run_exports(project, Version(entry.version))
    if entry.lacks_exports(promised):
        raise RefusedError(
            f"{entry.filename}: exports '{pins_text(entry.run_exports or ())}', and "
            f"{project.file.name} now promises '{pins_text(promised)}'; run abipin build again"
        )


def _records(packages: Mapping[str, Path]) -> dict[str, Repodata]:
    """`packages` is keyed by "subdir/filename"."""
    subdirs = {key.partition("/")[0] for key in packages}
    return {
        subdir: listing_of(
            subdir, (path for key, path in packages.items() if key.startswith(f"{subdir}/"))
        ).repodata
        for subdir in subdirs
    }


def _effect(instructions: Mapping[str, Repodata]) -> dict[str, Repodata]:
    """Without the subdirs whose instructions are empty."""
    return {
        subdir: patch
        for subdir, patch in instructions.items()
        if any(records_of(patch)) or patch.get("remove") or patch.get("revoke")
    }
