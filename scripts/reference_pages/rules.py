"""The page of rules, from rules.toml, which has to describe every rule that the source gives."""

import ast
import importlib
import tomllib
from collections.abc import Iterator
from pathlib import Path

from abipin.findings import RULES
from reference_pages.descriptions import SOURCE, parsed, require_none
from reference_pages.markdown import link, paragraphs, table

_FIX = "give it a severity, a meaning and a fix in src/abipin/rules.toml"


def parts() -> dict[str, str]:
    """What the template is filled with."""
    groups = tomllib.loads((SOURCE / "rules.toml").read_text(encoding="utf-8"))
    lint = groups.pop("lint")
    entries = {rule: entry for group in groups.values() for rule, entry in group.items()}
    whole = {r for r, e in entries.items() if all(map(e.get, ("severity", "meaning", "fix")))}
    require_none(rules_in_source() - whole, _FIX)
    require_none(_lint_codes() - {*lint["errors"], *lint["warnings"]}, "describe it in rules.toml")
    return {
        "acceptable": ", ".join(link(f"`{rule}`", rule) for rule in RULES),
        **{
            name: paragraphs(*(_section(rule, entry) for rule, entry in group.items()))
            for name, group in groups.items()
        },
        **{
            f"lint_{name}": table(("Code", "Meaning"), ((f"`{c}`", t) for c, t in codes.items()))
            for name, codes in lint.items()
        },
    }


def rules_in_source() -> set[str]:
    """Each rule that can be accepted, or that a call of `Finding` names."""
    calls = ("Finding", "finding")  # the second is the usual name for a partial of the first
    files = (file for file in SOURCE.rglob("*.py") if "Finding" in file.read_text("utf-8"))
    return {*RULES, *(rule for file in files for rule in _arguments(file, calls, 0))}


def _lint_codes() -> set[str]:
    files = list((SOURCE / "patches/lint").glob("*.py"))
    calls = ((("error", "warning"), 2), (("Problem",), 3))
    return {code for file in files for call in calls for code in _arguments(file, *call)}


def _arguments(file: Path, functions: tuple[str, ...], index: int) -> Iterator[str]:
    """The strings that calls pass at `index`, as literals or as constants."""
    name = ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
    for node in ast.walk(parsed(file)[1]):
        if not (isinstance(node, ast.Call) and getattr(node.func, "id", "") in functions):
            continue
        match node.args[index : index + 1]:
            case [ast.Constant(value=text)]:
                yield text
            case [ast.Name(id=constant)] if constant.isupper():
                yield getattr(importlib.import_module(name.removesuffix(".__init__")), constant)


def _section(rule: str, entry: dict[str, str]) -> str:
    facts = f"- Severity: {entry['severity']}\n- Fix: {entry['fix']}"
    return paragraphs(f"### {rule}", entry["meaning"], facts)
