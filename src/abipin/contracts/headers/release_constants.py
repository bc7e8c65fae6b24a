"""Constants that describe a release or its build, and that every release may change."""

import re
from collections.abc import Mapping

from abipin.contracts.types.model import Declared, Interface

_VERSION = r"(?<!CON)(?<!IN)VERSION"
_NAME = re.compile(
    rf"{_VERSION}|(^|_|::)(VER|VERNUM|(SUB)?MINOR|MICRO|PATCH(LEVEL)?|RELEASE|REVISION|BUILD"
    r"|DATE|YEAR|ABI|(BINARY|INTERFACE)_AGE|HAVE|CONFIGURED)(_|$)",
    re.I,
)
_NAME_OF_A_STRING = re.compile(
    r"BRANCH|COMMIT|COMPILER|CONFIG|COPYRIGHT|FLAGS|GIT|HOST|PACKAGE|SCM|SYSTEM|TIME", re.I
)
# One that holds a version, a date or a commit, or that is a path.
_STRING = re.compile(r'"(.*(\d\.\d|\d{4}-\d\d-\d\d|\b(?=\w*\d)[0-9a-f]{7,}\b).*|/.*/.*)"')
_DEFINE = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+(\w*{_VERSION}\w*)[ \t]+.*$", re.M)

_PART_OF_A_VERSION = re.compile(rf"{_VERSION}_?(MAJOR|MINOR|MICRO|PATCH|REVISION)$", re.I)


def numbers_the_release(old: Declared, new: Declared | None) -> bool:
    """Whether an enum holds only the parts of a version. Members that move are keys instead."""
    has_same_members = bool(old.values and new and [*old.values] == [*new.values])
    return has_same_members and all(map(_PART_OF_A_VERSION.search, old.values))


def describes_the_release(code: Declared, beside: Interface) -> bool:
    """Whether a constant, a macro or a body tells only which release or build this is."""
    if code.kind != "constant":
        return bool(re.search(_VERSION, code.name.rpartition("::")[2], re.I))
    if "MAJOR" in code.name and f"#{code.name.replace('MAJOR', 'MINOR')}" in beside:
        return True  # which ROW_MAJOR is not
    is_such_a_string = code.text.startswith('"') and _NAME_OF_A_STRING.search(code.name)
    return bool(_NAME.search(code.name) or is_such_a_string or _STRING.fullmatch(code.text))


def differ_only_in_version(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether headers are the same but for version macros that only other such macros use."""
    if old.keys() != new.keys():
        return False
    changed = [(old[path], new[path]) for path in old if old[path] != new[path]]
    if any(_DEFINE.sub("", before) != _DEFINE.sub("", after) for before, after in changed):
        return False
    if not changed:
        return True
    names = {
        name for each in (old, new) for text in each.values() for name in _DEFINE.findall(text)
    }
    rest = [_DEFINE.sub("", text) for text in old.values()]
    return not any(name in text for name in names for text in rest)
