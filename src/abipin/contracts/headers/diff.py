"""What changed in the headers of two releases: for every consumer, or for one."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

from abipin.contracts.headers.offer import HeaderFiles
from abipin.contracts.headers.reach import INTERNAL, qualified_name, reached, roots_of
from abipin.contracts.headers.reader import is_of_another_system, read_headers
from abipin.contracts.headers.release_constants import (
    describes_the_release,
    differ_only_in_version,
    numbers_the_release,
)
from abipin.contracts.headers.renames import under_old_names, with_macros_as_members
from abipin.contracts.headers.tidying import Computations, only_gains_new_bits, only_gains_new_flags
from abipin.contracts.native.fit import SYMBOL_MISSING
from abipin.contracts.types.compare import Change, change_text, changes
from abipin.contracts.types.model import Declared, Interface, reachable
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, REBUILD, RESTORE, Finding, Severity, unknown
from abipin.text import readable, some_of
from abipin.toolchain.front_end import TARGETS

_NOT_FOUND = re.compile(r"'(.+)' file not found")
_SPLIT_OPERATOR = re.compile(r"([-+&|#]) \1|(?:[-+*/%&|^]|<<|>>) =(?!=)|\. \. \.")
_NO_SPACE = re.compile(
    r"(?<=[(\[!~]) | (?=[)\],;]|->)|(?<=->|::) |(?<=\w) (?=::)|(?<=\+\+|--) (?=[\w$])"
)
_EXCERPT = 15  # tokens of code on either side of a change


def diff(old: HeaderFiles, new: HeaderFiles, private: bool) -> Iterator[Finding]:
    """The changes for whatever was built against `old`."""
    yield from _lost(old, new)
    pair = _compared(old, new)
    if not isinstance(pair, _Pair):
        yield from pair
        return
    exported = reachable(pair.old, roots_of(pair.old, old.exports))
    code = (key for key in pair.before.origins if not INTERNAL.search(pair.old[key].name))
    public = reachable(pair.old, [*exported, *code])
    for change in pair.changes(pair.old):
        declared = pair.old[change.key]
        is_internal = change.key not in public and INTERNAL.search(declared.name)
        severity: Severity = "info" if is_internal and not private else "break"
        cause = "Consumers have the old declaration compiled in, and may crash or go wrong."
        yield _finding(change, declared, severity, cause, RESTORE)
    yield from pair.doubts(exported, pair.unparsed)


def reached_changes(
    symbols: Collection[str], built: HeaderFiles, other: HeaderFiles
) -> Iterator[Finding]:
    """The changes since `built` that a consumer of these symbols can reach, as warnings."""
    pair = _compared(built, other)
    if not isinstance(pair, _Pair):
        yield from pair
        return
    through = reached(pair.before, symbols)
    for change in pair.changes(key for key in through if not pair.is_tidied(key)):
        declared, root = pair.old[change.key], pair.old[through[change.key]]
        way = "" if root is declared else f", reached through {root.name}"
        cause = f"{_subject(change, declared)}{way}: {change_text(change.before, change.after)}"
        yield _finding(change, declared, "warning", cause, REBUILD)
    homes = {each[key].where for each in (pair.old, pair.new) for key in through if key in each}
    # What a header that does not parse would have declared shows only in its words.
    used = {name for key in through for name in pair.old[key].uses}
    lacking = {*symbols, *used} - (pair.old.keys() & pair.new.keys())
    names = {_plain_name(each) for each in lacking if not each.startswith("std::")}
    homes.update(path for path in pair.unparsed if not names.isdisjoint(pair.words(path)))
    yield from pair.doubts(through, homes)


def _lost(old: HeaderFiles, new: HeaderFiles) -> Iterator[Finding]:
    """The lost exports that look private or inline, but that a header leaves to the library."""
    lost = sorted(set(old.unpromised).difference(new.exports))
    if not (lost and new.texts and old.platform in TARGETS):
        return
    try:
        bodiless = read_headers(old).bodiless
    except AbipinError as error:
        yield unknown(None, f"symbols are gone, and no header was read: {error.cause}", error.fix)
        return
    for symbol in lost:
        if symbol in bodiless or _template_of(symbol) in bodiless:
            cause = "A header declares it with no body, so consumers that use it fail to load."
            yield Finding(SYMBOL_MISSING, "break", "headers", symbol, cause=cause, fix=RESTORE)


def _template_of(symbol: str) -> str | None:
    """The qualified name of the template that a symbol is an instance of."""
    return qualified_name(symbol) if "<" in readable(symbol) else None


def _compared(old: HeaderFiles, new: HeaderFiles) -> "_Pair | list[Finding]":
    """Both releases' declarations, or else all that there is to say without them."""
    if not old.texts or differ_only_in_version(old.texts, new.texts):
        return []
    if not new.texts:
        cause = "the headers are gone, so the types were not compared"
        fix = "compare the packages that hold the headers"
        return [Finding(NOT_CHECKED, "warning", None, cause=cause, fix=fix)]
    if old.platform not in TARGETS or new.platform not in TARGETS:
        cause = f"the headers differ, and cannot be read for {new.platform}"
        return [unknown(None, cause, "compare the packages for Linux, or test the pair")]
    try:
        return _Pair(old, new)
    except AbipinError as error:
        return [unknown(None, f"the headers differ, and were not read: {error.cause}", error.fix)]


