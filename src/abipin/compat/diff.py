"""What changed between two releases, under every contract."""

from dataclasses import dataclass
from pathlib import Path

from abipin.artifacts.refs import Selection, parse_ref
from abipin.compat.snapshots import snapshot_like, snapshot_of
from abipin.contracts import CONTRACTS
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, Finding, exit_code, unknown

_SEVERITIES = ("break", "warning", "info")


@dataclass(frozen=True)
class Diff:
    """Two releases, and what the newer does to whatever was built against the older."""

    old: Snapshot
    new: Snapshot
    findings: tuple[Finding, ...]

    @property
    def exit_code(self) -> int:
        return exit_code(self.findings)


def diff(old: Snapshot, new: Snapshot, *, private: bool = False) -> list[Finding]:
    """List the changes, gravest first. Those in private modules are `info` unless `private`."""
    if old.platform != new.platform:
        raise AbipinError(
            f"{old.filename} is for {old.platform} and {new.filename} for {new.platform}",
            "compare files of one platform",
        )
    findings: list[Finding] = []
    for contract in CONTRACTS:
        before, after = contract.load(old), contract.load(new)
        if before is not None and after is not None:
            findings += contract.diff(before, after, private)
        elif not all(each is None or contract.is_empty(each) for each in (before, after)):
            cause = f"One snapshot says nothing of the {contract.name} contract."
            findings.append(
                Finding(NOT_CHECKED, "warning", None, cause=cause, fix="Save it again.")
            )
    if not (old.has_binaries or old.pxds):
        cause = f"{old.label} has no compiled module and no .pxd, so nothing was compared."
        findings.append(unknown(None, cause, "Name the package that holds the binaries."))
    return sorted(findings, key=lambda each: (_SEVERITIES.index(each.severity), each.module or ""))


def diff_refs(old: str, new: str, selection: Selection, *, private: bool = False) -> Diff:
    """Compare two refs: of one platform and, where both releases have it, one Python."""
    first, second = parse_ref(old), parse_ref(new)
    if isinstance(second, Path):
        after = snapshot_of(second, selection)
        before = snapshot_like(first, after, selection)
    else:
        before = snapshot_of(first, selection)
        after = snapshot_like(second, before, selection)
    return Diff(before, after, tuple(diff(before, after, private=private)))
