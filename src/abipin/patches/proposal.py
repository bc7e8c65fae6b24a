"""The rule file and the text of a pull request to conda-forge's repodata patches."""

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from abipin.errors import AbipinError
from abipin.files import read_text, write_atomic
from abipin.findings import Finding
from abipin.patches.diff import ChangeGroup, code_span, diff_markdown
from abipin.patches.rules import MAX_RULE_FILE_BYTES, Rule, load_file, parse_rules, rule_files
from abipin.text import fenced, some_of

REQUEST_FILE = "pull-request.md"
THEIR_FOLDER = "recipe/patch_yaml"

_NOT_THEIR_OUTPUT = (
    "abipin wrote this, not the script. It shows these rules alone, against the repodata that "
    "abipin read. The script runs all of this repository's rules on every subdir, and compares the "
    "result with the served repodata. So it would add any other patch or removal that is not "
    "served yet, and would differ where another rule changes the same record."
)
_SEPARATOR = re.compile(r"(?:[ ]*(?:#.*)?\n)*---\s")


@dataclass(frozen=True)
class RuleFile:
    name: str
    text: str


@dataclass(frozen=True)
class Scope:
    """What a request changes, and what was looked at for it."""

    patched: Sequence[str]  # package names
    subdirs: Sequence[str]
    globs: Sequence[str]  # for the only dependents that were read, if not all were

    @property
    def sentence(self) -> str:
        """What was looked at, for the text of the pull request."""
        only = f", and looked only at {', '.join(map(code_span, self.globs))}"
        return f"abipin read the repodata of {', '.join(self.subdirs)}{only if self.globs else ''}."


def merged_rules(folder: Path | None, stem: str | None = None, derived: str = "") -> RuleFile:
    """The rules in `folder` and then the `derived` ones in one file, with their comments.

    conda-forge names its files after packages, and a new one must replace none of them. So the name
    ends in a hash of the rules, which no file of theirs has unless it holds these same rules.
    """
    paths = [path for path in rule_files(folder) if load_file(path)] if folder else []
    texts = [*(read_text(path, MAX_RULE_FILE_BYTES) for path in paths), *filter(None, [derived])]
    if not texts:
        raise AbipinError(
            f"{folder or 'the project'}: holds no rule, so there is nothing to propose"
        )
    first, *others = (each.strip("\n") + "\n" for each in texts)
    text = first + "".join(each if _SEPARATOR.match(each) else f"---\n{each}" for each in others)
    stem = re.sub(r"[^a-z0-9._]+", "-", (stem or _shared_stem(paths)).lower()).strip("-.")
    return RuleFile(f"{stem or 'rules'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}.yaml", text)


def request_text(
    rules: RuleFile,
    scope: Scope,
    groups: Sequence[ChangeGroup],
    shown: Sequence[str],
    proof: Sequence[Finding],
) -> str:
    """The pull request's text, with their checklist, the rules' comments and the proof."""
    comments = [line.lstrip("# ") for line in rules.text.splitlines() if line.startswith("#")]
    comments = [line for line in comments if not line.startswith("yamllint ")]
    solved = [f"{finding.module or ''} {finding.cause}".strip() for finding in proof]
    blocks = [
        f"# Patch the requirements of {some_of(list(map(code_span, scope.patched)))}",
        f"This adds {code_span(rules.name)} to `{THEIR_FOLDER}/`, and changes no other file. "
        + scope.sentence,
        "## Checklist",
        _checklist(parse_rules(rules.text, rules.name)),
        *(["## Why", fenced(comments)] if comments else []),
        "## What changes",
        diff_markdown(groups),
        "## In the format of `show_diff.py`",
        _NOT_THEIR_OUTPUT,
        f"<details><summary>Diff</summary>\n\n{fenced(shown, 'diff')}\n\n</details>",
        "<!-- Replace this section with the script's own output, and tick its box above. -->",
        "## Evidence from the solver",
        "These files were solved for with the patch applied, as conda-index applies it.",
        fenced(solved),
    ]
    return "\n\n".join(blocks) + "\n"


def write_proposal(folder: Path, rules: RuleFile, request: str) -> tuple[Path, Path]:
    """Write both files into `folder`, which may be a clone of conda-forge's repository."""
    target = folder / THEIR_FOLDER / rules.name
    if target.exists() and target.read_bytes() != rules.text.encode():
        raise AbipinError(f"{target}: exists and holds other rules", "give another --name")
    write_atomic(target, rules.text)
    write_atomic(folder / REQUEST_FILE, request)
    return target, folder / REQUEST_FILE


def _checklist(rules: Sequence[Rule]) -> str:
    """The points of their template. Those that need their own tools are left for the author."""
    points = {
        "The patch is a static YAML file.": True,
        "No code was added to the patch generator.": True,
        "`pre-commit run -a` passes.": False,
        "The output of `python recipe/show_diff.py` is below.": False,
        "No package built in the future is affected.": all(map(_ends_in_the_past, rules)),
    }
    return "\n".join(f"* [{'x' if is_met else ' '}] {point}" for point, is_met in points.items())


def _ends_in_the_past(rule: Rule) -> bool:
    limits = (
        each.value for each in rule.conditions if each.key in ("timestamp_lt", "timestamp_le")
    )
    return any(str(limit).isdecimal() and int(limit) <= time.time() * 1000 for limit in limits)


def _shared_stem(paths: Sequence[Path]) -> str:
    """The leading words that all file names share, else the first name."""
    words = [path.stem.split("-") for path in paths]
    shared = takewhile(lambda column: len(set(column)) == 1, zip(*words, strict=False))
    return "-".join(column[0] for column in shared) or (paths[0].stem if paths else "")
