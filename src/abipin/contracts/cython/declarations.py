"""Looking names up in a snapshot's .pxd files, through cimports and typedefs."""

import builtins
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from abipin.contracts.cython.model import LONE_WORD, VERBATIM, Declaration, Modules, Pxd

_NAME = re.compile(r"\b[A-Za-z_][\w.]*")
_LONE_WORD = re.compile(rf"(\w+){re.escape(LONE_WORD)}")
BUILT_IN_TYPES = {name for name, each in vars(builtins).items() if isinstance(each, type)}
BUILT_IN_TYPES |= {"unicode", "basestring"}
_MAX_DEPTH = 32  # of cimports, typedefs and base classes, which a broken file can make circular


@dataclass(frozen=True)
class Declared:
    """A declaration, and where it stands."""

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
    """The names in one release's .pxd files."""

    def __init__(self, snapshot: Modules, *, trusts_extern: bool = True) -> None:
        """Without `trusts_extern` a header's typedef is not written out: a .pxd may only guess."""
        self.pxds, self._trusts_extern = snapshot.pxds, trusts_extern
        self._scope = functools.cache(lambda module: _scope_of(self.pxds[module]))
        self._named_in = functools.cache(self._find_names)
        self.resolve = functools.cache(self._resolve)  # the same few types come up again and again

    def offered(self, module: str, depth: int = 0) -> Iterator[Declared]:
        """What a module declares, and what it passes on with `cimport *`."""
        if (pxd := self.pxds.get(module)) and depth < _MAX_DEPTH:
            for name, declaration in (pxd.declarations | pxd.others).items():
                yield Declared(module, name, declaration)
            for other in pxd.star_cimports:
                yield from self.offered(other, depth + 8)

    def find(self, module: str, name: str, depth: int = 0) -> Declared | None:
        """What a name means in a module, through its cimports; None if it is not declared."""
        pxd = self.pxds.get(module)
        if pxd is None or depth > _MAX_DEPTH:
            return None
        if declaration := self._scope(module).get(name):
            return Declared(module, name, declaration)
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
            if found is None or found.declaration.kind in ("function", "variable", "inline"):
                return self._foreign_name(module, match[0])
            declaration = found.declaration
            is_alias = declaration.kind in ("constant", "typedef")
            if is_alias and declaration.header and not self._trusts_extern:
                return found.name
            if declaration.kind == "constant":
                return str(declaration.members[found.name])
            if declaration.kind == "typedef":
                target = self.resolve(found.module, declaration.target or "", depth + 4)
                named.extend(target.named)
                return target.shape
            named.append(found)
            return "{}"

        text = _LONE_WORD.sub(lambda word: self._type_of_word(module, word[1]), text)
        return Resolved(_NAME.sub(write_out, text), tuple(named))

    def _type_of_word(self, module: str, word: str) -> str:
        """A lone word in an argument list is a type, or else the name of a Python object."""
        pxd = self.pxds[module]
        may_be_foreign = word in pxd.cimports or not self.pxds.keys() >= {*pxd.star_cimports}
        is_type = may_be_foreign or word in BUILT_IN_TYPES or self.find(module, word)
        return word if is_type else "object"

    def used_by(self, declared: Declared) -> list[Declared]:
        """What a declaration holds, points to, passes, derives from or computes with."""
        own = declared.declaration
        texts = [*declared.type_texts, *own.mentions]
        if own.header:
            texts.append(VERBATIM)
        elif own.kind != "verbatim":
            texts += [value for value in own.members.values() if isinstance(value, str)]
        texts += [f"{declared.name}.{method.name}" for method in own.methods]  # if it is inline
        return [each for text in texts for each in self._named_in(declared.module, text)]

    def _find_names(self, module: str, text: str) -> list[Declared]:
        found = filter(None, (self.find(module, name) for name in _NAME.findall(text)))
        return [self._whole(each) for each in found]

    def _whole(self, declared: Declared) -> Declared:
        """The declaration itself, or for an enum's member that enum."""
        own = declared.declaration
        if own.kind == "constant" and own.target:
            return self.find(declared.module, own.target) or declared
        return declared

    def closure(self, start: Iterable[Declared]) -> list[Declared]:
        """These declarations, and each that they use, at any depth."""
        pending = list(start)
        found: dict[tuple[str, str], Declared] = {}
        while pending:
            if (each := pending.pop()).key not in found:
                found[each.key] = each
                pending += self.used_by(each)
        return list(found.values())

    def lineage(self, declared: Declared) -> list[Declared]:
        """A class and those of its bases that are declared here, the root first."""
        chain = [declared]
        while len(chain) < _MAX_DEPTH and (base := chain[0].declaration.target):
            if (found := self.find(chain[0].module, base)) is None:
                break
            chain.insert(0, found)
        return chain

    def _foreign_name(self, module: str, name: str) -> str:
        """Another package's type, the same however it was cimported."""
        pxd = self.pxds.get(module)
        return (pxd.cimports.get(name, name) if pxd else name).rpartition(".")[2]


def _scope_of(pxd: Pxd) -> dict[str, Declaration]:
    """Each name that a file declares. The members of its own enums are constants too."""
    members = {
        name: Declaration("constant", members={name: value}, target=enum)
        for enum, each in pxd.declarations.items()
        if not each.header
        for name, value in each.members.items()
    }
    return members | pxd.others | pxd.declarations
