"""The pin that a consumer declares on its provider, and how it compares with the verdicts."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abipin.artifacts.artifact import Artifact
from abipin.findings import BREAKING, Finding, Verdict
from abipin.manifest import Kind
from abipin.platforms import Cell
from abipin.specs import admits, name_of
from abipin.versions import VersionRange, version_or_none, version_order


@dataclass(frozen=True)
class DeclaredPin:
    """One requirement of a consumer: a match spec, or PEP 508 without a marker."""

    kind: Kind
    text: str

    @property
    def name(self) -> str:
        return canonicalize_name(name_of(self.text))

    @property
    def only(self) -> str | None:
        """The one version that it admits, if it is an exact pin."""
        found = re.fullmatch(r"[^\s=<>!~]+(?: ?==| (?=\S+ \S))([\w.!+]+)( \S+)?", self.text)
        return found[1] if found else None

    def admits(self, version: object) -> bool:
        if self.kind == "conda":
            return admits(self.text, version)
        parsed = version_or_none(str(version))
        return parsed is None or Requirement(self.text).specifier.contains(parsed, True)


def declared_pins(consumer: Artifact, python: str) -> list[DeclaredPin]:
    """The requirements that hold when `consumer` is installed for `python`, without extras."""
    if consumer.kind == "conda":
        return [DeclaredPin("conda", text) for text in (*consumer.requires, *consumer.constrains)]
    pins = []
    for each in filter(Cell(consumer.platform, python).requires, consumer.requirements()):
        extras = f"[{','.join(sorted(each.extras))}]" if each.extras else ""
        pins.append(DeclaredPin("wheel", f"{each.name}{extras}{each.specifier}"))
    return pins


def declared_majors(pins: Collection[DeclaredPin], versions: Sequence[str]) -> set[int]:
    """The major lines, among those of `versions`, that the pins admit some version of."""
    admitted = (version_or_none(text) for text in admitted_samples(pins, versions))
    return {version.major for version in admitted if version}


def admitted_samples(pins: Collection[DeclaredPin], versions: Sequence[str]) -> list[str]:
    """The admitted ones of `versions`, and of made-up ones around them and the pins' bounds."""
    majors = {parsed.major for text in versions if (parsed := version_or_none(text))}
    named = [text for pin in pins for text in re.findall(r"(?<![\w.-])\d+(?:\.\d+)*", pin.text)]
    samples = [*versions, *named, *(f"{text}.0.1" for text in named)]
    samples += [f"{major}.{minor}" for major in majors for minor in (0, 99999)]
    return [text for text in samples if is_admitted(pins, text)]


def compare_pins(
    pins: Collection[DeclaredPin],
    verdicts: Sequence[tuple[str, Verdict]],
    fitting: VersionRange | None,
    *,
    only_loads: bool = False,
    packages: Sequence[str] = ("it",),
) -> list[Finding]:
    """Findings on the pins: the releases that they let in and that break, and the reverse.

    `only_loads` says that a fit shows no more than that. A floor is then never called too high.
    """
    declared = ", ".join(pin.text for pin in pins) or None
    subject = f"the declared {declared}" if declared else "declaring no pin"
    needed = fitting.pep440 if fitting else None
    let_in = [text for text, verdict in verdicts if verdict in BREAKING and is_admitted(pins, text)]
    shut_out = [
        text
        for text, verdict in verdicts
        if fitting and (version := version_or_none(text)) and version in fitting
        if verdict == "ok" and not is_admitted(pins, text)
    ]
    if only_loads:
        floor = min(map(version_order, admitted_samples(pins, shut_out)), default=None)
        shut_out = [text for text in shut_out if floor and version_order(text) > floor]
    findings, finding = [], partial(Finding, module=None, old=declared, new=needed)
    if let_in:
        cause = f"{subject} lets in releases that break: {', '.join(let_in)}"
        fix = (
            f"pin {' and '.join(packages)} to {needed}"
            if needed
            else "exclude them, or rebuild against one of them"
        )
        findings.append(finding("pin-too-loose", "break", cause=cause, fix=fix))
    if shut_out:
        cause = f"{subject} shuts out releases that the binaries fit: {', '.join(shut_out)}"
        fix = "widen it if the Python-level API allows, which is not checked here"
        if only_loads:
            fix = "widen it only if its tests pass with them, since to load is not to work"
        findings.append(finding("pin-too-tight", "info", cause=cause, fix=fix))
    return findings


def is_admitted(pins: Collection[DeclaredPin], version: str) -> bool:
    return all(pin.admits(version) for pin in pins)
