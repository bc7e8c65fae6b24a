"""Findings for the changes in .pxd files, which import cleanly and then go wrong."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from abipin.contracts.cython.clauses import with_old_clauses
from abipin.contracts.cython.declarations import Declarations, Declared
from abipin.contracts.cython.model import Declaration, Field, Modules, Pxd
from abipin.contracts.cython.successors import Key, Successors
from abipin.contracts.cython.translate import Translator, without_harmless_changes
from abipin.contracts.types.compare import changes, closing_count
from abipin.findings import NOT_CHECKED, RESTORE, Finding
from abipin.packages.modules import is_private
from abipin.text import some_of
from abipin.versions import version_order

_DETAIL = re.compile(r" \{[^{}]+\}")
COMPILED_IN = "Consumers have the old one compiled in, and no import checks."
_IN_SOURCE = "Source that uses it may no longer compile."
_OF_A_HEADER = f"{_IN_SOURCE} What is compiled in is the C header's to say."
_KEEP = "Keep the old declaration beside the new one."
_TYPES = ("struct", "union", "enum", "constant", "typedef", "fused", "cppclass")


def compare_declarations(
    old: Modules,
    new: Modules,
    modules: Sequence[str],
    counted: Collection[str],
    only: Collection[Key] | None = None,
) -> Iterator[Finding]:
    """Findings for what `modules` offer and reach, or for `only` those names.

    A change is `info` unless one of the `counted` modules reaches it.
    """
    if old.pxds == new.pxds:  # as in most patch releases
        return
    if not (old.is_detailed and new.is_detailed):
        old, new = _without_details(old), _without_details(new)
    before, after = Declarations(old), Declarations(new)
    offered = offered_once(before, modules)
    comparison = _Comparison(old, new, Successors(before, after, list(offered.values())))
    roots = [declared for module, declared in offered.values() if module in counted]
    reached = {each.key for each in before.closure(roots)}
    used = {key: (key[0], each) for key, (each, _) in comparison.successors.pairs.items()}
    for key, (module, declared) in (used | offered).items():
        if only is None or (module, declared.name) in only:
            found = comparison.findings(module, declared)
        elif any((module, name) in only for name in declared.declaration.members):
            found = comparison.renumberings(module, declared)
        else:
            continue
        for finding in found:
            # Only a rebuild of what names it notices a warning, and nothing names a private one.
            counts = module in counted or (key in reached and finding.severity == "break")
            yield finding if counts else replace(finding, severity="info")


def not_in_detail(old: Modules, new: Modules) -> Iterator[Finding]:
    """A warning for each snapshot that is too old to hold all that its .pxd files declare."""
    for snapshot, other in ((old, new), (new, old)):
        if not snapshot.is_detailed and other.is_detailed and other.pxds:
            cause = (
                f"The snapshot of {snapshot.label} lacks its .pxd files' functions, inline code and"
                " C++ classes, so only their other types were compared."
            )
            yield Finding(NOT_CHECKED, "warning", None, cause=cause, fix="Save it again.")


def offered_once(
    declarations: Declarations, modules: Sequence[str]
) -> dict[Key, tuple[str, Declared]]:
    """Each declaration with one module that offers it: its own, if that is public."""
    offered: dict[Key, tuple[str, Declared]] = {}
    for module in sorted(modules, key=is_private, reverse=True):
        for declared in declarations.offered(module):
            is_better = declared.module == module or is_private(declared.module)
            if declared.key not in offered or is_better:
                offered[declared.key] = module, declared
    return offered


class _Comparison:
    def __init__(self, old: Modules, new: Modules, successors: Successors) -> None:
        self.successors, self._releases = successors, (old, new)
        # A type goes by its successor's name, so that renaming it changes none of its users.
        labels = _labels(new)
        inherited = {
            key: labels.get(after.key, after.name)
            for key, (_, after) in self.successors.pairs.items()
        }
        self._written_out, self._as_spelt = (
            (
                Translator(Declarations(old, trusts_extern=trusts), inherited),
                Translator(Declarations(new, trusts_extern=trusts), labels),
            )
            for trusts in (True, False)
        )

    def findings(self, module: str, before: Declared) -> Iterator[Finding]:
        old, name = before.declaration, before.name
        rule = "enum-changed" if old.kind in ("enum", "constant") else "layout-changed"
        if before.key not in self.successors.pairs:
            if self._is_lost_constant(before):
                was = f"{name} = {old.members[name]}"
                yield Finding(rule, "break", module, name, was, "removed", COMPILED_IN, RESTORE)
            # An import looks for a class or a function, and a nested type's field is reported.
            elif old.kind in _TYPES and before.key not in self.successors.nested:
                gone = f"{old.kind} {name}"
                yield Finding(rule, "warning", module, name, gone, "removed", _IN_SOURCE, _KEEP)
            return
        _, after = self.successors.pairs[before.key]
        after = with_old_clauses(before, after, *self._releases)
        # Where a header's typedef is spelt as before, only the header can have changed it.
        breaks = _breaks(before, after, *self._written_out)
        if breaks and _breaks(before, after, *self._as_spelt):
            for broken, differences in breaks.items():
                sides = _sides(differences)
                yield Finding(broken, "break", module, name, *sides, COMPILED_IN, RESTORE)
        elif old.kind in (*_TYPES, "class"):
            yield from self._in_source(Finding(rule, "info", module, name), before, after)

    def _is_lost_constant(self, gone: Declared) -> bool:
        """Whether consumers may still pass a number of the module's own that has lost its name."""
        own = gone.declaration
        if own.kind != "constant" or own.header:
            return False
        old, new = self._releases
        if version_order(new.version) < version_order(old.version):
            return False  # it was only added later
        later = new.pxds.get(gone.module, Pxd()).declarations.values()
        known = {
            name for each in old.pxds[gone.module].declarations.values() for name in each.members
        }
        renamed = {n for each in later for name, n in each.members.items() if name not in known}
        return own.members[gone.name] not in renamed

    def renumberings(self, module: str, enum: Declared) -> Iterator[Finding]:
        """The findings on those members of an enum that both releases have.

        A closing count is left out: it only says how many members there are.
        """
        if enum.key in self.successors.pairs:
            members = self.successors.pairs[enum.key][1].declaration.members
            later = members.keys() - {closing_count(members)}
            shared = {name: n for name, n in enum.declaration.members.items() if name in later}
            kept = replace(enum.declaration, members=shared)
            yield from self.findings(module, Declared(enum.module, enum.name, kept))

    def _in_source(self, blank: Finding, before: Declared, after: Declared) -> Iterator[Finding]:
        """The finding for members that only a rebuild misses, or else for new members."""
        if before.declaration.kind == "typedef" != after.declaration.kind:
            return  # it has become the type that it stood for
        earlier, later = self._written_out
        old, new = earlier.in_source(before), later.in_source(after)
        differences = [
            (f"{name}: {text}".removesuffix(": "), new.get(name, "removed"))
            for name, text in old.items()
            if new.get(name) != text
        ]
        if differences:
            cause = _OF_A_HEADER if before.declaration.header else _IN_SOURCE
            was, now = _sides(differences)
            yield replace(blank, severity="warning", old=was, new=now, cause=cause, fix=_KEEP)
        elif added := [name for name in new if name not in old]:
            yield replace(blank, new=f"added {some_of(added, separator='; ')}")


