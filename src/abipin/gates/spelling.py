"""Whether a symbol that a break lists is one that a release has."""

from abipin.contracts.cython import modules_of
from abipin.contracts.python.public import PublicNames
from abipin.contracts.python.public.model import Lookup, Surface
from abipin.packages.snapshot import Snapshot
from abipin.platforms import NOARCH


def may_have(release: Snapshot, symbol: str) -> bool:
    """Whether the release has a symbol, or its snapshot cannot rule that out."""
    surface = PublicNames().load(release) or Surface()
    names, cython = Lookup(surface), modules_of(release)
    holder, _, name = symbol.rpartition(".")
    if (
        not surface.is_read
        or names.has(symbol)
        or cython.has_module(symbol)
        or symbol in cython.pxds
    ):
        return True
    imported, pxd = cython.modules.get(holder), cython.pxds.get(holder)
    if imported and (imported.error or name in (*(imported.capsules or ()), *imported.types)):
        return True
    if pxd and (pxd.error or name in pxd.declarations or name in pxd.others):
        return True
    # It may be a library's, or be in a module that only another platform has.
    return release.platform != NOARCH and not (names.scope(holder) or imported or pxd)
