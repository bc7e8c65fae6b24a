"""Findings in groups, so that hundreds of changes read as a few lines."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from abipin.findings import UNKNOWN, Finding, exit_code

_ORDER = ("break", "unknown", "warning", "accepted", "info")


@dataclass(frozen=True)
class Group:
    """Findings of one standing, rule and cause."""

    standing: str
    rule: str
    findings: tuple[Finding, ...]

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def per_module(self) -> Counter[str]:
        return Counter(each.module for each in self.findings if each.module)


def standing(finding: Finding) -> str:
    if finding.accepted:
        return "accepted"
    return UNKNOWN if finding.rule == UNKNOWN else finding.severity


def grouped(findings: Sequence[Finding]) -> list[Group]:
    groups = defaultdict(list)
    for each in findings:
        groups[standing(each), each.rule, each.cause, each.reason].append(each)
    ordered = sorted(groups.items(), key=lambda item: _ORDER.index(item[0][0]))
    return [Group(key[0], key[1], tuple(members)) for key, members in ordered]


def verdict(findings: Sequence[Finding]) -> str:
    counts = Counter(map(standing, findings))
    words = {"break": "break", "unknown": "unchecked", "warning": "warning"}
    plural = {
        name: "s" if counts[name] > 1 and name in ("break", "warning") else "" for name in _ORDER
    }
    parts = [
        f"{counts[name]} {words.get(name, name)}{plural[name]}" for name in _ORDER if counts[name]
    ]
    headline = ("Clean", "Fails", "Could not tell")[exit_code(findings)]
    return f"{headline}: {', '.join(parts) or 'no findings'}."
