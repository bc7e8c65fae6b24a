"""The declarations of .pxd files in the model of types that all languages share."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from msgspec.structs import replace

from abipin.contracts.cython.declarations import Declarations, Declared
from abipin.contracts.cython.model import Declaration, Field
from abipin.contracts.cython.successors import Key
from abipin.contracts.types import model
from abipin.contracts.types.model import Member

_PADDING = re.compile(r"^_|reserved|padding", re.I)


class Translator:
    """Translates one release's declarations. `labels` says what to call each type in a text."""

    def __init__(self, declarations: Declarations, labels: Mapping[Key, str]) -> None:
        self._declarations, self._labels = declarations, labels

    def compiled_in(self, declared: Declared) -> model.Declared:
        """All of a declaration that a consumer compiles in."""
        own, module = declared.declaration, declared.module
        text = self._text(module, own.target or "")
        plain = model.Declared("record", declared.name, module, text, own.traits)
        match own.kind:
            case "enum":
                return replace(plain, kind="enum", values=own.members, traits=_enum_traits(own))
            case "constant":
                return replace(plain, kind="constant", text=str(own.members[declared.name]))
            case "verbatim":
                return replace(plain, kind="inline", values=own.members)
            case "inline" | "variable":
                return replace(plain, kind=own.kind)
            case "function":
                fields, promises = self._members(module, own.fields), tuple(own.traits)
                return replace(plain, kind="function", fields=fields, traits={}, promises=promises)
            case "typedef" | "fused":
                return replace(plain, traits={"kind": own.kind})
        fields = self._members(module, own.fields)
        if own.kind == "union":
            fields = tuple(replace(each, place=None) for each in fields)
        kind = "final " * own.final + "packed " * own.packed + own.kind
        slots = tuple(self._slots(declared))
        return replace(plain, traits={"kind": kind}, fields=fields, slots=slots)

    def in_source(self, declared: Declared) -> dict[str, str]:
        """The members that a consumer's source may name, each with its type."""
        own = declared.declaration
        fields = (each for each in own.fields if not (own.header and _PADDING.search(each.name)))
        types = {f.name: self._text(declared.module, f.type) for f in (*fields, *own.methods)}
        if own.kind == "typedef":
            types["its target"] = self._text(declared.module, own.target or "")
        return types | dict.fromkeys(own.members, "")

    def _text(self, module: str, text: str) -> str:
        resolved = self._declarations.resolve(module, text)
        shape = resolved.shape
        for each in resolved.named:
            shape = shape.replace("{}", self._labels.get(each.key, each.name), 1)
        return shape

    def _members(self, module: str, fields: Sequence[Field]) -> tuple[Member, ...]:
        names = _distinct(each.name for each in fields)
        return tuple(
            Member(name, self._text(module, field.type), place)
            for place, (name, field) in enumerate(zip(names, fields, strict=True))
        )

    def _slots(self, declared: Declared) -> Iterator[Member]:
        """The methods that a class brings in, and their arguments, whose order a call has too."""
        slots: dict[tuple[str, str], tuple[Declared, Field]] = {}
        for owner in self._declarations.lineage(declared):
            for method in owner.declaration.methods:  # an override of the same type keeps its slot
                signature = self._text(owner.module, method.type)
                slots.setdefault((method.name, signature), (owner, method))
        names = _distinct(name for name, _ in slots)
        for place, ((_, signature), (owner, method)) in enumerate(slots.items()):
            if owner.key == declared.key:
                yield Member(names[place], signature, place)
                for index, argument in enumerate(_distinct(method.arguments)):
                    yield Member(f"{names[place]}({argument})", "argument", index)


def without_harmless_changes(old: Declaration, new: Declaration) -> Declaration:
    """`new` with the changes undone that are harmless only by how Cython compiles a consumer."""
    if old.kind != new.kind:
        return new
    if old.kind in ("struct", "union") and not old.fields:  # which consumers only point to
        return replace(new, fields=(), packed=old.packed)
    if old.final and old.methods:  # no subclass has its own methods in the slots that follow
        return replace(new, methods=_without_appended(old.methods, new.methods))
    if old.kind != "function":
        return new
    if old.fields and old.fields[-1].type.endswith("=*"):  # a caller says how many it passes
        new = replace(new, fields=_without_appended(old.fields, new.fields))
    return new


def _without_appended(old: Sequence[Field], new: tuple[Field, ...]) -> tuple[Field, ...]:
    """`new` cut to the length of `old`, unless an insertion has pushed an old member past that."""
    is_pushed = {each.name for each in old} & {each.name for each in new[len(old) :]} - {""}
    return new if is_pushed else new[: len(old)]


def _enum_traits(enum: Declaration) -> dict[str, str]:
    numbers = [each for each in enum.members.values() if isinstance(each, int)]
    low, high = min(numbers, default=0), max(numbers, default=0)
    is_wide = low < -(1 << 31) or high >= 1 << (31 if low < 0 else 32)
    return {"stored as": "64 bits" if is_wide else "int"} | enum.traits


def _distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after each that is empty or has come before."""
    seen: Counter[str] = Counter()
    found = []
    for place, name in enumerate(names):
        seen[name] += 1
        numbered = f"{name}#{seen[name]}" if seen[name] > 1 else name
        found.append(numbered if name else f"#{place}")
    return found
