"""A patch's effect in the format of `recipe/show_diff.py`, which conda-forge's reviewers read."""

import difflib
import json
from collections import defaultdict
from collections.abc import Mapping

from abipin.channel.apply import apply_instructions
from abipin.channel.repodata import Instructions, Record, Repodata, records_of

_RULE = "=" * 80


def show_diff_lines(
    unpatched: Mapping[str, Repodata], instructions: Mapping[str, Instructions]
) -> list[str]:
    """Under each subdir, the files that change alike and then the lines of JSON that change."""
    lines = []
    for subdir, repodata in sorted(unpatched.items()):
        patched = dict(records_of(apply_instructions(repodata, instructions.get(subdir, {}))))
        files = defaultdict(list)
        for filename, before in records_of(repodata):
            after = patched.get(filename, {})
            if after != before and (change := _changed_lines(before, after)):
                files[change].append(f"{subdir}::{filename}")
        lines += [_RULE, _RULE, subdir]
        for names, change in sorted((sorted(names), change) for change, names in files.items()):
            lines += [*names, *change]
    return lines


def _changed_lines(before: Record, after: Record) -> tuple[str, ...]:
    hunks = list(difflib.unified_diff(_as_shown(before), _as_shown(after), n=0))[2:]
    return tuple(line for line in hunks if not line.startswith("@@"))


def _as_shown(record: Record) -> list[str]:
    """The script ignores the licence's family, and the order of requirements."""
    shown = {key: value for key, value in record.items() if key != "license_family"}
    shown |= {key: sorted(shown[key] or ()) for key in ("depends", "constrains") if key in shown}
    return json.dumps(shown, indent=2, sort_keys=True).split("\n")