class _Pair:
    """The declarations of two releases."""

    def __init__(self, old: HeaderFiles, new: HeaderFiles) -> None:
        before, after = read_headers(old), read_headers(new)
        self._files = old, new
        self.before, self._after = before, after
        self.old: Interface = before.declared
        renamed = under_old_names(self.old, after.declared)
        self.new = with_macros_as_members(self.old, renamed, after)
        # One that has the same text and fails in both releases hides no change, nor does a new one.
        changed = {e for e in old.texts if old.texts[e].split() != new.texts.get(e, "").split()}
        changed |= old.texts.keys() & (before.errors.keys() ^ after.errors.keys())
        self.unparsed = {
            path: error
            for path, error in (before.errors | after.errors).items()
            if path in changed
            if not any(is_of_another_system(e, old.platform) for e in _NOT_FOUND.findall(error))
        }

    def changes(self, keys: Iterable[str]) -> Iterator[Change]:
        """The first change of each kind in each declaration. The others mostly follow from it."""
        counted = (key for key in keys if self.old[key] != self.new.get(key) and self._counts(key))
        first: dict[tuple[str, str], Change] = {}
        for change in changes(self.old, self.new, counted):
            # What the front end recovers from an error is a guess.
            if self.unparsed.keys().isdisjoint(e[change.key].where for e in (self.old, self.new)):
                first.setdefault((change.key, change.rule), change)
        return (self._shown(each) for each in first.values())

    def is_tidied(self, key: str) -> bool:
        """Whether code has changed so that the old code still suits the new library."""
        if not (key in self.before.origins and key in self._after.origins and key in self.new):
            return False
        if self.old[key].kind == "constant":
            by_name = only_gains_new_flags(key, self.old, self.new)
            return by_name or only_gains_new_bits(key, self.before, self._after)
        before, after = self._computations
        return self.old[key] != self.new[key] and before.of(key) == after.of(key)

    @cached_property
    def _computations(self) -> list[Computations]:
        return list(map(Computations, self._files, (self.before, self._after)))

    def _counts(self, key: str) -> bool:
        """Whether a declaration that differs may matter. Code may come to the same value."""
        if key not in self.before.origins:
            return not numbers_the_release(self.old[key], self.new.get(key))
        before, after = self._values(key)
        is_same = bool(before and before == after) or self._only_calls_another(key)
        return not (is_same or describes_the_release(self.old[key], self.old))

    def _only_calls_another(self, key: str) -> bool:
        """Whether code differs just in which of the library's functions it calls.

        Some libraries version their symbols so. An old consumer goes on calling the old one.
        """
        if key not in self._after.origins:
            return False
        shapes = []
        for reading in (self.before, self._after):
            called = {each.rpartition("::")[2] for each in reading.origins[key].calls}
            tokens = reading.declared[key].text.split()
            shapes.append(["" if each in called else each for each in tokens])
        return shapes[0] == shapes[1]

    def _values(self, key: str) -> tuple[str, str]:
        """What a constant comes to in each release, where that is known."""
        before, after = self.before.origins[key], self._after.origins.get(key)
        if after is None:  # it may have become a member of an enum
            return before.value, self.new[key].text if key in self.new else ""
        return before.value, after.value

    def _shown(self, change: Change) -> Change:
        """A change of code, by its values or else by the part in which it differs."""
        if change.key not in self.before.origins:
            return change
        texts = self._values(change.key)
        if not all(texts):
            texts = change.before, change.after
        return Change(change.key, change.rule, *_excerpts(*(text.split() for text in texts)))

    def words(self, path: str) -> set[str]:
        """The identifiers in a header, in either release."""
        return {word for e in self._files for word in re.findall(r"\w+", e.texts.get(path, ""))}

    def doubts(self, keys: Collection[str], headers: Collection[str]) -> Iterator[Finding]:
        """What could not be compared: of these declarations, and in these headers."""
        for path in sorted(self.unparsed.keys() & headers):
            cause = f"it may have changed, and does not parse: {self.unparsed[path]}"
            yield unknown(path, cause, "compare it by hand, or test the pair")
        mentioned = {name for each in self.new.values() for name in each.uses}
        gone = mentioned.intersection(keys) - self.new.keys()
        if hidden := sorted(key for key in gone if "<" not in key):  # a template speaks for those
            cause = f"the layout of {some_of(hidden)} is no longer shown, and may have changed"
            yield unknown(self.old[hidden[0]].where, cause, "test the pair")


def _subject(change: Change, declared: Declared) -> str:
    """What has changed. The rule's name would mislead where that is only code."""
    if change.key.startswith("{"):
        return f"other code in the body of the inline function {declared.name}"
    name = declared.name.replace("(unnamed) with", f"the unnamed {declared.kind} of")
    return f"{change.rule} in {name}"


def _excerpts(before: list[str], after: list[str]) -> Iterator[str]:
    """Both sides' tokens around the first that differs, spaced much as source is."""
    differing = (place for place, (a, b) in enumerate(zip(before, after, strict=False)) if a != b)
    first = next(differing, min(len(before), len(after)))
    start, end = max(0, first - _EXCERPT), first + _EXCERPT
    for tokens in (before, after):
        text = " ".join(["..."] * (start > 0) + tokens[start:end] + ["..."] * (len(tokens) > end))
        text = _NO_SPACE.sub("", _SPLIT_OPERATOR.sub(lambda found: found[0].replace(" ", ""), text))
        yield re.sub(r"\$(?=\d)", "arg", text)


def _plain_name(key: str) -> str:
    return re.split(r"[(<\[]", readable(key))[0].rpartition("::")[2]


def _finding(
    change: Change, declared: Declared, severity: Severity, cause: str, fix: str
) -> Finding:
    header = declared.where.rpartition("include/")[2]
    return Finding(
        change.rule, severity, header, declared.name, change.before, change.after, cause, fix
    )
