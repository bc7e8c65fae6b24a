"""Reading descriptions from the source. A field's is the comment after it, or right above it."""

import ast
import functools
import inspect
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src/abipin"


class Undescribed(Exception):
    """Something that users see has no description."""


def require_none(missing: Iterable[str], fix: str) -> None:
    """Raise `Undescribed` if anything is missing."""
    if names := sorted(missing):
        raise Undescribed(f"{', '.join(names)}: {fix}")


@functools.cache
def parsed(file: Path) -> tuple[list[str], ast.Module]:
    """A Python file's lines, and its syntax tree."""
    text = file.read_text(encoding="utf-8")
    return text.split("\n"), ast.parse(text)


@functools.cache
def _comments(owner: type) -> dict[str, str]:
    lines, tree = parsed(Path(inspect.getfile(owner)))
    [definition] = (
        each for each in tree.body if isinstance(each, ast.ClassDef) and each.name == owner.__name__
    )
    fields = (each for each in definition.body if isinstance(each, ast.AnnAssign))
    return {ast.unparse(each.target): _comment_on(each, lines) for each in fields}


def _comment_on(field: ast.AnnAssign, lines: list[str]) -> str:
    start = field.lineno - 1
    while lines[start - 1].lstrip().startswith("#"):
        start -= 1
    after = lines[field.end_lineno - 1].encode()[field.end_col_offset :].decode()
    comments = (*lines[start : field.lineno - 1], after)
    return " ".join(each.strip().removeprefix("#").strip() for each in comments).strip()


def meaning(model: type, name: str) -> str:
    """The description of a class's field or property, which it may inherit, as a sentence."""
    if isinstance(member := getattr(model, name, None), property | functools.cached_property):
        text = " ".join((member.__doc__ or "").split())
    else:
        owner = next(each for each in model.__mro__ if name in inspect.get_annotations(each))
        text = _comments(owner)[name]
    if not text:
        raise Undescribed(f"{model.__module__}.{model.__name__}.{name}: describe it in a comment")
    return f"{text[0].upper()}{text[1:].removesuffix('.')}."


def docstring(model: type) -> str:
    """A class's own docstring, as it is written. Python makes one up for a dataclass."""
    _, tree = parsed(Path(inspect.getfile(model)))
    classes = (each for each in tree.body if isinstance(each, ast.ClassDef))
    return next(ast.get_docstring(each) or "" for each in classes if each.name == model.__name__)
