"""`$name` and `${version}` in the arguments of actions."""

import string

from abipin.patches.errors import ClauseError
from abipin.patches.repodata import Record

_FIELDS = ("name", "version", "build", "build_number")
_VERSION_PIECES = ("major_version", "minor_version", "patch_version")
VARIABLES = (*_FIELDS, "subdir", *_VERSION_PIECES, "next_version")


def expand(text: str, record: Record, subdir: str, old: str | None = None) -> str:
    """A text that mentions no variable is used as it is, even with a stray `$`."""
    if "$" not in text:
        return text
    given = {"subdir": subdir} if old is None else {"subdir": subdir, "old": old}
    mentioned = [name for name in (*VARIABLES, *given) if mentions(text, name)]
    if not mentioned:
        return text
    values = {name: given[name] if name in given else _value(name, record) for name in mentioned}
    try:
        return string.Template(text).substitute(values)
    except KeyError as error:
        raise ClauseError(f"'{text}' has the unknown variable {error}; write $$ for a $") from None
    except ValueError:
        raise ClauseError(f"'{text}' has a malformed variable; write $$ for a $") from None


def mentions(text: str, name: str) -> bool:
    return f"${name}" in text or f"${{{name}}}" in text


def _value(name: str, record: Record) -> str:
    field = name if name in _FIELDS else "version"
    if field not in record:
        raise ClauseError(f"${name} needs the record's {field}, which is missing; index it again")
    if name in _FIELDS:
        return str(record[name])
    pieces = str(record["version"]).split(".")
    if name in _VERSION_PIECES:
        return [*pieces, "0", "0"][_VERSION_PIECES.index(name)]
    return ".".join([*pieces[:-1], successor(pieces[-1], record["version"])])


def successor(piece: str, version: str) -> str:
    try:
        return str(int(piece) + 1)
    except ValueError:
        problem = f"cannot add one to '{piece}' of the version {version}; write the bound out"
        raise ClauseError(problem) from None
