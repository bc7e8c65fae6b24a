"""Findings and checks in groups: as terminal text, as Markdown, and as GitHub annotations."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from abipin.findings import BY_EXIT_CODE, NO_BASELINE, NOT_CHECKED, UNKNOWN, Finding, exit_code
from abipin.manifest import Check
from abipin.report.lines import TextLine
from abipin.text import and_more, backticks, counted, fenced, some_of

_ORDER = ("break", "unknown", "warning", "accepted", "info")

HEADLINES = ("Clean", "Fails", "Could not tell")  # by exit code
EXAMPLES = 3
MAX_MODULES = 8
MARKDOWN_ROWS = 25  # a comment on GitHub holds 65,536 characters
_ANNOTATIONS = {"break": "error", "unknown": "error", "warning": "warning", "accepted": "notice"}
_UNCOMPARED = "passes the gates that need none, which does not show that it breaks nothing"
_ADVICE_LEAD = "If this is intended, add to abipin.toml:"


@dataclass(frozen=True)
class FindingGroup:
    """Findings of one standing, rule and cause."""

    standing: str
    rule: str
    findings: tuple[Finding, ...]

    @property
    def first(self) -> Finding:
        """The finding that speaks for the group."""
        return self.findings[0]

    @property
    def per_module(self) -> Counter[str]:
        """How many of its findings each module has."""
        return Counter(each.module for each in self.findings if each.module)


def grouped(findings: Sequence[Finding]) -> list[FindingGroup]:
    """The findings in groups that can be told in one paragraph each."""
    groups = defaultdict(list)
    for each in findings:
        groups[each.standing, each.rule, each.cause, each.reason].append(each)
    ordered = sorted(groups.items(), key=lambda item: _ORDER.index(item[0][0]))
    return [FindingGroup(key[0], key[1], tuple(members)) for key, members in ordered]


def verdict(findings: Sequence[Finding]) -> str:
    """The outcome and the count of findings, in one line."""
    if _passes_uncompared(findings):
        return f"No baseline: the release {_UNCOMPARED}."
    return f"{_headline(findings)}: {tally_of(findings)}."


def _headline(findings: Sequence[Finding]) -> str:
    code, is_partial = exit_code(findings), any(each.rule == NOT_CHECKED for each in findings)
    return "Partly compared" if is_partial and not code else HEADLINES[code]


def _passes_uncompared(findings: Sequence[Finding]) -> bool:
    return not exit_code(findings) and any(each.rule == NO_BASELINE for each in findings)


def verdict_on_files(files: Sequence[tuple[str, Sequence[Finding]]]) -> TextLine:
    """The outcome of several comparisons, each given by its new file's name and its findings."""
    findings = [finding for _, each in files for finding in each]
    code = exit_code(findings)
    names = [name for name, each in files if exit_code(each) == code]
    share = f"{len(names)} of {len(files)} files"
    texts = (
        f"no break in any of {len(files)} files",
        f"breaks in {share}: {some_of(names, 2)}",
        f"{share} could not be wholly compared: {some_of(names, 2)}",
    )
    return TextLine(f"{_headline(findings)}: {texts[code]}.", BY_EXIT_CODE[code])


def gravest(exit_codes: Iterable[int]) -> int:
    """The exit code of several files together. A break outweighs what could not be told."""
    return max(exit_codes, key=(0, 2, 1).index)


def tally_of(findings: Sequence[Finding]) -> str:
    """How many findings there are of each standing."""
    counts, parts = Counter(each.standing for each in findings), []
    for name in filter(counts.get, _ORDER):
        word = "unchecked" if name == UNKNOWN else name
        is_noun = word in ("break", "warning")
        parts.append(counted(counts[name], word) if is_noun else f"{counts[name]} {word}")
    return ", ".join(parts) or "no findings"


def text_lines(
    title: str, findings: Sequence[Finding], advice: str | None = None, *, everything: bool = False
) -> Iterator[tuple[str, str]]:
    """The lines for a terminal, each with the standing that it announces, if any.

    `everything` lists each finding, where the default gives counts and a few examples.
    """
    code = exit_code(findings)
    if _passes_uncompared(findings):
        yield f"No baseline: {title} {_UNCOMPARED}.", "warning"
    else:
        yield f"{_headline(findings)}: {tally_of(findings)} in {title}", BY_EXIT_CODE[code]
    groups = grouped(findings)
    brief = [] if everything else [g for g in groups if g.standing == "info" and g.first.module]
    for group in groups:
        if group not in brief:
            examples = 1 if group.standing == "accepted" else EXAMPLES
            heading, *body = _text_of_group(group, len(group.findings) if everything else examples)
            yield from (("", ""), (heading, group.standing), *((line, "") for line in body))
    ending = ["", f"info: {_info_summary(brief)} (--all lists them)"] if brief else []
    if advice:
        ending += ["", _ADVICE_LEAD, "", *(f"    {line}".rstrip() for line in advice.split("\n"))]
    yield from ((line, "") for line in ending)