def _breaks(
    before: Declared, after: Declared, earlier: Translator, later: Translator
) -> dict[str, list[tuple[str, str]]]:
    """By rule, the differences in what is compiled in."""
    found = defaultdict(list)
    if not _is_a_headers(before.declaration, after.declaration):
        kept = without_harmless_changes(before.declaration, after.declaration)
        old = earlier.compiled_in(before)
        new = later.compiled_in(Declared(after.module, after.name, kept))
        for change in changes({old.name: old}, {old.name: new}, [old.name]):
            found[change.rule].append((change.before, change.after))
    return found


def _is_a_headers(old: Declaration, new: Declaration) -> bool:
    """Whether the C header says what is compiled in, whatever the .pxd files say."""
    if old.kind == new.kind in ("struct", "union"):  # where one is its own, the fields must agree
        return bool(old.header and new.header)
    return bool(old.header or new.header)


def _labels(snapshot: Modules) -> dict[Key, str]:
    """The full names of those types that share their name with another module's."""
    own = [
        (module, name)
        for module, pxd in snapshot.pxds.items()
        for name, each in (pxd.declarations | pxd.others).items()
        if not each.header and each.kind in (*_TYPES, "class")
    ]
    counts = Counter(name for _, name in own)
    return {key: ".".join(key) for key in own if counts[key[1]] > 1}


def _sides(differences: Sequence[tuple[str, str]]) -> tuple[str, str]:
    old, new = (
        some_of([re.sub("[{}]", "", text) or "nothing" for text in side], separator="; ")
        for side in zip(*differences, strict=True)
    )
    return old, new


def _without_details(snapshot: Modules) -> Modules:
    """The offer as an older snapshot would hold it, so that the two can be compared."""

    def fields(detailed: Sequence[Field]) -> tuple[Field, ...]:
        return tuple(Field(each.name, _DETAIL.sub("", each.type)) for each in detailed)

    def declaration(own: Declaration) -> Declaration:
        target = own.target and _DETAIL.sub("", own.target)
        return replace(
            own, fields=fields(own.fields), methods=fields(own.methods), target=target, traits={}
        )

    def file(pxd: Pxd) -> Pxd:
        declarations = {name: declaration(each) for name, each in pxd.declarations.items()}
        return replace(pxd, declarations=declarations, others={})

    return replace(snapshot, pxds={name: file(pxd) for name, pxd in snapshot.pxds.items()})
