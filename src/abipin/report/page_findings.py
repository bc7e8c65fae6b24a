"""Findings arranged for a page: grouped, and with the changed part of each signature marked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from abipin.findings import Finding
from abipin.report.groups import grouped

# Matching is quadratic. Past this, a text is marked as a whole.
_MAX_TOKENS = 600

Marked = list[tuple[str, bool]]  # pieces of a text, and whether each has changed


@dataclass(frozen=True)
class Card:
    """The findings of one rule and state. What all of them say is said once."""

    state: str
    rule: str
    reason: str | None
    baseline: str | None
    cause: str
    fix: str
    by_module: dict[str, list[Finding]]

    @property
    def findings(self) -> list[Finding]:
        return [finding for findings in self.by_module.values() for finding in findings]

    @property
    def count(self) -> int:
        return sum(map(len, self.by_module.values()))


def cards_of(findings: Sequence[Finding]) -> list[Card]:
    """The gravest first."""
    alike = defaultdict(list)
    for group in grouped(findings):
        for each in group.findings:
            alike[group.standing, each.rule, each.reason, each.baseline].append(each)
    return [
        Card(
            *key,
            cause=_shared(each.cause for each in members),
            fix=_shared(each.fix for each in members),
            by_module=_by_module(members),
        )
        for key, members in alike.items()
    ]


def worth_opening(cards: Sequence[Card]) -> list[Card]:
    """What asks for action, and unless something breaks, the largest accepted change."""
    pressing = [card for card in cards if card.state not in ("accepted", "info")]
    if any(card.state == "break" for card in cards):
        return pressing
    accepted = [card for card in cards if card.state == "accepted"]
    return pressing + sorted(accepted, key=lambda card: card.count)[-1:]


def marked_pair(old: str, new: str) -> tuple[Marked, Marked]:
    """Both texts in pieces, cut between words."""
    before, after = (re.findall(r"[\w.]+|\W", text) for text in (old, new))
    if max(len(before), len(after)) > _MAX_TOKENS:
        return [(old, True)], [(new, True)]
    steps = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return (
        [("".join(before[i:j]), step != "equal") for step, i, j, _, _ in steps if i < j],
        [("".join(after[i:j]), step != "equal") for step, _, _, i, j in steps if i < j],
    )


def _shared(texts: Iterable[str]) -> str:
    distinct = set(texts)
    return distinct.pop() if len(distinct) == 1 else ""


def _by_module(findings: list[Finding]) -> dict[str, list[Finding]]:
    by_module = defaultdict(list)
    for finding in sorted(findings, key=lambda each: (each.module or "", each.symbol or "")):
        by_module[finding.module or ""].append(finding)
    return dict(by_module)
