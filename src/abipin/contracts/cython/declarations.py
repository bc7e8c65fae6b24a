"""Looking names up in a snapshot's .pxd files, through cimports and typedefs."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from abipin.contracts.cython.model import Declaration, Field, Modules

_NAME = re.compile(r"[A-Za-z_][\w.]*")
_MAX_DEPTH = 32  # of cimports, typedefs and base classes, which a broken file can make circular


@dataclass(frozen=True)
class Declared:
    module: str
    name: str
    declaration: Declaration = field(hash=False)

    @property
    def key(self) -> tuple[str, str]:
        """The module that declares the type, and its name."""
        return self.module, self.name

    @property
    def type_texts(self) -> list[str]:
        """The types of its fields and methods, and its base or target."""
        own = self.declaration
        return [*(each.type for each in (*own.fields, *own.methods)), own.target or ""]


@dataclass(frozen=True)
class Resolved:
    """A type with its typedefs written out. Each `{}` in the shape is one of `named`."""

    shape: str
    named: tuple[Declared, ...]


class Declarations:
    def __init__(self, snapshot: Modules) -> None:
        self.pxds = snapshot.pxds
        self.resolve = functools.cache(self._resolve)  # the same few types come up again and again

    def offered(self, module: str, depth: int = 0) -> Iterator[Declared]:
        """What a module declares, and what it passes on with `cimport *`."""
        if (pxd := self.pxds.get(module)) and depth < _MAX_DEPTH:
            for name, declaration in pxd.declarations.items():
                yield Declared(module, name, declaration)
            for other in pxd.star_cimports:
                yield from self.offered(other, depth + 8)

    def find(self, module: str, name: str, depth: int = 0) -> Declared | None:
        """What a name means in a module, through its cimports; None if it is not declared."""
        pxd = self.pxds.get(module)
        if pxd is None or depth > _MAX_DEPTH:
            return None
        if name in pxd.declarations:
            return Declared(module, name, pxd.declarations[name])
        qualifier, _, last = name.rpartition(".")
        if qualifier in pxd.cimports:
            return self.find(pxd.cimports[qualifier], last, depth + 1)
        if name in pxd.cimports:
            home, _, original = pxd.cimports[name].rpartition(".")
            return self.find(home, original, depth + 1)
        found = (self.find(other, name, depth + 8) for other in pxd.star_cimports)
        return next(filter(None, found), None)

    def _resolve(self, module: str, text: str, depth: int = 0) -> Resolved:
        named: list[Declared] = []

        def write_out(match: re.Match[str]) -> str:
            found = self.find(module, match[0]) if depth < _MAX_DEPTH else None
            if found is None:
                return self._foreign_name(module, match[0])
            declaration = found.declaration
            if declaration.kind == "constant":
                return str(declaration.members[found.name])
            if declaration.kind == "typedef":
                target = self.resolve(found.module, declaration.target or "", depth + 4)
                named.extend(target.named)
                return target.shape
            named.append(found)
            return "{}"

        return Resolved(_NAME.sub(write_out, text), tuple(named))

    def closure(self, start: Iterable[Declared]) -> list[Declared]:
        """These types, and each that they hold, point to, pass or derive from, at any depth."""
        pending = list(start)
        found: dict[tuple[str, str], Declared] = {}
        while pending:
            if (each := pending.pop()).key not in found:
                found[each.key] = each
                names = {name for text in each.type_texts for name in _NAME.findall(text)}
                pending += filter(None, (self.find(each.module, name) for name in names))
        return list(found.values())

    def lineage(self, declared: Declared) -> list[Declared]:
        """A class and those of its bases that are declared here, the root first."""
        chain = [declared]
        while len(chain) < _MAX_DEPTH and (base := chain[0].declaration.target):
            if (found := self.find(chain[0].module, base)) is None:
                break
            chain.insert(0, found)
        return chain

    def vtable(self, declared: Declared) -> list[tuple[Declared, Field]]:
        """Each slot's method, with the class that brought it in. An override keeps its slot."""
        slots: dict[str, tuple[Declared, Field]] = {}
        for each in self.lineage(declared):
            for method in each.declaration.methods:
                slots.setdefault(method.name, (each, method))
        return list(slots.values())

    def _foreign_name(self, module: str, name: str) -> str:
        """Another package's type, the same however it was cimported."""
        pxd = self.pxds.get(module)
        return (pxd.cimports.get(name, name) if pxd else name).rpartition(".")[2]
