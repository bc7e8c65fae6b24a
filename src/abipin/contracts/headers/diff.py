"""What changed in the headers of two releases: for every consumer, or for one."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from abipin.contracts.headers.offer import HeaderFiles
from abipin.contracts.headers.reader import read_headers
from abipin.contracts.headers.renames import under_old_names
from abipin.contracts.native.fit import SYMBOL_MISSING
from abipin.contracts.types.compare import Change, changes
from abipin.contracts.types.model import Declared, Interface, reachable
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, REBUILD, RESTORE, Finding, Severity, unknown
from abipin.text import readable, some_of
from abipin.toolchain.front_end import TARGETS

# Constants that describe the release or its build, and that every release may change.
_OF_THE_RELEASE = re.compile(
    r"VERSION|(^|_|::|#)(VER|VERNUM|MAJOR|(SUB)?MINOR|MICRO|PATCH(LEVEL)?|RELEASE|REVISION|BUILD"
    r"|DATE|YEAR|ABI|HAVE)(_|$)",
    re.I,
)
_INTERNAL = re.compile(r"\b(details?|internal|impl)::")
# The error of a header that is for another system, and so was compiled into no consumer here.
_FOR_ANOTHER_SYSTEM = re.compile(
    r"'(win(dows|base|sock2?|crypt|http)\.h|(CoreFoundation|Foundation|mach)/\S+)' file not found",
    re.I,
)
# A limit is not passed to the library. It matters only as the length of a buffer.
_LIMIT = re.compile(r"(?!.*(LEN|SIZE|NAME|PATH|BUF))(.*(MAX|MIN_|LIMIT))", re.I)
_STRUCTOR = re.compile(r"([CD])[02](?=[EIB])")


def diff(old: HeaderFiles, new: HeaderFiles, private: bool) -> Iterator[Finding]:
    """The changes for whatever was built against `old`."""
    yield from _lost(old, new)
    pair = _compared(old, new)
    if not isinstance(pair, _Pair):
        yield from pair
        return
    exported = reachable(pair.old, pair.roots(old.exports))
    for change in pair.changes(pair.old):
        declared = pair.old[change.key]
        is_internal = change.key not in exported and _INTERNAL.search(declared.name)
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
    roots = pair.roots(symbols)
    through = reachable(pair.old, roots)
    through = _untraced(pair.old, roots) | through
    for change in pair.changes(through):
        declared, root = pair.old[change.key], pair.old[through[change.key]]
        way = "" if root is declared else f", reached through {root.name}"
        what = f"{change.before} became {change.after}"
        cause = f"{change.rule} in {declared.name}{way}: {what}"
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
    name, found = readable(symbol), 0
    while (shorter := re.sub(r"<[^<>]*>", "", name)) != name:
        name, found = shorter, found + 1
    return name.partition("(")[0].rpartition(" ")[2] if found else None


def _compared(old: HeaderFiles, new: HeaderFiles) -> "_Pair | list[Finding]":
    """Both releases' declarations, or else all that there is to say without them."""
    if not old.texts or old.texts == new.texts:
        return []
    if not new.texts:
        cause = "the headers are gone, so the types were not compared"
        fix = "compare the packages that hold the headers"
        return [Finding(NOT_CHECKED, "warning", None, cause=cause, fix=fix)]
    if old.platform not in TARGETS or new.platform not in TARGETS:
        cause = f"the headers differ, and cannot be read for {new.platform}"
        fix = "compare the packages for Linux too"
        return [Finding(NOT_CHECKED, "warning", None, cause=cause, fix=fix)]
    try:
        return _Pair(old, new)
    except AbipinError as error:
        return [unknown(None, f"the headers differ, and were not read: {error.cause}", error.fix)]


class _Pair:
    """The declarations of two releases."""

    def __init__(self, old: HeaderFiles, new: HeaderFiles) -> None:
        before, after = read_headers(old), read_headers(new)
        self._files = old, new
        self.old: Interface = before.declared
        self.new: Interface = under_old_names(before.declared, after.declared)
        # One that has the same text in both releases hides no change, and nor does a new one.
        self.unparsed = {
            path: error
            for path, error in (before.errors | after.errors).items()
            if path in old.texts and old.texts[path].split() != new.texts.get(path, "").split()
            if not _FOR_ANOTHER_SYSTEM.search(error)
        }

    def roots(self, symbols: Iterable[str]) -> list[str]:
        """The declarations of symbols. A vtable or a template's instance stands for its types."""
        found = []
        for symbol in sorted(symbols):
            keys = [key for key in (symbol, _STRUCTOR.sub(r"\g<1>1", symbol)) if key in self.old]
            if not keys and symbol.startswith("_Z"):
                spelt = readable(symbol).rpartition(" for ")[2]
                names = re.findall(r"\w+(?:::\w+)*", spelt)
                owners = (each.rpartition("::")[0] for each in (spelt.partition("(")[0], *names))
                keys = [key for key in (spelt, *names, *owners) if key in self.old]
            found += keys
        return found

    def changes(self, keys: Iterable[str]) -> Iterator[Change]:
        """The first change of each kind in each declaration. The others mostly follow from it."""
        counted = (key for key in keys if not (key[0] == "#" and _OF_THE_RELEASE.search(key)))
        first: dict[tuple[str, str], Change] = {}
        for change in changes(self.old, self.new, counted):
            # What the front end recovers from an error is a guess.
            if self.unparsed.keys().isdisjoint(e[change.key].where for e in (self.old, self.new)):
                first.setdefault((change.key, change.rule), change)
        return iter(first.values())

    def words(self, path: str) -> set[str]:
        """The identifiers in a header, in either release."""
        return {word for e in self._files for word in re.findall(r"\w+", e.texts.get(path, ""))}

    def doubts(self, keys: Collection[str], headers: Collection[str]) -> Iterator[Finding]:
        """What could not be compared: of these declarations, and in these headers."""
        for path in sorted(self.unparsed.keys() & headers):
            cause = f"it has changed, and does not parse: {self.unparsed[path]}"
            yield unknown(path, cause, "compare it by hand, or test the pair")
        mentioned = {name for each in self.new.values() for name in each.uses}
        gone = mentioned.intersection(keys) - self.new.keys()
        if hidden := sorted(key for key in gone if "<" not in key):  # a template speaks for those
            cause = f"the layout of {some_of(hidden)} is no longer shown, and may have changed"
            yield unknown(self.old[hidden[0]].where, cause, "test the pair")


def _untraced(interface: Interface, roots: Iterable[str]) -> dict[str, str]:
    """The constants, and enums that no declaration names, in the headers of the roots.

    Their values travel as plain numbers, so any function of that header may be given one.
    """
    by_header = defaultdict(list)
    for root in roots:
        by_header[interface[root].where].append(root)
    mentioned = {name for each in interface.values() for name in each.uses}
    return {
        key: by_header[each.where][0]
        for key, each in interface.items()
        if each.kind in ("enum", "constant") and key not in mentioned and each.where in by_header
        if not (each.kind == "constant" and _LIMIT.match(each.name))
    }


def _plain_name(key: str) -> str:
    return re.split(r"[(<\[]", readable(key))[0].rpartition("::")[2]


def _finding(
    change: Change, declared: Declared, severity: Severity, cause: str, fix: str
) -> Finding:
    header = declared.where.rpartition("include/")[2]
    return Finding(
        change.rule, severity, header, declared.name, change.before, change.after, cause, fix
    )
