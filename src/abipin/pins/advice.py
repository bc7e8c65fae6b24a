"""The requirement to write: a consumer's own, tightened until it admits only releases that fit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import msgspec
from packaging.requirements import Requirement
from packaging.version import Version

from abipin.compat.assessment import Assessment
from abipin.errors import AbipinError
from abipin.packages.package import Package
from abipin.packages.requirements import EntryKey, Pins
from abipin.pins.edits import Edit, edited_entries, entry_edits, in_order
from abipin.pins.ranges import range_around
from abipin.sources.catalog import Catalog
from abipin.versions import VersionRange


@dataclass(frozen=True)
class Evidence:
    """Whether one file fits each judged release of a provider that its pin admits."""

    package: Package
    python: str | None
    catalog: Catalog
    fits: Mapping[Version, bool]
    declared: tuple[Version, ...] = ()  # the declared breaks that hit it

    @classmethod
    def of(cls, found: Assessment) -> "Evidence":
        """The evidence that an assessment gives."""
        admitted = (v for v in found.fits if found.catalog.lets_in(found.pins, v))
        fits = {version: found.fits[version].verdict == "ok" for version in admitted}
        consumer = found.consumer
        return cls(consumer.package, consumer.python, found.catalog, fits, found.declared)

    def pins(self, depends: Iterable[str], constrains: Iterable[str] = ()) -> Pins:
        """Its pins on the provider, if it had these requirements."""
        changed = msgspec.structs.replace(
            self.package, requires=tuple(depends), constrains=tuple(constrains)
        )
        return changed.pins(self.python).on(*self.catalog.names)

    def entries(self) -> dict[tuple[EntryKey, str], Pins]:
        """Its requirements on the provider as they are written, each with what it pins.

        Those of extras count only where there is no other.
        """
        package, found = self.package, dict[tuple[EntryKey, str], Pins]()
        found |= {("depends", text): self.pins([text]) for text in package.requires}
        found |= {("constrains", text): self.pins([], [text]) for text in package.constrains}
        always = {entry: pins for entry, pins in found.items() if pins.entries}
        return always or {entry: pins for entry, pins in found.items() if pins.extras}

    def admitted_after(self, edits: Sequence[Edit]) -> list[Version]:
        """The judged releases that it would still admit after these edits."""
        pins = self.pins(
            edited_entries(self.package.requires, "depends", edits),
            edited_entries(self.package.constrains, "constrains", edits),
        )
        return [each for each in self.fits if self.catalog.lets_in(pins, each)]


@dataclass(frozen=True)
class Advice:
    """A requirement to write."""

    provider: str
    key: EntryKey
    old: str | None  # None for one to add
    new: str
    files: tuple[str, ...] = ()  # whom it is for, where no one requirement serves all the files


def advice_from(evidence: Iterable[Evidence]) -> list[Advice]:
    """What to write so that all the files admit only what fits. It never widens a pin."""
    groups = defaultdict(list)
    for each in evidence:
        groups[each.catalog.project.provider.name, each.package.kind].append(each)
    advice = []
    for (provider, _), cases in groups.items():
        if edits := _edits_serving(cases):
            advice += [Advice(provider, each.key, each.old, each.new) for each in edits]
            continue
        files = defaultdict(list)
        for case in cases:
            for edit in _edits_serving([case]):
                files[edit].append(case.package.filename)
        advice += [Advice(provider, e.key, e.old, e.new, tuple(files[e])) for e in files]
    return advice


def shutting_out(case: Evidence) -> list[Edit]:
    """Edits that exclude the named releases, where none fits and its pin admits others."""
    if not case.catalog.is_named or any(case.fits.values()):
        return []
    try:
        unjudged = set(case.catalog.all_versions(case.package)).difference(case.fits)
    except AbipinError:
        return []
    holes, edits = VersionRange(holes=tuple(sorted(case.fits))), list[Edit]()
    for (key, text), pins in case.entries().items():
        if any(case.catalog.lets_in(pins, each) for each in unjudged):
            edits += _edits_within(key, text, pins, holes, holes.holes)
    return [] if case.admitted_after(edits) else edits


def _edits_serving(cases: Sequence[Evidence]) -> list[Edit]:
    """Edits that leave each file some release, and only those that fit; none if none do."""
    edits = list(_tightened(cases))
    if _serves(edits, cases):
        return edits
    # A metapackage admits later binaries than its own, so those need a requirement of their own.
    project, is_wheel = cases[0].catalog.project, cases[0].package.kind == "wheel"
    fitting = [version for version, fits in _together(cases).items() if fits]
    if is_wheel and any(map(project.is_split, fitting)):
        # A wheel has no constraints, and a dependency rules out what came before the split.
        cases = [
            replace(case, fits={v: ok and project.is_split(v) for v, ok in case.fits.items()})
            for case in cases
        ]
    edits = list(dict.fromkeys([*_tightened(cases), *_added(cases)]))
    return edits if _serves(edits, cases) else []


def _serves(edits: Sequence[Edit], cases: Sequence[Evidence]) -> bool:
    return all({case.fits[v] for v in case.admitted_after(edits)} == {True} for case in cases)


def _together(cases: Iterable[Evidence]) -> dict[Version, bool]:
    """Whether each release fits all the files that it was judged with."""
    fits: dict[Version, bool] = {}
    for case in cases:
        fits |= {version: ok and fits.get(version, True) for version, ok in case.fits.items()}
    return fits


def _limits(cases: Sequence[Evidence], pins: Pins) -> VersionRange | None:
    """The bounds that `pins` lack; None if they lack none, or admit nothing that fits."""
    fits = {v: ok for v, ok in _together(cases).items() if pins.admits(v)}
    good = {v for v, ok in fits.items() if ok and pins.some_extra_admits(v)}
    bad = {v for v, ok in fits.items() if not ok and pins.some_extra_admits(v)}
    if not (good and bad):
        return None
    around = range_around(good, bad, {each for case in cases for each in case.declared})
    floor = around.floor if min(bad) < min(good) else None
    return VersionRange(floor, around.cap if max(bad) > max(good) else None, around.holes)


def _by_entry(cases: Sequence[Evidence]) -> dict[tuple[EntryKey, str], list[Evidence]]:
    having = defaultdict(list)
    for case in cases:
        for entry in case.entries():
            having[entry].append(case)
    return having


def _tightened(cases: Sequence[Evidence]) -> Iterator[Edit]:
    for (key, text), having in _by_entry(cases).items():
        pins = having[0].entries()[key, text]
        if (limits := _limits(having, pins)) is not None:
            yield from _edits_within(key, text, pins, limits, tuple(_together(having)))


def _edits_within(
    key: EntryKey, text: str, pins: Pins, limits: VersionRange, releases: tuple[Version, ...]
) -> Sequence[Edit]:
    if pins.kind == "conda":
        return entry_edits(pins, limits, releases)
    return [Edit(key, text, _within(Requirement(text), limits))]


def _added(cases: Sequence[Evidence]) -> Iterator[Edit]:
    """A requirement on the package that holds the binaries, for files that have none."""
    project, kind = cases[0].catalog.project, cases[0].package.kind
    for (_, text), having in (_by_entry(cases) or {("depends", ""): list(cases)}).items():
        if (limits := _limits(having, Pins(kind))) is None:
            continue
        name = project.binaries_package(max(v for v, ok in _together(having).items() if ok))
        if any(pins.on(name).text for case in having for pins in case.entries().values()):
            continue
        if kind == "conda":
            versions = in_order(limits.conda.split(","))
            yield Edit("constrains" if text else "depends", None, f"{name} {versions}")
        else:
            added = Requirement(name)
            added.marker = Requirement(text).marker if text else None
            yield Edit("depends", None, _within(added, limits))


def _within(requirement: Requirement, limits: VersionRange) -> str:
    """The requirement with these bounds in place of its own, and its extras and marker."""
    superseded = ">" * bool(limits.floor) + "<" * bool(limits.cap)
    kept = sorted(str(each) for each in requirement.specifier if each.operator[0] not in superseded)
    terms = [*kept, *limits.pep440.split(",")]
    versions = ",".join(sorted(terms, key=lambda term: (term[0] == "!", term[0] == "<")))
    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    marker = f"; {requirement.marker}" if requirement.marker else ""
    # Single quotes, so that it can be pasted between the double ones of a pyproject.toml.
    return f"{requirement.name}{extras}{versions}{marker}".replace('"', "'")
