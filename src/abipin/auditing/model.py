"""What an audit finds out about the dependents of a provider, and the patch that follows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from abipin.channel.repodata import Instructions
from abipin.compat.assessment import GRAVEST_FIRST
from abipin.findings import Finding, Verdict, exit_code
from abipin.patches.diff import FileDiff
from abipin.patches.rules import Rule
from abipin.pins.limits import Evidence, PinChange

NOTHING_FITS, DEPENDENCY_MISSING = "no-release-fits", "dependency-missing"


@dataclass(frozen=True)
class Survey:
    """The change that each dependent's pin needs. `report` makes an `Audit` of it."""

    provider: str
    changes: tuple[PinChange, ...]
    out_of_reach: tuple[str, ...]  # what the network kept from it


@dataclass(frozen=True)
class Judgement(PinChange):
    """One dependent's verdicts and the change to its pin, with the words for them."""

    reason: str = ""  # one sentence: what the evidence shows
    findings: tuple[Finding, ...] = ()  # what is wrong with its pin; `module` is "subdir/filename"

    @property
    def verdict(self) -> Verdict:
        """The gravest verdict among the releases that its pin admits."""
        found = {fit.verdict for fit in self.fits.values()} | {each.rule for each in self.findings}
        return next((each for each in GRAVEST_FIRST if each in found), "ok")

    @property
    def fault(self) -> Literal["fails", "risky", "missing"] | None:
        """What is wrong with its requirements, if anything is known to be."""
        if exit_code(self.findings) != 1:
            return None
        if self.undeclared_links:
            return "missing"
        return "fails" if self.versions("fails") else "risky"

    @property
    def has_compared(self) -> bool:
        """Whether anything of it was compared with a release. If not, `ok` says nothing."""
        return any(fit.has_compared or fit.breaks for fit in self.fits.values())

    @property
    def builds_note(self) -> str:
        """Why its new pin shuts out builds that fit; empty if it shuts out none."""
        partly = [v for v, fits in self.builds.items() if any(e.verdict == "ok" for e in fits)]
        if not (self.limits and self.edits and partly):
            return ""
        if not self.versions("ok"):
            return "No release fits in all its builds, so the pin names builds that do fit."
        whole = ", ".join(str(each) for each in sorted(partly) if each not in self.limits)
        return whole and f"A pin cannot shut out single builds, so it shuts out all of {whole}."

    @property
    def is_passed_over(self) -> bool:
        """Whether it has no fault only because nothing was compared."""
        return not (self.has_compared or exit_code(self.findings))


@dataclass(frozen=True)
class Counts:
    """How many dependents came out in each way. Each is counted once."""

    breaking: int
    unknown: int
    fitting: int
    not_compared: int


@dataclass(frozen=True)
class Audit:
    """A judgement on each dependent of a provider."""

    provider: str  # the provider's name
    judgements: tuple[Judgement, ...] = ()  # one for each dependent
    out_of_reach: tuple[str, ...] = ()  # what the network kept from it

    @property
    def findings(self) -> list[Finding]:
        """The findings on every dependent."""
        return [finding for judgement in self.judgements for finding in judgement.findings]

    @property
    def not_compared(self) -> list[str]:
        """The dependents, as "subdir/filename", in which there was nothing to compare."""
        return [each.key for each in self.judgements if each.is_passed_over]

    @property
    def counts(self) -> Counts:
        """The dependents by their outcome."""
        codes = Counter(exit_code(e.findings) for e in self.judgements if not e.is_passed_over)
        return Counts(codes[1], codes[2], codes[0], len(self.not_compared))

    @property
    def exit_code(self) -> int:
        """1 if a pin admits a release that breaks, else 2 if anything is unknown, else 0."""
        return exit_code(self.findings)


@dataclass(frozen=True)
class DerivedRule:
    text: str  # one YAML document, led by a comment that gives the evidence
    evidence: Evidence
    files: tuple[str, ...]  # as "subdir/filename"


def rules_text(rules: Sequence[DerivedRule]) -> str:
    """The rules as one YAML file."""
    return "---\n".join(rule.text for rule in rules)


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

    @property
    def rules_text(self) -> str:
        """The derived rules as one YAML file."""
        return rules_text(self.rules)

    def exempt_in(self, subdir: str) -> dict[str, list[str]]:
        """The exemptions as the engine takes them: file name to rule ids."""
        exempt: dict[str, list[str]] = {}
        for each in self.exemptions:
            if each.file.startswith(f"{subdir}/"):
                exempt.setdefault(each.file.removeprefix(f"{subdir}/"), []).append(each.rule)
        return exempt