def as_markdown(title: str, findings: Sequence[Finding], advice: str | None = None) -> str:
    """Findings as Markdown, for a pull request or a job's summary."""
    blocks = [f"## {escaped(title)}", f"**{verdict(findings)}**"]
    groups = grouped(findings)
    brief = [group for group in groups if group.standing == "info" and group.first.module]
    for group in groups:
        if group not in brief:
            blocks += _markdown_of_group(group)
    if brief:
        blocks.append(f"Also, as information: {escaped(_info_summary(brief))}.")
    if advice:
        blocks += [_ADVICE_LEAD, fenced(advice.split("\n"), "toml")]
    return "\n\n".join(blocks)


def as_annotations(title: str, findings: Sequence[Finding]) -> str:
    """One workflow command a group, since GitHub shows only ten of each level for a step."""
    lines = []
    for group in grouped(findings):
        if level := _ANNOTATIONS.get(group.standing):
            heading, *body = _text_of_group(group, EXAMPLES)
            message = [line.removeprefix("  ") for line in body]
            lines.append(annotation(level, f"{title}: {heading}", message))
    return "\n".join([*lines, verdict(findings)])


def annotation(level: str, title: str, lines: Sequence[str]) -> str:
    """The workflow command that shows these lines as an error, a warning or a notice."""
    name = _for_workflow(title).replace(":", "%3A").replace(",", "%2C")
    return f"::{level} title={name}::" + _for_workflow("\n".join(lines))


def _heading(group: FindingGroup) -> str:
    count = f" ({len(group.findings)})" if len(group.findings) > 1 else ""
    rule = "" if group.rule == group.standing else f": {group.rule}"
    return f"{group.standing}{rule}{count}"


def _notes(group: FindingGroup) -> Iterator[str]:
    if group.first.cause:
        yield group.first.cause
    if group.first.reason:
        yield f"Accepted because: {group.first.reason}"
    elif group.first.fix and group.standing != "info":
        yield f"Fix: {group.first.fix}"


def _text_of_group(group: FindingGroup, examples: int) -> Iterator[str]:
    yield _heading(group)
    if len(group.findings) > examples and group.first.symbol:
        counts = group.per_module.most_common()
        yield from (f"  {module}: {count}" for module, count in counts[:MAX_MODULES])
        yield from (f"  {line}" for line in and_more(counts, MAX_MODULES))
    if len(group.findings) > examples:
        yield "  For example:"
    for finding in group.findings[:examples]:
        if finding.subject:
            yield f"  {_one_line(finding.title)}"
        if finding.old is not None:
            yield f"    - {_one_line(finding.old)}"
        if finding.new is not None:
            yield f"    {'+ ' if finding.old is not None else ''}{_one_line(finding.new)}"
    yield from (f"  {_one_line(note)}" for note in _notes(group))


def _markdown_of_group(group: FindingGroup) -> Iterator[str]:
    yield f"### {escaped(_heading(group))}"
    yield from map(escaped, _notes(group))
    if len(group.findings) > MARKDOWN_ROWS:
        counts = group.per_module.most_common(MAX_MODULES)
        yield "\n".join(f"- {_code(module)}: {count}" for module, count in counts)
    rows = [
        f"| {_code(each.title)} | {_code(each.old)} | {_code(each.new)} |"
        for each in group.findings[:MARKDOWN_ROWS]
        if each.subject or each.new
    ]
    table = "\n".join(["| Where | Was | Is |", "| --- | --- | --- |", *rows])
    if len(rows) > EXAMPLES:
        summary = f"{len(rows)} of {len(group.findings)}"
        yield f"<details><summary>{summary}</summary>\n\n{table}\n\n</details>"
    elif rows:
        yield table


def _info_summary(groups: Sequence[FindingGroup]) -> str:
    counts = Counter(each.rule for group in groups for each in group.findings)
    return ", ".join(f"{count} {rule}" for rule, count in counts.items())


def _one_line(text: str) -> str:
    """The text on one line, where no runner can read a part of it as a command."""
    return " ".join(text.split()).replace("##[", "## [")


def escaped(text: str) -> str:
    """Any text as one line that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|#@!&~$]|:(?=//))", r"\\\1", _one_line(text))


def _code(text: str | None) -> str:
    if not text:
        return ""
    ticks = backticks(text)
    cell = _one_line(text).replace("|", "\\|")
    return f"{ticks} {cell} {ticks}"


def _for_workflow(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def checks_as_markdown(rows: Sequence[tuple[str, Check]], notes: Sequence[str]) -> str:
    """A table of file names with their checks, and then the notes."""
    table = ["| File | Check | Result | Detail |", "|---|---|---|---|"]
    for filename, check in rows:
        cells = (filename, check.name, check.status, check.cause)
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    return "\n\n".join(["### Checks", *(["\n".join(table)] if rows else []), *map(escaped, notes)])
