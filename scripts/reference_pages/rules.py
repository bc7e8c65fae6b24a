"""The page of rules, from rules.toml, which has to describe every rule that the source gives."""

import ast
import importlib
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

from abipin import findings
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
        "acceptable": ", ".join(link(f"`{rule}`", rule) for rule in findings.RULES),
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
    """Each rule that `abipin.findings` names, or that a call of `Finding` does."""
    files = (file for file in SOURCE.rglob("*.py") if "Finding" in file.read_text("utf-8"))
    passed = {rule for file in files for rule in _rules_passed(file)}
    return passed | _hyphenated(Path(findings.__file__))


def _lint_codes() -> set[str]:
    return {code for file in (SOURCE / "patches/lint").glob("*.py") for code in _hyphenated(file)}


def _hyphenated(file: Path) -> set[str]:
    """The file's strings that are spelt like an id."""
    return set(re.findall(r'"([a-z]+(?:-[a-z]+)+)"', file.read_text("utf-8")))


def _rules_passed(file: Path) -> Iterator[str]:
    name = ".".join(file.relative_to(SOURCE.parent).with_suffix("").parts)
    for node in ast.walk(parsed(file)[1]):
        match node:  # `finding` is the usual name for a partial of `Finding`
            case ast.Call(ast.Name("Finding" | "finding"), [ast.Constant(text), *_]):
                yield text
            case ast.Call(ast.Name("Finding" | "finding"), [ast.Name(rule), *_]) if rule.isupper():
                yield getattr(importlib.import_module(name.removesuffix(".__init__")), rule)


def _section(rule: str, entry: dict[str, str]) -> str:
    facts = f"- Severity: {entry['severity']}\n- Fix: {entry['fix']}"
    return paragraphs(f"### {rule}", entry["meaning"], facts)
