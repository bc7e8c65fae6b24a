"""Parsing source: whole, or else only its unindented imports."""

import ast
import re
import threading
import warnings

from abipin.contracts.python.outline import outline_of

# A short string is matched too, so that no long one and no comment starts within it.
_NOT_CODE = re.compile(
    r"(?s)(\"\"\"|''')(?:\\.|[^\\])*?(?:\1|\Z)|([\"'])(?:\\.|[^\\\n])*?\2|#[^\n]*",
)
_PLAIN_IMPORT = re.compile(r"^(?:from [\w.]+ )?import (?:\([^()]*\)|[\w., *]+\r?$)", re.M)
_NEXT_BLOCK = re.compile(r"\n(?:cdef |cpdef |def |class |@)")
# Two threads that catch warnings at once would leave every later warning ignored.
_CATCHING = threading.Lock()


def parsed(text: str) -> tuple[ast.Module, bool]:
    """The tree, and whether it is whole. Of another Python's syntax, it has the plain imports."""
    if tree := _tree(text):
        return tree, True
    return plain_imports(text), False


def outlined(text: str) -> ast.Module | None:
    """The tree without functions' bodies and tables; None if only `parsed` can read the source."""
    return _tree(outline_of(text))


def plain_imports(text: str) -> ast.Module:
    """The unindented imports, which always run, of source that `ast` cannot parse."""
    last = max(text.rfind("\nimport "), text.rfind("\nfrom "), 0)
    if after := _NEXT_BLOCK.search(text, last):  # most of a long file comes after its imports
        text = text[: after.start()]
    trees = filter(None, map(_tree, _PLAIN_IMPORT.findall(_NOT_CODE.sub("", text))))
    return ast.Module([statement for each in trees for statement in each.body], [])


def _tree(text: str) -> ast.Module | None:
    try:
        with _CATCHING, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="<unknown>")  # only those about this text
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
