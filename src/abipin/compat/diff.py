"""What changed between two releases, under every contract."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from abipin.compat.lost_names import settled
from abipin.compat.snapshots import snapshot_like, snapshot_of
from abipin.contracts import capable, chosen, has_binaries
from abipin.contracts.capabilities import LinksLibraries
from abipin.errors import AbipinError
from abipin.findings import (
    NOT_CHECKED,
    OR_DECLARE,
    PROMISE_BROKEN,
    RESTORE,
    UNKNOWN,
    Finding,
    exit_code,
    unknown,
)
from abipin.packages.snapshot import Snapshot
from abipin.platforms import NOARCH
from abipin.sources.refs import Selection, parse_ref
from abipin.sources.releases import locate_release
from abipin.specs import admits, admits_build, name_of, why_invalid

_SEVERITIES = ("break", "warning", "info")


@dataclass(frozen=True)
class Diff:
    """Two releases, and what the newer does to whatever was built against the older."""

    old: Snapshot  # the older release, with its `name` and `version`
    new: Snapshot  # the newer release, likewise
    findings: tuple[Finding, ...]  # the changes, gravest first

    @property
    def exit_code(self) -> int:
        """1 if something breaks, else 2 if something could not be compared, else 0."""
        return exit_code(self.findings)


def diff(
    old: Snapshot, new: Snapshot, *, private: bool = False, contracts: Collection[str] | None = None
) -> list[Finding]:
    """List the changes, gravest first. Those in private modules are `info` unless `private`."""
    if len({old.platform, new.platform} - {NOARCH}) > 1:
        raise AbipinError(
            f"{old.filename} is for {old.platform} and {new.filename} for {new.platform}",
            "compare files of one platform",
        )
    findings: list[Finding] = []
    for contract in chosen(contracts):
        before, after = contract.load(old), contract.load(new)
        if before is not None and after is not None:
            # Two contracts may see the loss of one module, or fail to look into it.
            told = {(each.rule, each.subject) for each in findings if _is_grave(each)}
            changes = contract.diff(before, after, private)
            findings += [each for each in changes if (each.rule, each.subject) not in told]
        elif not all(each is None or contract.is_empty(each) for each in (before, after)):
            cause = f"One snapshot says nothing of the {contract.name} contract."
            findings.append(
                Finding(NOT_CHECKED, "warning", None, cause=cause, fix="Save it again.")
            )
    if not has_binaries(old):
        cause = f"{old.label} has no binary, .pxd or public name, so nothing was compared."
        findings.append(unknown(None, cause, "Name the package that holds the code."))
    return sorted(findings, key=lambda each: (_SEVERITIES.index(each.severity), each.module or ""))


def _is_grave(finding: Finding) -> bool:
    return bool(finding.module) and (finding.blocks or finding.rule == UNKNOWN)


def broken_promise(
    old: Snapshot, new: Snapshot, findings: Iterable[Finding], contracts: Collection[str] | None
) -> list[Finding]:
    """A finding if something breaks, and the old package's own run_exports admit the new one."""
    is_asked = capable(LinksLibraries, contracts)
    if not (is_asked and old.run_exports and any(each.blocks for each in findings)):
        return []
    # Those that name other versions are about other packages.
    promised = [
        spec for spec in old.run_exports if not why_invalid(spec) and admits(spec, old.version)
    ]
    promised = [spec for spec in promised if name_of(spec) == old.name] or promised
    build = re.sub(r"\.conda$|\.tar\.bz2$", "", new.filename).rpartition("-")[2]
    if not promised or not all(
        admits(spec, new.version) and (new.run_exports is None or admits_build(spec, build))
        for spec in promised
    ):
        return []
    cause = f"The run_exports of {old.label} admit {new.version}, which breaks its consumers."
    fix = "Restore what was lost, or tighten run_exports and patch the dependents' pins."
    return [
        Finding(
            PROMISE_BROKEN, "break", old.name, None, ", ".join(promised), new.version, cause, fix
        )
    ]


def _without_a_project(finding: Finding, new: Snapshot) -> Finding:
    """The finding for a reader who has no abipin.toml, and who may be only a user."""
    if not finding.fix.endswith(OR_DECLARE):
        return finding
    fix = f"If you use it, adapt or exclude {new.label}; `abipin check` tells if you do."
    if finding.fix != RESTORE:
        fix = f"{finding.fix.removesuffix(OR_DECLARE)}."
    return msgspec.structs.replace(finding, fix=fix)


def diff_refs(old: str, new: str, selection: Selection, *, private: bool = False) -> Diff:
    """Compare two refs: of one platform and, where both releases have it, one Python."""
    first, second = parse_ref(old), parse_ref(new)
    if isinstance(second, Path):
        after = snapshot_of(second, selection)
        before = snapshot_like(first, after, selection)
    else:
        before = snapshot_of(first, selection)
        after = snapshot_like(second, before, selection)
    findings = diff(before, after, private=private, contracts=selection.project.contracts)
    platform = None if after.platform == NOARCH else after.platform
    like = replace(selection, python=after.python, platform=platform)
    findings = settled(findings, after, lambda: locate_release(second, like), selection)
    if not selection.project.for_provider(before.name).is_configured:
        findings = [_without_a_project(each, after) for each in findings]
    return Diff(
        before,
        after,
        (*broken_promise(before, after, findings, selection.project.contracts), *findings),
    )
