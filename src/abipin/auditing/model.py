"""What an audit finds out about the dependents of a provider, and the patch that follows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from packaging.version import Version

from abipin.channel.repodata import Instructions
from abipin.compat.pair import Fit
from abipin.findings import Finding, Verdict, exit_code
from abipin.manifest import Kind
from abipin.patches.diff import FileDiff
from abipin.patches.rules import Rule
from abipin.platforms import file_key
from abipin.versions import VersionRange

# From a subdir and a file name to the file's path or URL.
Locate = Callable[[str, str], Path | str]
EntryKey = Literal["depends", "constrains"]
# What a judgement rests on, strongest first. A date is only a guess.
Evidence = Literal["binary", "host", "date", "none"]

GRAVEST_FIRST: tuple[Verdict, ...] = ("fails", "risky", "unknown", "ok")


@dataclass(frozen=True)
class Dependent:
    """A conda package or a wheel that requires the provider, or may link to it all the same."""

    kind: Kind
    subdir: str
    filename: str
    name: str
    version: str
    python: str | None = None
    depends: tuple[str, ...] = ()  # only the entries that name one of the provider's packages
    constrains: tuple[str, ...] = ()
    sha256: str | None = None
    timestamp: int = 0  # as the repodata has it
    other_requirements: tuple[str, ...] = ()  # by name
    or_later: bool = False  # whether later Pythons fit too
    build: str = ""
    build_number: int = 0
    size: int = 0  # of the file, where the repodata has it
    extras: tuple[str, ...] = ()  # the entries on the provider that only an extra has

    @property
    def is_declared(self) -> bool:
        """Whether it names the provider at all."""
        return bool(self.depends or self.constrains or self.extras)

    @property
    def anonymous(self) -> "Dependent":
        """Only its pins, platform and Python, which many files have in common."""
        return Dependent(
            self.kind,
            self.subdir,
            "",
            "",
            "",
            self.python,
            self.depends,
            self.constrains,
            extras=self.extras,
        )

    @property
    def key(self) -> str:
        return file_key(self.subdir, self.filename)

    @property
    def entries(self) -> dict[EntryKey, tuple[str, ...]]:
        return {"depends": self.depends, "constrains": self.constrains}

    @property
    def pin(self) -> str:
        return "; ".join((*self.depends, *self.constrains, *self.extras))

    @property
    def built(self) -> datetime | None:
        """When it was built. Timestamps are in milliseconds, except in old repodata."""
        seconds = self.timestamp / 1000 if self.timestamp > 1e11 else self.timestamp
        return datetime.fromtimestamp(seconds, UTC) if 0 < seconds < 1e11 else None


@dataclass(frozen=True)
class Edit:
    """One change to a record: an entry replaced, or with no `old`, added."""

    key: EntryKey
    old: str | None
    new: str


@dataclass(frozen=True)
class Judgement:
    """What the evidence shows about one dependent, and what that means for its pin."""

    dependent: Dependent
    evidence: Evidence
    reason: str  # one sentence: what the evidence shows
    fits: Mapping[Version, Fit] = field(default_factory=dict)  # for the releases that it admits
    built_against: Version | None = None  # by its host environment, or guessed from its date
    limits: VersionRange | None = None  # None where its pin can stay
    edits: tuple[Edit, ...] = ()  # what the limits do to its unpatched record
    findings: tuple[Finding, ...] = ()  # their module is the dependent's key
    cimports: bool = False  # whether it takes anything from the provider, or may
    range: VersionRange | None = None  # the releases that are known to fit
    # The verdict on each build, for the releases whose builds differ. `fits` has the worst.
    builds: Mapping[Version, tuple[Fit, ...]] = field(default_factory=dict)
    only_loads: bool = False  # whether a fit shows no more than that the binaries load
    declared: tuple[Version, ...] = ()  # the declared breaks that hit it
    packages: tuple[str, ...] = ()  # those that a wheel's limits have to be put on

    @property
    def verdict(self) -> Verdict:
        """The gravest verdict among the releases that its pin admits."""
        found = {fit.verdict for fit in self.fits.values()} | {each.rule for each in self.findings}
        return next((each for each in GRAVEST_FIRST if each in found), "ok")

    def versions(self, *verdicts: Verdict) -> list[Version]:
        return [version for version, fit in self.fits.items() if fit.verdict in verdicts]


@dataclass(frozen=True)
class Audit:
    """A judgement on each dependent of a provider."""

    provider: str
    judgements: tuple[Judgement, ...] = ()
    out_of_reach: tuple[str, ...] = ()  # what the network kept from it

    @property
    def findings(self) -> list[Finding]:
        return [finding for judgement in self.judgements for finding in judgement.findings]

    @property
    def exit_code(self) -> int:
        return exit_code(self.findings)


@dataclass(frozen=True)
class DerivedRule:
    text: str  # one YAML document, led by a comment that gives the evidence
    evidence: Evidence
    files: tuple[str, ...]  # as "subdir/filename"


@dataclass(frozen=True)
class Exemption:
    """A file that a reviewed rule is kept from, because the evidence contradicts the rule."""

    file: str  # "subdir/filename"
    rule: str  # where the rule is written
    reason: str


@dataclass(frozen=True)
class PatchPlan:
    instructions: dict[str, Instructions]  # for every subdir of the repodata, empty ones too
    audit: Audit
    reviewed: tuple[Rule, ...] = field(default=(), compare=False)
    rules: tuple[DerivedRule, ...] = ()  # what the evidence adds, to run after the reviewed ones
    exemptions: tuple[Exemption, ...] = ()
    diff: tuple[FileDiff, ...] = ()
    # For channel.verify: "subdir/filename" to the (name, version) that the patch must keep out.
    breaks: dict[str, tuple[tuple[str, str], ...]] = field(default_factory=dict)
    # What the patch cannot settle, all of them warnings: what was not seen, and what nothing fits.
    findings: tuple[Finding, ...] = ()

    def exempt_in(self, subdir: str) -> dict[str, list[str]]:
        """The exemptions as the engine takes them: file name to rule ids."""
        exempt: dict[str, list[str]] = {}
        for each in self.exemptions:
            if each.file.startswith(f"{subdir}/"):
                exempt.setdefault(each.file.removeprefix(f"{subdir}/"), []).append(each.rule)
        return exempt
