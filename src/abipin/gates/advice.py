"""The entries for abipin.toml that would accept what stops a release."""

import dataclasses
import json
from collections.abc import Collection, Iterator, Sequence

from packaging.version import Version

from abipin.config.model import Break, Project
from abipin.config.promises import PLACEHOLDER_REASON, promise
from abipin.findings import ABI_RULES, LISTED_BROKEN, MODULE_MISSING, NAME_MISSING, Finding
from abipin.versions import reaches, version_or_none

# With more symbols than this, nearly every consumer is hit, and a boundary is the honest entry.
MAX_NARROW_SYMBOLS = 100
_OF_TYPES = ("type-missing", "type-size-changed", "vtable-changed", "layout-changed")
_REASON = f'reason = "{PLACEHOLDER_REASON}"'


def advise(
    project: Project, version: Version, findings: Sequence[Finding], interim: Collection[str] = ()
) -> str | None:
    """TOML to paste, with comments on what it does to the pins; None if no entry would help.

    `interim` are the withdrawn releases and pre-releases among those that it was compared with.
    """
    if any(each.rule == LISTED_BROKEN for each in findings):  # which no entry would override
        return None
    blocking = [each for each in findings if each.blocks]
    return "\n\n".join(_entries(project, version, blocking, interim)) or None


def _entries(
    project: Project, version: Version, blocking: Sequence[Finding], interim: Collection[str]
) -> Iterator[str]:
    steps: dict[tuple[Version, Version], list[Finding]] = {}
    for finding in blocking:
        if finding.rule in ABI_RULES:
            earlier, later = sorted((version, version_or_none(finding.baseline or "") or version))
            steps.setdefault((earlier, later), []).append(finding)
    for (earlier, later), changes in steps.items():
        if any(each.rule == "capi-missing" for each in changes):
            yield _broken_entry(project, later)
        # A boundary would also cap the consumers of the baseline, which these changes spare.
        is_narrow = changes[0].baseline in interim or _is_narrow(changes)
        yield _break_entry(project, earlier, later, changes, is_narrow)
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


def _broken_entry(project: Project, version: Version) -> str:
    return "\n".join(
        [
            "# If a module lost its whole C API by mistake, mend that and declare no break.",
            f"# If {version} is out already, list it as broken, so that it is no baseline:",
            f"#   [lines.{_quoted(project.line_name(version))}.broken]",
            f'#   "{version}" = "{PLACEHOLDER_REASON}"',
        ]
    )


def _is_narrow(changes: Sequence[Finding]) -> bool:
    # A boundary spares Python code, so lost names are listed however many they are.
    compiled = [each for each in changes if each.rule not in (NAME_MISSING, MODULE_MISSING)]
    is_few = len({each.subject for each in compiled}) <= MAX_NARROW_SYMBOLS
    return is_few and all(each.symbol is not None for each in compiled)


def _break_entry(
    project: Project, earlier: Version, later: Version, changes: Sequence[Finding], is_narrow: bool
) -> str:
    at = _version_between(earlier, later)
    symbols = sorted({each.subject for each in changes})
    if not is_narrow:
        effect = _boundary_effect(project, earlier, later, at)
        kind = ['kind = "boundary"']
    else:
        effect = [
            f"# run_exports stay at {promise(project, later).conda}. Only the consumers that use",
            "# these symbols are patched.",
        ]
        if any(each.rule in _OF_TYPES for each in changes):
            effect.append("# One that cimports anything from a module uses every class in it.")
        kind = ['kind = "narrow"', "symbols = [", *(f"    {_quoted(s)}," for s in symbols), "]"]
    if at not in (later, Version(later.base_version)):
        effect.append(f"# {at} need not exist. A break at {later} would count {earlier} in.")
    return "\n".join([*effect, "[[breaks]]", f'version = "{at}"', *kind, _REASON])


def _version_between(earlier: Version, later: Version) -> Version:
    """Where to declare a break: if possible at a final release, which covers its pre-releases."""
    final = Version(later.base_version) if later.is_prerelease else later
    if not reaches(earlier, final):
        return final
    if later.is_prerelease or not earlier.is_prerelease:
        return later
    phase, number = earlier.pre or ("a", -1)
    return Version(f"{earlier.base_version}{phase}{number + 1}")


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
    # A JSON string is a TOML string too, but that TOML also wants DEL escaped.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")
