"""A release's notes for its users, as Markdown: what it breaks, how to pin it and to install it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.config.model import Project
from abipin.config.promises import breaks_between, promise, run_exports
from abipin.findings import ABI_RULES, Finding
from abipin.text import counted

MAX_LISTED = 30


@dataclass(frozen=True)
class ReleaseFacts:
    project: Project
    version: Version
    baselines: Sequence[Version]  # the releases that its gates compared it with
    findings: Sequence[Finding]  # of its gates
    patched: Sequence[str]  # the dependents that its channel patches because of it
    commands: Mapping[str, str]  # to install it, by installer


def release_notes(facts: ReleaseFacts) -> str:
    """The sections Breaks, Pins and Install."""
    paragraphs = ["## Breaks", *_breaks(facts), "## Pins", *_pins(facts)]
    if facts.commands:
        paragraphs += ["## Install", _code("sh", list(facts.commands.values()))]
    return "\n\n".join(paragraphs) + "\n"


def _breaks(facts: ReleaseFacts) -> Iterator[str]:
    project, version = facts.project, facts.version
    declared = [each for each in project.breaks if each.version == version]
    for baseline in facts.baselines:
        declared += breaks_between(project, baseline, version)
    for each in dict.fromkeys(declared):
        if each.kind == "boundary":
            advice = "Rebuild what was built against an earlier release."
            yield f"**A boundary at {each.version}.** {each.reason} {advice}"
        else:
            yield f"**A narrow break at {each.version}.** {each.reason} Rebuild what uses:"
            yield _listed([f"`{symbol}`" for symbol in each.symbols])
    changes = [each for each in facts.findings if each.rule in ABI_RULES]
    rules = Counter(each.rule for each in changes)
    changes.sort(key=lambda each: rules[each.rule])  # or hundreds of one kind would hide the rest
    compared = " and ".join(map(str, facts.baselines))
    if changes:
        yield f"Changes to the binary interface since {compared}:"
        yield _listed([f"`{each.title}`: {each.rule}" for each in changes])
    elif not facts.baselines:
        yield "Not compared: no earlier release of its line was found."
    elif not declared:
        yield f"None was found against {compared}."


def _pins(facts: ReleaseFacts) -> Iterator[str]:
    project, version = facts.project, facts.version
    yield "A conda package that is built against this release gets these from its `run_exports`:"
    yield _code("text", run_exports(project, version))
    yield "A wheel has to declare:"
    yield _code("text", [f"{project.binaries_package(version)}{promise(project, version).pep440}"])
    if facts.patched:
        yield f"For this release, the channel patches {counted(len(facts.patched), 'package')}:"
        yield _listed([f"`{file}`" for file in facts.patched])


def _listed(items: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(items))
    lines = [f"- {item}" for item in distinct[:MAX_LISTED]]
    if len(distinct) > MAX_LISTED:
        lines.append(f"- {len(distinct) - MAX_LISTED:,} more")
    return "\n".join(lines)


def _code(language: str, lines: Sequence[str]) -> str:
    return "\n".join([f"```{language}", *lines, "```"])
