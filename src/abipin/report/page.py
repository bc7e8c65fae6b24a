"""A report as one HTML page: no script, no request, and the same bytes for the same input."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

import jinja2

from abipin.auditing.model import Exemption
from abipin.compat.judge import Fit
from abipin.findings import UNKNOWN, Finding
from abipin.manifest import Status
from abipin.patches.diff import FileDiff
from abipin.report.findings import grouped
from abipin.text import and_more, without_logins

# Every state has a sign and a word, so that none depends on colour.
SIGNS = {
    **dict.fromkeys(("passed", "ok", "accepted"), "✓"),
    **dict.fromkeys(("failed", "fails", "break"), "✕"),
    **dict.fromkeys(("warning", "risky"), "!"),
    "unknown": "?",
    "info": "i",
    "skipped": "\N{EN DASH}",
}

# Matching is quadratic. Past this, a text is marked as a whole.
_MAX_TOKENS = 600
_DETAILS_PER_CELL = 40

Marked = list[tuple[str, bool]]  # pieces of a text, and whether each has changed


@dataclass(frozen=True)
class Stage:
    name: str
    status: Status
    detail: str = ""


@dataclass(frozen=True)
class GridRow:
    consumer: str
    pin: str  # as the consumer declares it
    note: str
    cells: Mapping[str, Fit]  # by release; none for a release that it was not judged with
    is_passed_over: bool = False  # whether there was nothing to compare


@dataclass(frozen=True)
class Grid:
    provider: str
    releases: tuple[str, ...]
    rows: tuple[GridRow, ...]


@dataclass(frozen=True)
class Page:
    title: str  # "name 1.2"
    status: Status
    verdict: str  # a few words: "Published", "Refused"
    summary: str = ""  # a sentence or two on why
    stages: tuple[Stage, ...] = ()
    findings: tuple[Finding, ...] | None = None  # an empty tuple is shown as "none"
    pins: Mapping[str, str] = field(default_factory=dict)  # each of the run_exports, and why
    patches: tuple[FileDiff, ...] | None = None  # an empty tuple is shown as "none"
    rehearsal: FileDiff | None = None  # a patch that was only tried
    notes: tuple[str, ...] = ()  # on how the packages were installed
    exemptions: tuple[Exemption, ...] = ()
    grid: Grid | None = None
    commands: Mapping[str, str] = field(default_factory=dict)  # to install it, by installer


def render_page(page: Page) -> str:
    """A page as self-contained HTML, with no login in it."""
    groups = cards_of(page.findings or ())
    tally = Counter[str]()
    for group in groups:
        tally[group.state] += group.count
    html = _template().render(page=page, groups=groups, opened=worth_opening(groups), tally=tally)
    # A name from a package may hold a lone surrogate, which no file could.
    return without_logins(html).encode(errors="replace").decode()


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("abipin.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"signs": SIGNS, "marked_pair": marked_pair, "details_of": details_of}
    return environment.get_template("page.html")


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
        """The card's findings, of every module."""
        return [finding for findings in self.by_module.values() for finding in findings]

    @property
    def count(self) -> int:
        """How many findings the card has."""
        return sum(map(len, self.by_module.values()))


def cards_of(findings: Sequence[Finding]) -> list[Card]:
    """The findings as cards, the gravest first."""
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
    """The cards that the page shows expanded: those that ask for action.

    If nothing breaks, the largest accepted change is expanded too.
    """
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


def details_of(fit: Fit) -> list[str]:
    """The symbols that fail, or why nothing is known."""
    texts = (each.cause if each.rule == UNKNOWN else each.title for each in fit.findings)
    details = list(dict.fromkeys(texts))
    return [*details[:_DETAILS_PER_CELL], *and_more(details, _DETAILS_PER_CELL)]
