"""From staged files to a destination: plan the patch, prove it, serve it, then publish."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urljoin

from packaging.version import Version

from abipin.auditing.model import Locate, PatchPlan
from abipin.auditing.plan import RULES_FOLDER, plan_patches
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
from abipin.config.promises import run_exports
from abipin.errors import AbipinError, RefusedError
from abipin.files import write_atomic
from abipin.findings import UNKNOWN, Finding
from abipin.manifest import KINDS, Entry, Manifest
from abipin.patches.lint import lint
from abipin.pipeline.inforce import InForce, Patches, ServedChange, served_changes, undecided_pairs
from abipin.pipeline.regate import with_current_verdicts
from abipin.platforms import file_key
from abipin.progress import Progress, silent
from abipin.publish.backends.base import Channel
from abipin.publish.caps import brings_a_break, uncapped
from abipin.publish.destination import Destination
from abipin.publish.outdir import StagedFile
from abipin.publish.removals import Removals, removals, with_removals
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
    files = gated_files(destination.out, version) if version else []
    run = _Deployment(destination.project, version, destination, dry_run, allow, progress)
    return destination.run(lambda: run.deploy(files), writes=not dry_run)


@dataclass(frozen=True)
class _Deployment:
    project: Project
    version: Version | None
    destination: Destination
    dry_run: bool
    allow: Collection[Waiver]
    progress: Progress

    def deploy(self, files: Sequence[StagedFile]) -> Deployed:
        self.progress(f"comparing with the destination {self.destination.name}")
        manifest = self.destination.manifest()
        uploads = plan_uploads(self.destination, files, manifest)
        for entry in (upload.entry for upload in uploads if upload.action == "publish"):
            _require_current_pins(self.project, entry)
        if self.version and not self.destination.is_embedded:
            check_publishable(self.destination.out, uploads, self.allow)
            if "incomplete" not in self.allow:
                require_complete(self.project, self.version, self.destination, uploads)
        uploads, left_out = without_closed(uploads, self.allow)
        uploads = with_current_verdicts(self.destination, uploads, self.progress)
        patch = self._patch(files, uploads, manifest)
        if not self.dry_run:
            for target in {upload.target for upload in uploads if upload.action == "publish"}:
                target.require_login()
            self.progress(f"Publishing to {self.destination.name}", stage=True)
            if patch and patch.in_force:
                self._serve(patch.plan, patch.in_force)
            send(self.destination, uploads, self.progress)
            offered = (upload.entry for upload in uploads if upload.action != "withdrawn")
            publish_snapshots(self.destination, offered)
        commands = self._commands(uploads)
        notes = (*left_out, *self._notes([each.file for each in uploads]))
        return Deployed(self.destination.name, (*uploads,), patch, commands, self.dry_run, notes)

    def _patch(
        self, files: Sequence[StagedFile], uploads: Sequence[Upload], manifest: Manifest
    ) -> Patch | None:
        new = [upload.file for upload in uploads if upload.action == "publish"]
        if self.destination.channel and not self.destination.channel.can_patch:
            return self._patch_of_others(self.destination.channel, files, new, manifest)
        owned = self.destination.owned_channels(self.version)
        if not owned:
            if self.version is None:
                raise AbipinError(
                    f"the destination {self.destination.name} has no channel to patch"
                )
            return None
        names, in_force = self.project.provider.names, InForce(owned, manifest)
        unpatched, locate = self._repodata(owned, new)
        base = apply_by_subdir(unpatched, in_force.foreign())
        plan = self._plan(base, locate, files)
        ours = plan.instructions
        if "unproved" not in self.allow:
            ours, kept = in_force.with_caps_kept(plan, base, names)
            plan = replace(plan, findings=(*plan.findings, *kept))
        serving = with_removals(in_force.merged(ours), removals(names, unpatched, manifest))
        live = [channel.live() for channel in owned]
        for channel, repodata in zip(owned, live, strict=True):
            if "warnings" not in self.allow:
                _require_found(channel.url, repodata, (each.entry for each in new))
        is_new = _effect(serving) != _effect(in_force.instructions)
        changes = tuple(served_changes(live, unpatched, serving))
        plan = replace(plan, instructions=serving)
        patch = Patch(plan, (), is_new or bool(changes), changes=changes, in_force=in_force)
        gone = {subdir: set(each["remove"]) for subdir, each in serving.items()}
        undecided = undecided_pairs(live, plan, unpatched, names)
        for finding in undecided if "unproved" not in self.allow else ():
            cause = f"the patch could not be proved for {finding.module}. {finding.cause}"
            raise PatchRefused(cause, "fix that, or pass --allow unproved", patch, 2)
        return self._proved(patch, ours, base, gone, is_live=not (is_new or new))

    def _serve(self, plan: PatchPlan, in_force: InForce) -> None:
        """Serve the patch, recorded in the manifest as abipin's wherever the run may be stopped."""

        def record(*, done: bool) -> None:
            records = in_force.records(plan.instructions, plan, done=done)
            self.destination.update_manifest(lambda manifest: manifest.with_patches(records))

        self.progress("serving the patch")
        record(done=False)
        for channel in self.destination.owned_channels(self.version):
            channel.serve(plan.instructions)
        record(done=True)

    def _patch_of_others(
        self,
        channel: Channel,
        files: Sequence[StagedFile],
        new: Sequence[StagedFile],
        manifest: Manifest,
    ) -> Patch | None:
        """The patch to hand to a channel's owners, when a release brings a break or on request."""
        project, version, platforms = self.project, self.version, self.destination.platforms
        if version is not None and not new:
            return None
        listed = self.destination.listing(channel)
        released = {*filter(None, (version_or_none(file.version) for file in listed))}
        if version is not None and not brings_a_break(project, version, released):
            return None
        unpatched, locate = self._repodata([channel], new)
        plan = self._plan(unpatched, locate, files)
        gone = removals(project.provider.names, unpatched, manifest)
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
        folder = self.project.root / RULES_FOLDER
        for problem in lint(folder) if folder.is_dir() and "lint" not in self.allow else ():
            if problem.severity == "error" and problem.code != "unreadable":  # which planning says
                cause = f"{problem.file}:{problem.line}: {problem.message}"
                raise RefusedError(cause, "see `abipin patch lint`, or pass --allow lint")
        return plan_patches(
            self.project,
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
        patch = replace(patch, findings=findings)
        for finding in findings:
            can_be_waived = finding.rule == UNINSTALLABLE
            if finding.blocks and not (can_be_waived and "uninstallable" in self.allow):
                way_out = " Or pass --allow uninstallable." if can_be_waived else ""
                cause = f"the patch fails its proof: {finding.module} {finding.cause.rstrip('.')}"
                raise PatchRefused(cause, finding.fix + way_out, patch)
        for finding in (each for each in findings if each.rule == UNKNOWN):
            if "unproved" not in self.allow:
                cause = f"the patch could not be proved: {finding.module} {finding.cause}"
                raise PatchRefused(cause, f"{finding.fix} Or pass --allow unproved.", patch, 2)
        return patch

    def _notes(self, files: Sequence[StagedFile]) -> Iterator[str]:
        number = self.project.record(self.version).build_number if self.version else 0
        entries = (file.entry for file in files if file.entry.kind == "conda")
        bases = [check.basis for file in files for check in file.entry.checks if check.basis]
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
