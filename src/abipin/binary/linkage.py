"""What the dynamic loader reads of a binary: what it takes from libraries, and what it exports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Import(NamedTuple):
    """A symbol that has to be found, or the binary does not load."""

    name: str
    library: str = ""  # empty where the format does not say which one has it
    version: str = ""


@dataclass(frozen=True)
class Linkage:
    is_program: bool
    soname: str | None = None  # the name that linking to it records
    needed: Sequence[str] = ()  # libraries, by file name or by path
    search_path: Sequence[str] | None = None  # None where libraries are found by name alone
    has_runpath: bool = False  # whether that path serves only itself, where an RPATH is inherited
    needed_versions: Sequence[tuple[str, str]] = ()  # each a library and a version
    imports: Sequence[Import] = ()
    # By version, where "" is none. A version may be defined and have no symbols.
    exports: Mapping[str, Sequence[str]] = field(default_factory=dict)
    old_exports: Sequence[str] = ()  # as name@version: those that only their version can reach
    weak_functions: Sequence[str] = ()  # mostly copies of inline functions and templates
    weak_objects: Sequence[str] = ()  # likewise their vtables, type information and statics
    # The exports that only lead on to another DLL's.
    forwarded: Mapping[str, Import] = field(default_factory=dict)
    unnamed: Sequence[str] = ()  # the exports that have only their `#ordinal`
    reexported: Sequence[str] = ()  # libraries whose exports count as its own
    has_version_table: bool = True
    # The kind and size of each export that is no function; None where the format does not say.
    variables: Mapping[str, str] | None = None
