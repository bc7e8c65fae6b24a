"""Constants that describe a release or its build, and that every release may change."""

import re
from collections.abc import Mapping

from abipin.contracts.types.model import Declared

_NAME = re.compile(
    r"VERSION|(^|_|::)(VER|VERNUM|MAJOR|(SUB)?MINOR|MICRO|PATCH(LEVEL)?|RELEASE|REVISION|BUILD"
    r"|DATE|YEAR|ABI|HAVE)(_|$)",
    re.I,
)
_NAME_OF_A_STRING = re.compile(
    r"BRANCH|COMMIT|COMPILER|CONFIG|COPYRIGHT|FLAGS|GIT|HOST|PACKAGE|SCM|SYSTEM|TIME", re.I
)
# One that holds a version, a date or a commit, or that is a path.
_STRING = re.compile(r'"(.*(\d\.\d|\d{4}-\d\d-\d\d|\b(?=\w*\d)[0-9a-f]{7,}\b).*|/.*/.*)"')
_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w*VERSION\w*)[ \t]+(.*)$", re.M)


def describes_the_release(code: Declared) -> bool:
    """Whether a constant, a macro or a body tells only which release or build this is."""
    if code.kind != "constant":
        return "VERSION" in code.name.rpartition("::")[2].upper()
    is_such_a_string = code.text.startswith('"') and _NAME_OF_A_STRING.search(code.name)
    return bool(_NAME.search(code.name) or is_such_a_string or _STRING.fullmatch(code.text))


def without_those(texts: Mapping[str, str]) -> Mapping[str, str]:
    """The headers without the values of version macros, where only other such macros use those."""
    bare = {
        p: _DEFINE.sub("#define", text) if "VERSION" in text else text for p, text in texts.items()
    }
    names = {
        name
        for path in texts
        if bare[path] is not texts[path]
        for name, _ in _DEFINE.findall(texts[path])
    }
    is_used = any(name in text for name in names for text in bare.values())
    return texts if is_used else bare
