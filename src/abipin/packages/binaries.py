"""A package's binaries, told by their first bytes, and the links that may lead to them."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from abipin.files import Contents, spooled
from abipin.packages import archives

_IN_MEMORY_BYTES = 32 << 20
_MAGICS = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
# Not worth opening, which for a wheel or an environment would take most of the time.
_NEVER_LOADED = re.compile(
    r"\.(py[cix]?|px[di]|h|hpp|hxx|cuh|inl|c|cpp|a|o|lib|class|txt|json|md|rst|html|js|png|svg)$"
)


@dataclass(frozen=True)
class BinaryFile:
    """A binary or a link. A path starts with a slash unless it is below site-packages."""

    path: str
    data: Contents = b""
    link: str | None = None  # the path that it points to


def may_be_binary(path: str) -> bool:
    """Whether a file with this name could be loaded, and so is worth opening."""
    return not (_NEVER_LOADED.search(path) or path.startswith("/info/"))


def is_binary(head: bytes) -> bool:
    """Whether a file starts as ELF, PE or Mach-O files do."""
    return head.startswith(_MAGICS)


def binaries_in(archive: Path, modules: Collection[str]) -> Iterator[BinaryFile]:
    """An archive's binaries and links. The files in `modules` count, whatever they start with."""
    for member in archives.members(archive, links=True):
        if not may_be_binary(member.path):
            continue
        if member.link is not None:
            yield BinaryFile(member.path, link=replace(member, name=member.link).path)
            continue
        chunks = member.chunks()
        head = next(chunks, b"")
        if is_binary(head) or member.path in modules:
            join = b"".join if member.size <= _IN_MEMORY_BYTES else spooled
            yield BinaryFile(member.path, join(chain([head], chunks)))
