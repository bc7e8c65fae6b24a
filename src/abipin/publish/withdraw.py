"""Taking a release off offer, and putting it back. No file is ever deleted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from packaging.version import Version

from abipin.channel.apply import apply_by_subdir
from abipin.channel.repodata import Repodata, records_of
from abipin.channel.verify import UNINSTALLABLE, verify
from abipin.errors import AbipinError, NetworkError, NotFoundError, RefusedError
from abipin.manifest import Manifest, Withdrawal
from abipin.platforms import conda_python, file_key
from abipin.process import redact
from abipin.progress import progress
from abipin.publish.destination import Destination
from abipin.publish.manual import manual_steps, yanked_along
from abipin.publish.removals import Removals, removals, with_removals
from abipin.text import counted, some_of
from abipin.versions import same_version


@dataclass(frozen=True)
class WithdrawalRequest:
    version: Version
    reason: str = ""
    build: str | None = None
    undo: bool = False

    @property
    def withdrawal(self) -> Withdrawal:
        """The request as the manifest records it."""
        return Withdrawal(str(self.version), " ".join(self.reason.split()), self.build)

    def title(self, destination: Destination) -> str:
        """What the request is about, as messages call it."""
        build = f" build {self.build}" if self.build else ""
        return f"{destination.project.provider.name} {self.version}{build}"

    def applied_to(self, manifest: Manifest) -> Manifest:
        """The manifest after the request. Undoing a release also undoes its builds' withdrawals."""
        kept = [each for each in manifest.withdrawals if not self.replaces(each)]
        return manifest.with_withdrawals(kept if self.undo else [*kept, self.withdrawal])

    def replaces(self, earlier: Withdrawal) -> bool:
        """Whether the request takes the place of a recorded withdrawal."""
        same_build = earlier.build == self.build or (self.undo and self.build is None)
        return same_build and same_version(earlier.version, str(self.version))


@dataclass(frozen=True)
class Withdrawn:
    """What a request touches."""

    wheels: tuple[str, ...]
    packages: tuple[str, ...]  # as "subdir/filename"
    stranded: tuple[str, ...] = ()  # the dependents that could no longer be installed
    unchecked: str | None = None  # why those are not known
    emptied: tuple[str, ...] = ()  # the cells that withdrawing one build would leave without any
    along: tuple[str, ...] = ()  # the other wheels that the index can only yank with these
    steps: tuple[str, ...] = ()  # what is left for a person to do
    sdists: tuple[str, ...] = ()
    moving: tuple[str, ...] = ()  # of all those files, the ones that are not as requested yet
    changed: bool = True  # False where all was as requested before
    old_reason: str | None = None  # of the same withdrawal, if that is repeated
    newest: Mapping[str, str | None] = field(default_factory=dict)  # by installer, what is left


def withdraw(
    destination: Destination,
    request: WithdrawalRequest,
    *,
    dry_run: bool = False,
    force: bool = False,
    confirm: Callable[[Sequence[str]], bool] = lambda stranded: False,
) -> Withdrawn:
    """Carry out a request, unless dependents could then no longer be installed.

    An undo serves no new cap: `restore` in pipeline/restore.py does that first.
    `confirm` is asked about those. `force` goes on without asking, also where they are not known.
    """
    seen = destination.run(partial(_preview, destination, request), writes=False)
    if seen.unchecked and not force:
        raise AbipinError(
            f"the dependents cannot be checked: {seen.unchecked}", "mend that, or pass --yes"
        )
    if dry_run:
        return seen
    if seen.stranded and not (force or confirm(seen.stranded)):
        raise RefusedError(
            f"nothing was withdrawn, since {counted(len(seen.stranded), 'dependent')} cannot be "
            f"installed without {request.title(destination)}",
            "release a fix first, or pass --yes",
        )
    steps = destination.run(partial(_carry_out, destination, request), writes=True)
    return replace(seen, steps=tuple(steps))


