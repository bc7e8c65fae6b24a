"""Which declaration of a later release stands for each one of an earlier release."""

import re
from collections import deque
from collections.abc import Iterator, Sequence

from abipin.contracts.cython.declarations import Declarations, Declared

Key = tuple[str, str]  # a module, and a name that it declares

# How generators name the type of a nested field, which C leaves without a name.
_GENERATED_NAME = re.compile(r"^_|\d$")


class Successors:
    """Pairs declarations by name, and else by the field or the argument that has their type.

    `offered` are the earlier release's declarations, each with a module that offers it.
    """

    def __init__(
        self, old: Declarations, new: Declarations, offered: Sequence[tuple[str, Declared]]
    ) -> None:
        self._old, self._new = old, new
        self.nested = self._nested_types([declared for _, declared in offered])
        self.pairs: dict[Key, tuple[Declared, Declared]] = {}
        for module, before in offered:
            if before.key not in self.nested and (after := self._by_name(module, before)):
                self.pairs[before.key] = before, after
        pending = deque(self.pairs.values())
        while pending:
            for before, after in self._used_alike(*pending.popleft()):
                if before.key not in self.pairs:
                    self.pairs[before.key] = before, after
                    pending.append((before, after))

    def _by_name(self, module: str, before: Declared) -> Declared | None:
        after = self._new.find(module, before.name)
        if after and after.declaration.kind == "typedef" != before.declaration.kind:
            target = self._new.resolve(after.module, after.name)
            return target.named[0] if target.shape == "{}" else after
        return after

    def _nested_types(self, declarations: Sequence[Declared]) -> set[Key]:
        """Types with a generated name. It can pass to another type, so it identifies nothing."""
        of_fields, aliased = set(), set()
        for each in declarations:
            if each.declaration.kind == "typedef":
                aliased |= {one.key for one in self._old.resolve(each.module, each.name).named}
            elif each.declaration.kind != "function":
                for field in each.declaration.fields:
                    named = self._old.resolve(each.module, field.type).named
                    of_fields |= {one.key for one in named if one.declaration.kind != "class"}
        return {key for key in of_fields - aliased if _GENERATED_NAME.search(key[1])}

    def _used_alike(self, before: Declared, after: Declared) -> Iterator[tuple[Declared, Declared]]:
        """The types that stand in the same places, and then whatever both use by one name."""
        old, new = before.declaration, after.declaration
        texts = [(old.target or "", new.target or "")]
        for earlier, later in ((old.fields, new.fields), (old.methods, new.methods)):
            types = {each.name: each.type for each in later if each.name}
            texts += [(each.type, types[each.name]) for each in earlier if each.name in types]
            in_place = zip(earlier, later, strict=False)
            texts += [(one.type, other.type) for one, other in in_place if one.name not in types]
        for old_text, new_text in texts:
            one = self._old.resolve(before.module, old_text)
            other = self._new.resolve(after.module, new_text)
            for pair in zip(one.named, other.named, strict=False):
                # A class is imported by its name, so no other class can stand for it.
                if pair[0].declaration.kind != "class" or pair[0].name == pair[1].name:
                    yield pair
        used = {each.name: each for each in self._new.used_by(after)}
        for each in self._old.used_by(before):
            if each.name in used and each.key not in self.nested:
                yield each, used[each.name]
