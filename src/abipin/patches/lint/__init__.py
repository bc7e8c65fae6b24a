"""Checking rule files: by themselves, and by what they do to repodata."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from abipin.channel.repodata import Repodata
from abipin.errors import FileError
from abipin.patches.lint.problems import Problem
from abipin.patches.lint.results import check_results
from abipin.patches.lint.rules import check_rule
from abipin.patches.rules import Rule, load_file, rule_files

_NOT_RULES = ("readme", "license", "licence")


def lint(folder: Path, repodata: Iterable[tuple[str, Repodata]] = ()) -> list[Problem]:
    """The problems of the rules, in file and line order, also on unpatched `repodata`."""
    problems, usable = list(_misnamed_files(folder)), []
    for path in rule_files(folder):
        for rule in _loaded(path, problems):
            found = list(check_rule(rule))
            problems += found
            if all(problem.severity != "error" for problem in found):
                usable.append(rule)
    # The first of a kind on a line will do: a rule goes wrong in the same way on many records.
    examples: dict[tuple[str, int, str], Problem] = {}
    for problem in check_results(usable, repodata):
        examples.setdefault((problem.file, problem.line, problem.code), problem)
    distinct = dict.fromkeys([*problems, *examples.values()])
    return sorted(distinct, key=lambda problem: (problem.file, problem.line))


def _loaded(path: Path, problems: list[Problem]) -> list[Rule]:
    try:
        return load_file(path)
    except FileError as error:
        message = "; ".join(filter(None, (error.problem, error.fix)))
        problems.append(Problem(error.source, error.line, "error", "unreadable", message))
        return []


def _misnamed_files(folder: Path) -> Iterator[Problem]:
    read = set(rule_files(folder))
    for path in read if folder.is_file() else folder.iterdir():
        if path.suffix == ".yml" and path in read:
            message = "abipin reads this file, but conda-forge does not; rename it to .yaml"
        elif path.is_dir() and path.name[0] != "." and rule_files(path):
            message = "rules in a subfolder never run; move them up"
        elif path not in read and path.is_file() and _looks_like_rules(path):
            message = "rules in this file never run; end its name in .yaml"
        else:
            continue
        yield Problem(str(path), 1, "warning", "ignored-file", message)


def _looks_like_rules(path: Path) -> bool:
    is_aside = path.name[0] == "." or path.stem.lower() in _NOT_RULES
    return not is_aside and path.suffix.lower() in ("", ".yaml", ".yml", ".txt")