def _preview(destination: Destination, request: WithdrawalRequest) -> Withdrawn:
    progress(f"reading the destination {destination.name}")
    destination.list_nothing_new()
    listed = list(filter(request.withdrawal.covers, destination.listing(destination.index)))
    wheels = tuple(sorted(file.filename for file in listed if file.kind == "wheel"))
    sdists = tuple(sorted(file.filename for file in listed if file.kind == "sdist"))
    channel = destination.channel_for(request.version)
    served = channel.served(destination.platforms) if channel else {}
    # A channel that abipin indexes still has the records of what is withdrawn.
    known = channel.unpatched(()) if channel and channel.can_patch else served
    gone = removals(destination.project.provider.names, known, _only(request))
    if channel and not channel.can_patch:  # a CDN may not show them yet
        for file in filter(request.withdrawal.covers, destination.holdings(channel)):
            gone.setdefault(file.platforms[0], set()).add(file.filename)
    names, manifest = destination.project.provider.names, destination.manifest()
    live = removals(names, served, _only(request)) if channel and channel.can_patch else gone
    offered = {*(file.filename for file in listed if not file.yanked), *_keys(live)}
    files = (*wheels, *sdists, *_keys(gone))
    moving = tuple(name for name in files if (name in offered) != request.undo)
    _validate(destination, request, found=bool(files), is_moving=bool(moving))
    along = tuple(sorted(each.filename for each in yanked_along(destination, request.withdrawal)))
    seen = Withdrawn(wheels, _keys(gone), along=along, sdists=sdists, moving=moving)
    earlier = next(filter(request.replaces, manifest.withdrawals), None)
    if request.undo:  # a server's channel no longer lists what was withdrawn from it
        return replace(seen, changed=bool(moving or earlier))
    seen = replace(seen, changed=bool(moving), old_reason=earlier.reason if earlier else None)
    if request.build:
        seen = replace(seen, emptied=_emptied(request, served, gone))
    else:
        seen = replace(seen, newest=destination.newest_offered(request.version, request.withdrawal))
    try:
        return replace(seen, stranded=_stranded(destination, served, gone))
    except NetworkError as error:
        return replace(seen, unchecked=redact(str(error)))


def stranded_since(destination: Destination, version: Version) -> tuple[str, ...]:
    """The dependents that could be installed if the release were not withdrawn.

    Only a channel that abipin indexes still has the records to tell that by.
    """
    channel = destination.channel_for(version)
    if channel is None or not channel.can_patch:
        return ()
    destination.list_nothing_new()
    known = channel.unpatched(())
    gone = removals(destination.project.provider.names, known, _only(WithdrawalRequest(version)))
    patch = channel.instructions()
    gone = {subdir: gone[subdir] & {*patch.get(subdir, {}).get("remove", ())} for subdir in gone}
    return _stranded(destination, apply_by_subdir(known, with_removals(patch, {}, gone)), gone)


def _stranded(
    destination: Destination, served: Mapping[str, Repodata], gone: Removals
) -> tuple[str, ...]:
    findings = verify(served, with_removals({}, gone), destination.other_channels())
    return tuple(sorted({str(each.module) for each in findings if each.rule == UNINSTALLABLE}))


def _carry_out(destination: Destination, request: WithdrawalRequest) -> list[str]:
    """Edit the patch in force. It is not planned anew: a withdrawal must not wait for an audit."""
    destination.list_nothing_new()
    names = destination.project.provider.names
    owned = {each: each.instructions() for each in destination.owned_channels()}
    # The manifest first: from then on, every patch run keeps the files out.
    manifest = destination.update_manifest(request.applied_to)
    for channel, served_patch in owned.items():
        repodata = channel.unpatched(())
        restored = removals(names, repodata, _only(request))
        channel.serve(with_removals(served_patch, removals(names, repodata, manifest), restored))
    if destination.index:
        destination.index.refresh(manifest, request.withdrawal if request.undo else None)
    return manual_steps(destination, request.withdrawal, request.undo)


def _only(request: WithdrawalRequest) -> Manifest:
    return Manifest(withdrawals=(request.withdrawal,))


def _emptied(
    request: WithdrawalRequest, served: Mapping[str, Repodata], gone: Removals
) -> tuple[str, ...]:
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
    return tuple(sorted(file_key(subdir, name) for subdir, names in gone.items() for name in names))


def _validate(
    destination: Destination, request: WithdrawalRequest, found: bool, is_moving: bool
) -> None:
    recorded = {
        each.build
        for each in destination.manifest().withdrawals
        if same_version(each.version, str(request.version))
    }
    # A server's channel no longer lists what was withdrawn from it.
    is_hidden = request.undo and destination.channel and not destination.channel.can_withdraw
    if not (found or is_hidden or request.build in recorded):
        cause = f"{destination.where} has no {request.title(destination)}"
        raise NotFoundError(cause, "check the version, --out and --to")
    if request.undo and request.build and None in recorded:
        raise AbipinError(
            f"{request.version} is withdrawn as a whole", "undo that, without --build"
        )
    if request.undo and request.build and is_moving and recorded and request.build not in recorded:
        builds = some_of(sorted(map(str, recorded)))
        cause = f"{request.version} was withdrawn with --build {builds}, not {request.build}"
        raise AbipinError(cause, "undo it by the same name")
