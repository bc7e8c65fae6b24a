"""Finding the consumer and provider pairs in an installed environment that do not fit."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Literal

import msgspec
from packaging.utils import canonicalize_name

from abipin.compat.judge import Fit
from abipin.compat.needs import NOT_DECODED, ReadJob, package_needs, read_modules, uses_capsules
from abipin.config.model import Project
from abipin.contracts import capable, chosen, contract_named
from abipin.contracts.base import read_linked
from abipin.contracts.capabilities import ImportsProvider, NumbersItsAbi, ReadsBinaries
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Needs, merge
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.files import Damage, as_it_is, find_damage
from abipin.doctor.imports import import_failures, may_be_healthy, unmet_by_python
from abipin.doctor.notes import notes_on
from abipin.doctor.pairs import Examination, Pair, part_note
from abipin.errors import AbipinError, NotFoundError
from abipin.findings import UNKNOWN, Finding, exit_code_of
from abipin.packages.installed import InstalledPackage
from abipin.packages.modules import is_a_test
from abipin.progress import one_stage, progress
from abipin.workers import start_workers

# Where types are compared. A pair is suspect across a declared break, and outside its own pin.
TypeScope = Literal["everywhere", "where-suspect"]


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found in an environment."""

    environment: InstalledEnvironment  # whose packages list only the code that they still have
    as_listed: InstalledEnvironment
    damage: tuple[Damage, ...]  # what is grave of it
    pairs: tuple[Pair, ...]
    skipped: tuple[InstalledPackage, ...]  # those whose machine code may not be decoded
    notes: tuple[Finding, ...] = ()  # of pairs that fit, and of what only a part lacks
    types: TypeScope = "where-suspect"
    is_complete: bool = True  # whether every release and build record that was wanted was read
    imported: tuple[str, ...] = ()  # the top-level modules that were really imported

    @property
    def exit_code(self) -> int:
        """1 if files are damaged or a pair fails or is risky, else 2 if one is unknown, else 0."""
        return 1 if self.damage else exit_code_of(pair.fit.verdict for pair in self.pairs)


def diagnose(
    project: Project,
    as_listed: InstalledEnvironment,
    names: Sequence[str] = (),
    *,
    confirm: bool = False,
) -> Diagnosis:
    """Judge the pairs whose consumer matches `names`, or all.

    Only providers are imported, unless `confirm` has each consumer really loaded too, or only
    that can tell whether it needs one of its modules.
    """
    damage = find_damage(as_listed)
    environment = as_it_is(as_listed, damage)
    named = _matching(environment, names)
    compiled = [each for each in named if each.binary_paths]
    decodes = any(each.decodes for each in capable(ReadsBinaries, project.contracts))
    skipped = [each for each in compiled if decodes and not project.may_decode(each.name)]
    if names and compiled and compiled == skipped:
        raise AbipinError(f"{compiled[0].name}: {NOT_DECODED}", "name one of its consumers")
    needs = _read_needs([each for each in named if each not in skipped], project)
    examination = Examination(project, environment, is_strict=bool(names))
    with one_stage("Importing their providers"):
        pairs = examination.pairs(dict.fromkeys(skipped, Needs()) | needs, compares_types=confirm)
    if confirm:
        pairs = _confirmed(environment, needs, pairs)
    elif in_doubt := [pair.package for pair in pairs if _turns_on_a_late_module(pair)]:
        pairs = _confirmed(environment, {each: needs[each] for each in in_doubt}, pairs)
    suspects = set(needs) if confirm else unmet_by_python(environment, needs, project.contracts)
    suspects |= examination.partly_broken
    failures, notes = _import_failures(environment, needs, pairs, bool(names), suspects)
    pairs = [pair.with_pins_judged() for pair in (*pairs, *failures)]
    is_complete = examination.is_complete
    has_only_names = all(not e.taken.compiled.takes_any and e.fit.verdict == "ok" for e in pairs)
    if names and has_only_names:  # it may be a provider, so its consumers are meant
        whole = diagnose(project, as_listed, confirm=confirm)
        is_complete &= whole.is_complete
        pairs += [e for e in whole.pairs if e.provider in named and not _is_among(e, pairs)]
    involved = {each.name for each in (*named, *(pair.provider for pair in pairs)) if each}
    damage = [each for each in damage if each.package.name in involved]
    slight = (each.finding for each in damage if not each.is_grave)
    return Diagnosis(
        *(environment, as_listed),
        damage=tuple(each for each in damage if each.is_grave),
        pairs=tuple(pairs),
        skipped=tuple(skipped),
        notes=(*notes_on(pairs), *examination.notes, *notes, *slight),
        types="everywhere" if confirm else "where-suspect",
        is_complete=is_complete,
        imported=tuple(name for each in needs if confirm for name in each.main_modules),
    )


