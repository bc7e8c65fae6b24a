"""What a patch changes, grouped by identical change."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from abipin.channel.repodata import Record, changed_keys
from abipin.patches.engine import RecordChange
from abipin.platforms import file_key
from abipin.text import backticks, counted, fenced, one_line


@dataclass(frozen=True)
class ChangeGroup:
    """Files that the same rules change in the same way."""

    removed: tuple[str, ...]  # each as "depends: name >=1"
    added: tuple[str, ...]
    rules: tuple[str, ...]  # their ids
    files: tuple[str, ...]  # each as "subdir/filename"


def group_changes(changes: Iterable[RecordChange]) -> list[ChangeGroup]:
    """Group the records by identical change, the largest group first."""
    files = defaultdict(list)
    for change in changes:
        rules = tuple(step.rule.id for step in change.steps)
        key = (*entry_changes(change.before, change.after), rules)
        files[key].append(file_key(change.subdir, change.filename))
    groups = [ChangeGroup(*key, tuple(sorted(names))) for key, names in files.items()]
    return sorted(groups, key=lambda group: (-len(group.files), group.files))


def entry_changes(before: Record, after: Record) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The lines that go, and those that come."""
    removed, added = [], []
    for key in sorted(changed_keys(before, after)):
        old, new = _items(before.get(key)), _items(after[key])
        removed += [f"{key}: {item}" for item in sorted((old - new).elements())]
        added += [f"{key}: {item}" for item in sorted((new - old).elements())]
        if old == new:
            added.append(f"{key}: ({'reordered' if new else 'empty'})")
    return tuple(removed), tuple(added)


def signed_lines(removed: Iterable[str], added: Iterable[str]) -> list[str]:
    """Entries as the lines of a diff: the removed ones, and then the added."""
    return [*(f"- {line}" for line in removed), *(f"+ {line}" for line in added)]


def diff_text(groups: Sequence[ChangeGroup], where: str) -> str:
    """A patch's changes to the repodata `where`, as text below a summary."""
    blocks = [diff_summary(groups, f" in {where}")]
    for group in groups:
        lines = [*signed_lines(group.removed, group.added), *(f"  {name}" for name in group.files)]
        heading = f"{counted(len(group.files), 'file')}, by {', '.join(group.rules)}"
        blocks.append("\n".join(map(one_line, [heading, *lines])))
    return "\n\n".join(blocks)


def diff_markdown(groups: Sequence[ChangeGroup]) -> str:
    """A patch's changes as Markdown."""
    blocks = [diff_summary(groups)]
    for group in groups:
        blocks += [
            f"**{counted(len(group.files), 'file')}**, by {', '.join(map(code_span, group.rules))}",
            fenced(signed_lines(group.removed, group.added), "diff"),
            f"<details><summary>Files</summary>\n\n{fenced(group.files)}\n\n</details>",
        ]
    return "\n\n".join(blocks)


def diff_summary(groups: Sequence[ChangeGroup], where: str = "") -> str:
    """How many files a patch changes, and in how many ways."""
    files = sum(len(group.files) for group in groups)
    if not files:
        return f"The patch changes no file{where}."
    return f"The patch changes {counted(files, 'file')}{where}, in {counted(len(groups), 'way')}."


def code_span(text: str) -> str:
    """Any text as a Markdown code span."""
    ticks = backticks(text)
    padding = " " if "`" in text else ""
    return f"{ticks}{padding}{one_line(text)}{padding}{ticks}"


def _items(value: list[str] | str | None) -> Counter[str]:
    return Counter(value.split() if isinstance(value, str) else value or ())


@dataclass(frozen=True)
class FileDiff:
    """What a patch does to one record."""

    file: str  # "subdir/filename"
    removed: tuple[str, ...]  # each as "depends: name >=1"
    added: tuple[str, ...]
    why: str = ""
