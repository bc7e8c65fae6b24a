"""What a page shows. A part that is left empty is left off the page."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from abipin.findings import Finding

Status = Literal["passed", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Stage:
    name: str
    status: Status
    detail: str = ""


@dataclass(frozen=True)
class Pin:
    spec: str  # "name >=1.2,<2.0a0"
    applies_to: str  # "run_exports of name 1.2"
    why: str = ""


@dataclass(frozen=True)
class PatchedFile:
    file: str
    removed: tuple[str, ...]
    added: tuple[str, ...]
    why: str = ""


@dataclass(frozen=True)
class Exempted:
    file: str
    rule: str
    why: str


@dataclass(frozen=True)
class GridCell:
    verdict: Literal["ok", "risky", "fails", "unknown"]
    details: tuple[str, ...] = ()  # the symbols that fail, or why nothing is known


@dataclass(frozen=True)
class GridRow:
    consumer: str
    pin: str  # as the consumer declares it
    note: str
    cells: Mapping[str, GridCell]  # by release; none for a release that it was not judged with


@dataclass(frozen=True)
class Grid:
    provider: str
    releases: tuple[str, ...]
    rows: tuple[GridRow, ...]


@dataclass(frozen=True)
class Command:
    label: str  # "conda", "pip"
    text: str


@dataclass(frozen=True)
class Page:
    title: str  # "name 1.2"
    status: Status
    verdict: str  # a few words: "Published", "Refused"
    summary: str = ""  # a sentence or two on why
    stages: tuple[Stage, ...] = ()
    findings: tuple[Finding, ...] | None = None  # an empty tuple is shown as "none"
    pins: tuple[Pin, ...] = ()
    patches: tuple[PatchedFile, ...] | None = None  # an empty tuple is shown as "none"
    rehearsal: PatchedFile | None = None  # a patch that was only tried
    notes: tuple[str, ...] = ()  # on how the packages were installed
    exemptions: tuple[Exempted, ...] = ()
    grid: Grid | None = None
    commands: tuple[Command, ...] = ()  # how to install what was published
