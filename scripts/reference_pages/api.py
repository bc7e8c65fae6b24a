"""The page of the Python API, from the docstrings of `abipin.__all__`."""

import ast
import inspect
from pathlib import Path

import abipin
from abipin.api import Choices
from reference_pages.descriptions import docstring, meaning, parsed, require_none
from reference_pages.markdown import paragraphs, table

# The attributes that later releases keep. The classes have others, which are private.
_PUBLIC = {
    "AbipinError": "",
    "Needs": "needs modules unread",
    "Need": "contract module symbol kind signature size used_by",
    "CheckReport": "results range findings requirements exit_code",
    "Fit": "provider version verdict findings yanked build checked confirmed",
    "Diff": "old new findings exit_code",
    "Audit": "provider judgements findings exit_code",
    "Judgement": "dependent verdict reason fits range findings",
    "Finding": "rule severity module symbol old new cause fix accepted reason",
    "VersionRange": "floor cap holes conda pep440",
}


def parts() -> dict[str, str]:
    """What the template is filled with."""
    public = {name: getattr(abipin, name) for name in abipin.__all__}
    classes = {name: each for name, each in public.items() if inspect.isclass(each)}
    require_none((name for name, each in public.items() if not each.__doc__), "add a docstring")
    require_none(classes.keys() - _PUBLIC.keys(), f"list its public attributes in {__name__}")
    keywords = ((f"`{name}`", meaning(Choices, name)) for name in Choices.__annotations__)
    return {
        "functions": paragraphs(*(_function(name) for name in public if name not in classes)),
        "keywords": table(("Keyword", "Meaning"), keywords),
        "classes": paragraphs(*map(_class, classes.values())),
    }


def _function(name: str) -> str:
    _, tree = parsed(Path(inspect.getfile(Choices)))
    [node] = (each for each in tree.body if isinstance(each, ast.FunctionDef) and each.name == name)
    signature = inspect.signature(getattr(abipin, name))
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    call = f"abipin.{name}{inspect.Signature(bare)} -> {ast.unparse(node.returns)}"
    return paragraphs(f"### abipin.{name}", f"```python\n{call}\n```", ast.get_docstring(node))


def _class(model: type) -> str:
    rows = ((f"`{name}`", meaning(model, name)) for name in _PUBLIC[model.__name__].split())
    heading = f"### {model.__name__}"
    return paragraphs(heading, docstring(model), table(("Attribute", "Meaning"), rows))
