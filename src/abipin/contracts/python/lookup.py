"""Looking a dotted name up in a release's files."""

from dataclasses import dataclass
from types import ModuleType
from typing import Literal

from abipin.contracts.python.model import CALLED, Module, Names
from abipin.packages.modules import is_named_after, prefixes

# `open` is for the imported provider to settle.
Presence = Literal["there", "lost", "open"]

_OF_EVERY_MODULE = {*dir(ModuleType), *vars(ModuleType("m")), "__file__", "__path__", "__cached__"}


@dataclass(frozen=True)
class Found:
    """How far a dotted name leads into a release."""

    presence: Presence
    holder: str  # the last module on its way; empty if not even the first is there
    name: str = ""  # the part after that, if any

    @property
    def dotted(self) -> str:
        """The holder and the name, joined with a dot."""
        return ".".join(filter(None, (self.holder, self.name)))


def look_up(module: str, symbol: str, offer: Names) -> Found:
    """Follow `module` through the release's modules, and then `symbol` as far as modules lead."""
    holder, is_sure, dotted = "", True, f"{module}.{symbol}" if symbol else module
    for path in prefixes(dotted):
        name, is_attribute = path.rpartition(".")[2].removesuffix(CALLED), len(path) > len(module)
        presence = _attribute(holder, name, offer) if is_attribute else "lost"
        if path in offer.modules or path in offer.namespaces:
            if path in offer.broken and presence == "lost":
                return Found("open", path)
            # A package may bind the name of one of its modules to something else.
            is_sure, holder = is_sure and presence == "lost", path
            continue
        if not is_attribute:
            presence = _absent_module(holder, offer)
        if presence == "lost":
            presence = _of_the_unbound(holder, name, offer, is_sure)
        elif path != dotted and offer.modules.get(holder, Module()).makes_modules:
            return Found("open", holder, dotted.removeprefix(f"{holder}."))
        return Found(presence, holder, name)
    return Found("there", holder)


def is_shared(package: str, offer: Names) -> bool:
    """Whether other distributions may well put modules into a package."""
    module = offer.modules.get(package)
    if module is None:
        return True
    is_bare = not module.stars and all(name.startswith("_") for name in module.names)
    return module.is_package and is_bare and "." not in package


def _of_the_unbound(holder: str, name: str, offer: Names, is_sure: bool) -> Presence:
    if name in offer.patched or (holder in offer.modules and offer.patches_any) or not is_sure:
        return "open"
    # It may have moved into a package of its own.
    return "open" if is_named_after(f"{holder}.{name}", offer.requires) else "lost"


def _absent_module(holder: str, offer: Names) -> Presence:
    """What it means that a package has no file for a module: one above may still register it."""
    above = [offer.modules[each] for each in prefixes(holder) if each in offer.modules]
    if above and above[-1].is_opaque:
        return "there"
    return "open" if any(each.is_open for each in above) else "lost"


def _attribute(holder: str, name: str, offer: Names) -> Presence:
    if name in _OF_EVERY_MODULE:
        return "there"
    module = offer.modules.get(holder)
    if module is None:
        return "lost"
    return "there" if module.is_opaque else _bound(module, name, offer, {holder})


def _bound(module: Module, name: str, offer: Names, seen: set[str]) -> Presence:
    """Whether a module binds a name, itself or through its star imports."""
    if name in module.names:
        return "there"
    found: set[Presence] = {"open" if module.is_open or module.is_opaque else "lost"}
    for star in module.stars:
        source = offer.modules.get(star)
        if source is None:
            found.add("open")
        elif name in (source.exports or ()):
            return "there"
        elif star not in seen:
            seen.add(star)
            presence = _bound(source, name, offer, seen)
            # `__all__` may be computed, or added to.
            is_left_out = source.exports is not None and presence == "there"
            found.add("open" if is_left_out else presence)
    return "there" if "there" in found else "open" if "open" in found else "lost"
