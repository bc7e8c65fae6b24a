"""Putting a withdrawn release back on offer, once the caps that it needs are served."""

from collections.abc import Collection
from dataclasses import dataclass

from abipin.errors import RefusedError
from abipin.pipeline.deploy import Deployed, deploy_caps_for
from abipin.publish.destination import Destination
from abipin.publish.upload import Waiver
from abipin.publish.withdraw import WithdrawalRequest, Withdrawn, withdraw


@dataclass(frozen=True)
class Restored:
    """What `withdraw --undo` did."""

    files: Withdrawn
    patched: Deployed | None  # None where the destination has no channel


def restore(
    destination: Destination,
    request: WithdrawalRequest,
    dry_run: bool = False,
    allow: Collection[Waiver] = (),
) -> Restored:
    """Carry out a request to undo a withdrawal. Dependents may have arrived in the meantime."""
    project, version = destination.project, request.version
    files = withdraw(destination, request, dry_run=True)
    if project.is_broken(version):
        raise RefusedError(
            f"{project.file}: lists {version} as broken ({project.line(version).broken[version]})",
            "take it off the list first",
        )
    patched = None
    if destination.channel:
        destination.connect()  # the preview passed over new files
        patched = deploy_caps_for(destination, request.withdrawal, dry_run, allow)
    if not dry_run:
        files = withdraw(destination, request)
    return Restored(files, patched)
