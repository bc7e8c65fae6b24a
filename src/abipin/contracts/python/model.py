"""What is read off Python source: the names that a module has, and those that it takes."""

import msgspec

from abipin.contracts.needs import Premise

# How a need takes its name, which decides the error when the name is lost.
IMPORT, ATTRIBUTE = "import", "attribute"
# As IMPORT, but within a `try` that forgives an absent module, though not an absent name.
IMPORT_IF_THERE = "import-if-there"
# Ends the part of a symbol that stands for an instance of a class: `Binding().lib`.
CALLED = "()"
# What the probe says of a premise that is true, and before the error of a module that raised.
HOLDS, RAISED = "holds", "raised "


class Module(msgspec.Struct, frozen=True, omit_defaults=True):
    """The names that one module of a provider binds, on any way through it."""

    names: tuple[str, ...] = ()
    stars: tuple[str, ...] = ()  # the modules that it imports `*` from
    exports: tuple[str, ...] | None = None  # as much of its `__all__` as is written out
    is_open: bool = False  # whether it may make more names at run time
    is_opaque: bool = False  # compiled, or a test: only that it exists is known
    is_package: bool = False
    is_compiled: bool = False  # with no source beside it
    makes_modules: bool = False  # so that an attribute of what it binds may be a module


class Names(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a release offers to Python source."""

    version: str = ""
    modules: dict[str, Module] = {}
    namespaces: tuple[str, ...] = ()  # the packages that have no `__init__`
    patched: tuple[str, ...] = ()  # names that it may set in a module from outside
    patches_any: bool = False  # whether it may with names that it computes, or by compiled code
    broken: tuple[str, ...] = ()  # the modules whose source says that they do not import
    requires: tuple[str, ...] = ()  # the names of the packages that come with it
    answers: dict[str, str] = {}  # as `LooksUpNames.ask` gives them; never saved


class Use(msgspec.Struct, frozen=True, omit_defaults=True):
    """An import, or an attribute of an imported module, that running some source comes to."""

    module: str
    symbol: str = ""  # dotted, where attributes follow
    kind: str = IMPORT
    # Top-level packages, each with the range that it has to be installed in for this to be reached.
    given: tuple[tuple[str, str], ...] = ()
    otherwise: tuple[tuple[str, ...], ...] = ()  # as in `Guard`, like the next
    premises: tuple[Premise, ...] = ()

    @property
    def dotted(self) -> str:
        """Its module and symbol, joined with a dot."""
        return f"{self.module}.{self.symbol}" if self.symbol else self.module

    @property
    def is_plain(self) -> bool:
        """Whether it is reached whatever is installed, and nothing makes up for it."""
        return not (self.given or self.otherwise or self.premises or self.kind == IMPORT_IF_THERE)


def top_of(dotted: str) -> str:
    """The top-level package of a dotted name."""
    return dotted.partition(".")[0]