def _import_failures(
    environment: InstalledEnvironment,
    needs: Mapping[InstalledPackage, Needs],
    pairs: Sequence[Pair],
    is_strict: bool,
    suspects: Collection[InstalledPackage],
) -> tuple[list[Pair], list[Finding]]:
    """The faults and the notes on packages that do not import, though no pair says so."""
    failing = [pair for pair in pairs if pair.fit.verdict == "fails"]
    explained = {pair.package for pair in failing}
    errors = tuple(each.cause for pair in failing for each in pair.fit.findings if each.blocks)

    def failures(package: InstalledPackage) -> list[Finding]:
        own = import_failures(environment, package, needs[package], is_suspect=package in suspects)
        # One that only imports a failing package is mended with it.
        return [each for each in own if is_strict or not each.cause.startswith(errors)]

    jobs = {each: partial(failures, each) for each in needs if each not in explained}
    with start_workers() as workers:
        results = workers.run("Looking for packages that do not import", jobs)
    faults, notes = [], list[Finding]()
    for package, findings in results.items():
        if isinstance(findings, AbipinError):
            raise findings
        breaks = (each for each in findings if each.blocks)
        grave = [each for each in breaks if not may_be_healthy(environment, package, each, needs)]
        if grave or (findings and is_strict):
            fit = Fit.of("", "", findings)
            faults.append(Pair(package, None, Needs(), replace(fit, confirmed=fit.verdict)))
        else:
            notes += (part_note(environment, package, package.label, each) for each in findings)
    return faults, notes


def _turns_on_a_late_module(pair: Pair) -> bool:
    """Whether the only doubt is about modules that it may import only beside a newer provider."""
    if pair.fit.verdict != "unknown":
        return False
    late = {
        module
        for contract in capable(NumbersItsAbi)
        for module in contract.on_demand(pair.taken.of(contract.name))
    }
    return all(each.module in late for each in pair.fit.findings if each.rule == UNKNOWN)


def _is_among(pair: Pair, pairs: Iterable[Pair]) -> bool:
    return any((each.package, each.provider) == (pair.package, pair.provider) for each in pairs)


def _read_needs(
    packages: Sequence[InstalledPackage], project: Project
) -> dict[InstalledPackage, Needs]:
    """What each package needs of others. Its modules are read on all cores."""
    parts, jobs = {}, {}
    for each in packages:
        linked = read_linked(each)
        parts[each] = package_needs(each, linked, chosen(project.contracts))
        jobs[each] = _jobs(each, linked, project)
    with start_workers() as workers:
        read = read_modules([job for own in jobs.values() for job in own], workers)
    return {e: _on_others(e, [*map(read.__getitem__, jobs[e]), *parts[e]]) for e in packages}


def _confirmed(
    environment: InstalledEnvironment,
    needs: Mapping[InstalledPackage, Needs],
    pairs: Sequence[Pair],
) -> list[Pair]:
    from abipin.doctor.confirm import confirmed_pairs

    faulted = {pair.package for pair in pairs if pair.fit.verdict != "ok" and pair.taken.needs}
    loadable = [package for package in needs if package.binary_paths or package in faulted]
    confirmed = [pair for pair in pairs if pair.package not in loadable]
    for package in loadable:
        progress(f"Loading {package.name}", stage=True)
        own = [pair for pair in pairs if pair.package is package]
        confirmed += confirmed_pairs(environment, package, needs[package].variants, own)
    return confirmed


def _matching(environment: InstalledEnvironment, names: Sequence[str]) -> list[InstalledPackage]:
    packages = {canonicalize_name(each.name): each for each in environment.packages}
    chosen = {} if names else dict(packages)
    for name in names:
        pattern = canonicalize_name(name)
        matching = {each: packages[each] for each in packages if fnmatchcase(each, pattern)}
        if not matching:
            similar = [packages[each].name for each in packages if pattern in each]
            fix = f"did you mean {similar[0]}?" if similar else "check the name"
            raise NotFoundError(f"{environment.prefix}: has no package {name}", fix)
        chosen |= matching
    return list(chosen.values())


def _jobs(package: InstalledPackage, linked: Linked, project: Project) -> list[ReadJob]:
    """A job for each module but the tests, and for each library that may use a module's C API."""
    libraries = (
        path
        for path, each in linked.binaries.items()
        if not each.is_program and uses_capsules(each)
    )
    return [
        ReadJob(
            str(package.place_of(path)),
            linked.label(path),
            project.contracts,
            path in linked.modules,
            tuple(package.extension_modules),
        )
        for path in dict.fromkeys((*linked.modules, *libraries))
        if not is_a_test(linked.label(path))
    ]


def _on_others(package: InstalledPackage, parts: Iterable[Needs]) -> Needs:
    """The needs that are on other packages, without those of its tests."""
    needs = merge(parts, package.modules)
    foreign = (
        need
        for need in needs.needs
        if not (
            isinstance(contract_named(need.contract), ImportsProvider)
            and need.module.partition(".")[0] in sys.stdlib_module_names
        )
        and not (need.used_by and all(map(is_a_test, need.used_by)))
    )
    unread = tuple(each for each in needs.unread if not is_a_test(each.module))
    return msgspec.structs.replace(
        needs, needs=tuple(foreign), unread=unread, requires=package.requires
    )
