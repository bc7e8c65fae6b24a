"""Proving a patch with the solver. The audit is slow to import, and is imported on use."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from abipin.channel.repodata import Instructions, Repodata, read_repodata, records_of, section_of
from abipin.channel.verify import (
    NAME_CHANNELS,
    PATCH_PROVED,
    NameAndVersion,
    declared_breaks,
    verify,
)
from abipin.errors import AbipinError
from abipin.findings import Finding, unknown
from abipin.patches.engine import generate
from abipin.patches.output import read_outputs
from abipin.patches.rules import load_rules
from abipin.patching.inputs import PatchInputs, without_collector

if TYPE_CHECKING:
    from abipin.auditing.model import Audit


@dataclass(frozen=True)
class Evidence:
    """What the dependents' binaries show."""

    # By "subdir/filename", the releases that break the file.
    breaks: Mapping[str, Sequence[NameAndVersion]] = field(default_factory=dict)
    unsettled: Sequence[Finding] = ()  # what was not seen, and what no release fits

    @classmethod
    def of(cls, audit: "Audit") -> "Evidence":
        """What an audit has found."""
        from abipin.patching.plan import breaks_of, warnings_of

        return cls(breaks_of(audit), warnings_of(audit))


class Proved(NamedTuple):
    """How a proof came out."""

    findings: list[Finding]
    has_breaks: bool  # if not, it shows only that files can be installed


@dataclass(frozen=True)
class Proof:
    """What a patch is proved against."""

    extra_channels: Sequence[str] = ()  # where other dependencies come from
    breaks: Sequence[tuple[str, str]] = ()  # a consumer's spec, and that of releases that break it
    no_audit: bool = False  # whether to leave out the breaks that the binaries show
    provider: str | None = None  # in place of the project's
    packages: Sequence[str] = ()  # globs for the dependents to read
    exhaustive: bool = False  # whether to solve for every file that could use a patched one

    def focus(self, inputs: PatchInputs) -> PatchInputs:
        """The inputs with the chosen provider's project."""
        if not (name := self.provider):
            return inputs
        if inputs.repodata is not None:
            raise AbipinError("--provider reads packages, which --repodata lacks", "give --channel")
        return replace(inputs, project=lambda: inputs.project().for_provider(name))

    def names_in(self, repodata: Mapping[str, Repodata]) -> set[str] | None:
        """The packages that the globs choose; None where there are no globs."""
        names = (
            {r["name"] for each in repodata.values() for _, r in records_of(each)}
            if self.packages
            else ()
        )
        found: set[str] = set()
        for glob in self.packages:
            if not (matched := {name for name in names if fnmatchcase(name, glob)}):
                raise AbipinError(f"no package matches {glob}", "check --package")
            found |= matched
        return found or None

    def run(
        self,
        repodata: Mapping[str, Repodata],
        instructions: Mapping[str, Instructions],
        evidence: Evidence,
    ) -> Proved:
        """Solve for the patched files. One that the evidence leaves open is not proved."""
        audited = evidence.breaks
        named = declared_breaks(self.breaks, repodata, self.extra_channels) if self.breaks else {}
        breaks = {
            file: list(dict.fromkeys([*audited.get(file, ()), *named.get(file, ())]))
            for file in (*audited, *named)
        }
        solved = verify(
            repodata,
            instructions,
            self.extra_channels,
            breaks,
            exhaustive=self.exhaustive,
        )
        doubts = [
            unknown(each.module, f"is not proved: {each.cause.rstrip('.')}", each.fix)
            for each in evidence.unsettled
        ]
        doubted = {each.module for each in doubts}
        fix = "Add each channel that holds its dependencies with --with-channel."
        findings = [
            msgspec.structs.replace(each, fix=fix) if each.fix == NAME_CHANNELS else each
            for each in solved
            if each.rule != PATCH_PROVED or each.module not in doubted
        ]
        return Proved(findings + doubts, any(breaks.values()))


def verify_patch(inputs: PatchInputs, proof: Proof, given: Path | None) -> Proved:
    """Prove the instructions in `given`, or else those of the rules or of the whole project."""
    inputs = proof.focus(inputs)
    unpatched = whole_repodata(inputs)
    names = proof.names_in(unpatched)
    if inputs.wants_evidence and not (given or proof.no_audit):
        plan = inputs.plan(unpatched, names, for_proof=True)
        return proof.run(unpatched, plan.instructions, Evidence.of(plan.audit))
    if given:
        is_whole_channel = inputs.channel is not None and not inputs.subdirs
        # One file is for the subdir that is named, and not for the noarch that is read with it.
        subdirs = inputs.subdirs if inputs.subdirs and not given.is_dir() else list(unpatched)
        instructions = read_outputs(given, subdirs, others=is_whole_channel)
    else:
        rules = load_rules(inputs.rules_folder())
        instructions = {name: generate(rules, each, name) for name, each in unpatched.items()}
    if proof.provider and names is None:
        names = patched_names(unpatched, instructions) or None
    audited = Evidence()
    if not proof.no_audit:
        audited = read_evidence(inputs, unpatched, instructions, names)
    return proof.run(unpatched, instructions, audited)


def whole_repodata(inputs: PatchInputs) -> dict[str, Repodata]:
    """The repodata by subdir, with a channel's noarch: hardly anything solves without it."""
    with without_collector():
        return dict(inputs.with_noarch().sources(read_repodata))


def patched_names(
    unpatched: Mapping[str, Repodata], instructions: Mapping[str, Instructions]
) -> set[str]:
    patched = ((subdir, f) for subdir, each in instructions.items() for f, _ in records_of(each))
    records = (unpatched.get(subdir, {}).get(section_of(f), {}).get(f) for subdir, f in patched)
    return {record["name"] for record in records if record}


def read_evidence(
    inputs: PatchInputs,
    unpatched: Mapping[str, Repodata],
    instructions: Mapping[str, Instructions],
    names: Collection[str] | None,
) -> Evidence:
    """What the binaries of a channel's dependents show, or of those with these `names`."""
    if inputs.channel is None:
        return Evidence()
    from abipin.patching.evidence import audit_channel

    patched = patched_names(unpatched, instructions)
    return Evidence.of(audit_channel(inputs, unpatched, patched, names))
