"""What a release offers to Python source, by its files alone."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from abipin.contracts.base import Inspection
from abipin.contracts.python.lookup import is_shared, look_up
from abipin.contracts.python.model import IMPORT, Module, Names, Use
from abipin.contracts.python.reach import reached
from abipin.contracts.python.sources import read_sources
from abipin.packages.modules import is_a_test, prefixes
from abipin.packages.package import LocalPackage


def read_offer(package: LocalPackage, inspection: Inspection, version: int) -> Names:
    """The modules of a package and the names in them. `version` is the contract's."""
    holders = [package]
    if not (package.python_modules or package.extension_modules):  # a metapackage
        holders += [each for each in inspection.parts() if isinstance(each, LocalPackage)]
    read = [read_sources(each, version) for each in holders]
    modules = {name: Module(is_opaque=True) for each in holders for name in each.python_modules}
    for each in holders:
        modules |= dict.fromkeys(each.extension_modules, Module(is_opaque=True, is_compiled=True))
    modules |= {name: module for each in read for name, module in each.modules.items()}
    # Compiled code can put a name into any module, and leaves no trace of that in the source.
    is_compiled = any(each.is_compiled and not is_a_test(name) for name, each in modules.items())
    offer = Names(
        package.version,
        modules,
        namespaces=tuple(sorted({e for name in modules for e in prefixes(name)} - modules.keys())),
        patched=tuple(sorted({name for each in read for name in each.patched})),
        patches_any=is_compiled or any(each.patches_any for each in read),
        requires=tuple(sorted(package.pins().required)) if modules else (),
    )
    uses = {name: found for each in read for name, found in each.uses.items()}
    raising = {name for each in read for name in each.raising}
    return replace(offer, broken=_broken(offer, uses, raising))


def _broken(
    offer: Names, uses: Mapping[str, Sequence[Use]], raising: Collection[str]
) -> tuple[str, ...]:
    """The modules that raise, or import what their own release lacks; and their importers."""
    importers: dict[str, set[str]] = defaultdict(set, {name: set() for name in uses})
    as_written, starts = replace(offer, patches_any=False), set(raising)
    for name, own in uses.items():
        for use in (each for each in own if each.is_plain and each.kind == IMPORT):
            found = look_up(use.module, use.symbol, offer)
            if found.presence == "open":  # compiled code seldom makes up for a module's file
                found = look_up(use.module, "", as_written)
            if found.presence == "lost" and not is_shared(found.holder, offer):
                starts.add(name)
            for each in prefixes(use.dotted):
                importers[each].add(name)
    return tuple(sorted(reached(starts, importers, set())))
