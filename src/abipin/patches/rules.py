"""Rule files. Only their outline is checked here; `lint` checks the rest.

As in conda-forge's engine, a faulty condition or action does no harm until a record reaches it.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from abipin.errors import AbipinError, FileError
from abipin.files import read_text
from abipin.patches.documents import Table, read_documents
from abipin.text import suggest

MAX_RULE_FILE_BYTES = 4 << 20
REMOVE_IT = "remove it"  # the fix for a key that is like no known one
RULE_FILE_ENDINGS = (".yaml", ".yml")
_MILLISECONDS = range(10**11, 10**14)  # the years 1973 to 5138
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?")


class ClauseError(Exception):
    """A condition or action cannot be evaluated, and conda-forge's engine would abort.

    Whoever knows the rule and the record turns it into a FileError.
    """


class Clause(NamedTuple):
    """One condition or action, as written."""

    key: str
    value: Any
    line: int

    def __str__(self) -> str:
        return f"{self.key}: {self.value}"


@dataclass(frozen=True, eq=False)
class Rule:
    source: str
    line: int
    conditions: tuple[Clause, ...]
    actions: tuple[Clause, ...]
    strays: tuple[Clause, ...] = ()  # keys beside `if` and `then`, which have no effect
    label: str = ""  # for a rule that is in no file

    @property
    def id(self) -> str:
        """Its label, or `file.yaml:line`, which is the same wherever the folder lies."""
        return self.label or f"{Path(self.source).name}:{self.line}"


def rule_files(folder: Path) -> list[Path]:
    """The files that are read, in the order in which they apply. `folder` may be a single file."""
    if folder.is_file():
        return [folder]
    try:
        with os.scandir(folder) as entries:
            names = sorted(entry.name for entry in entries if not entry.is_dir())
    except OSError as error:
        raise AbipinError(
            f"{folder}: cannot be read ({error.strerror})", "check the path"
        ) from None
    return [folder / name for name in names if name.endswith(RULE_FILE_ENDINGS) and name[0] != "."]


def load_rules(folder: Path) -> list[Rule]:
    """The rules to apply. Raises for a timestamp in another unit, which would match wrongly."""
    rules = [rule for path in rule_files(folder) for rule in load_file(path)]
    for rule in rules:
        for clause in rule.conditions:
            for value in clause.value if isinstance(clause.value, list) else [clause.value]:
                if problem := wrong_time_unit(clause.key, value):
                    raise FileError(rule.source, clause.line, problem)
    return rules


def wrong_time_unit(key: str, value: Any) -> str | None:
    """What is wrong with a condition's timestamp that is not in milliseconds; else None."""
    if not (key.removeprefix("not_").startswith("timestamp") and _NUMBER.fullmatch(str(value))):
        return None
    number = int(str(value).partition(".")[0])
    if not number or number in _MILLISECONDS:
        return None
    fix = f"write {number}000" if number * 1000 in _MILLISECONDS else "use 13 digits"
    return f"{key} is in milliseconds, not seconds or any other unit; {fix}"


def load_file(path: Path) -> list[Rule]:
    """The rules in one YAML file."""
    return parse_rules(read_text(path, MAX_RULE_FILE_BYTES), str(path))


def parse_rules(text: str, source: str) -> list[Rule]:
    """Parse the text of a rule file. `source` names it in messages and in each rule's id."""
    return [_rule(document, source, line) for line, document in read_documents(text, source)]


def _rule(document: Any, source: str, line: int) -> Rule:
    if not isinstance(document, Table):
        raise FileError(source, line, "not a rule; write a mapping with the keys 'if' and 'then'")
    strays = tuple(clause for clause in _clauses(document) if clause.key not in ("if", "then"))
    if missing := [key for key in ("if", "then") if key not in document]:
        if strays:
            hint = suggest(strays[0].key, missing, REMOVE_IT)
            problem = f"unknown key '{strays[0].key}' in a rule that has no '{missing[0]}'; {hint}"
            raise FileError(source, strays[0].line, problem)
        raise FileError(source, line, f"the rule has no '{missing[0]}'; add it")
    conditions, steps = document["if"], document["then"]
    if not isinstance(conditions, Table):
        raise FileError(source, document.lines["if"], "'if' needs a mapping, such as 'name: x'")
    if not isinstance(steps, list) or not all(isinstance(step, Table) for step in steps):
        problem = "'then' needs a list of actions, such as '- add_depends: x'"
        raise FileError(source, document.lines["then"], problem)
    actions = tuple(clause for step in steps for clause in _clauses(step))
    return Rule(source, line, tuple(_clauses(conditions)), actions, strays)


def _clauses(table: Table) -> list[Clause]:
    return [Clause(str(key), value, table.lines[key]) for key, value in table.items()]
