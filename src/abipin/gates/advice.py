"""For a refusal: the abipin.toml entries that would accept it, and what they do to the pins."""

import dataclasses
import json
from collections.abc import Iterator, Sequence

from packaging.version import Version

from abipin.config.model import Break, Project
from abipin.config.promises import promise
from abipin.findings import Finding
from abipin.gates.acceptance import ABI_RULES, LISTED_BROKEN, PLACEHOLDER_REASON
from abipin.versions import version_or_none

# With more symbols than this, nearly every consumer is hit, and a boundary is the honest entry.
MAX_NARROW_SYMBOLS = 100
_REASON = f'reason = "{PLACEHOLDER_REASON}"'


def advise(project: Project, version: Version, findings: Sequence[Finding]) -> str | None:
    blocking = [each for each in findings if each.blocks and each.rule != LISTED_BROKEN]
    return "\n\n".join(_entries(project, version, blocking)) or None


def _entries(project: Project, version: Version, blocking: Sequence[Finding]) -> Iterator[str]:
    changes = [each for each in blocking if each.rule in ABI_RULES]
    for other in dict.fromkeys(each.baseline for each in changes):
        earlier, later = sorted((version, version_or_none(other or "") or version))
        yield _break_entry(project, earlier, later, [c for c in changes if c.baseline == other])
    for rule in dict.fromkeys(each.rule for each in blocking if each.rule not in ABI_RULES):
        yield "\n".join(
            [
                "# The pins stay as they are, and the finding stays in the report.",
                "[[accepted]]",
                f'rule = "{rule}"',
                f'versions = "=={version}"',
                _REASON,
            ]
        )


def _break_entry(
    project: Project, earlier: Version, later: Version, changes: Sequence[Finding]
) -> str:
    # A break is declared at the final release, which covers its pre-releases.
    at = Version(later.base_version) if later.is_prerelease else later
    if earlier.is_prerelease and Version(earlier.base_version) == at:
        at = later
    symbols = sorted({each.subject for each in changes})
    hits_a_module = any(each.symbol is None for each in changes)
    if len(symbols) <= MAX_NARROW_SYMBOLS and not hits_a_module:
        effect = [
            f"# run_exports stay at {promise(project, later).conda}. Only the consumers that use",
            "# these symbols are patched.",
        ]
        kind = ['kind = "narrow"', "symbols = [", *(f"    {_quoted(s)}," for s in symbols), "]"]
    else:
        effect = _boundary_effect(project, earlier, later, at)
        kind = ['kind = "boundary"']
    return "\n".join([*effect, "[[breaks]]", f'version = "{at}"', *kind, _REASON])


def _boundary_effect(project: Project, earlier: Version, later: Version, at: Version) -> list[str]:
    if project.line_name_or_none(earlier) != project.line_name_or_none(later):
        return ["# The two releases are in different lines, so the pins already keep them apart."]
    split = dataclasses.replace(project, breaks=(*project.breaks, Break(at, "boundary", "")))
    return [
        f"# {earlier} would export {promise(split, earlier).conda} instead of "
        f"{promise(project, earlier).conda},",
        f"# and {later} would export {promise(split, later).conda}.",
        f"# Consumers that were built before {at} are patched to stay below it.",
    ]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # a JSON string is a TOML string too
