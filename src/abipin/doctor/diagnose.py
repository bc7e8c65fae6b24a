"""Finding the consumer and provider pairs in an installed environment that do not fit."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, partial

import msgspec
from packaging.utils import canonicalize_name

from abipin.artifacts.modules import is_a_test
from abipin.compat.needs import NOT_DECODED, ReadJob, package_needs, read_modules, uses_capsules
from abipin.compat.pair import Consumer, Fit
from abipin.compat.workers import start_workers
from abipin.config.model import Project
from abipin.contracts import chosen, contract_named
from abipin.contracts.base import read_linked
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Needs, merge
from abipin.doctor.environment import InstalledEnvironment, InstalledPackage
from abipin.doctor.notes import notes_on
from abipin.doctor.pairs import Examination, Pair
from abipin.doctor.releases import ProviderReleases
from abipin.errors import AbipinError, NotFoundError
from abipin.findings import Finding, exit_code_of
from abipin.progress import Progress, silent
from abipin.versions import version_or_none


@dataclass(frozen=True)
class Diagnosis:
    pairs: tuple[Pair, ...]
    skipped: tuple[InstalledPackage, ...]  # those whose machine code may not be decoded
    notes: tuple[Finding, ...] = ()  # of pairs that fit, and of what only a part lacks

    @property
    def exit_code(self) -> int:
        return exit_code_of(pair.fit.verdict for pair in self.pairs)


def diagnose(
    project: Project,
    environment: InstalledEnvironment,
    names: Sequence[str] = (),
    progress: Progress = silent,
    *,
    confirm: bool = False,
) -> Diagnosis:
    """Judge the pairs whose consumer matches `names`, or all.

    Only providers are imported, unless `confirm` has each consumer really loaded too.
    """
    named, contracts = _matching(environment, names), chosen(project.contracts)
    compiled = [each for each in named if each.binary_paths]
    decodes = any(each.decodes for each in contracts)
    readable = [each for each in compiled if project.may_decode(each.name) or not decodes]
    if names and compiled and not readable:
        raise AbipinError(f"{compiled[0].name}: {NOT_DECODED}", "name one of its consumers")
    linked = {each: read_linked(each) for each in readable}
    jobs = {each: _jobs(each, linked[each], project) for each in readable}
    with start_workers(progress) as workers:
        read = read_modules([job for each in readable for job in jobs[each]], workers)
    consumers = {
        each: _consumer(
            each,
            [*map(read.__getitem__, jobs[each]), *package_needs(linked.pop(each), contracts)],
            environment,
        )
        for each in readable
    }
    progress("Importing their providers", stage=True)
    examination = Examination(environment, contracts)
    pairs = list(examination.pairs(consumers))
    if confirm:
        pairs = list(_confirmed(environment, consumers, pairs, progress))
    releases_of = cache(partial(ProviderReleases, project, environment.python))
    unseen = _without_needs(project, environment, consumers, named, pairs)
    judged = []
    for pair in (*pairs, *unseen):
        fit = pair.fit
        if pair.provider:
            reference = partial(examination.declared_types, pair.provider, pair.taken)
            fit = releases_of(pair.provider).with_declarations(pair, fit, reference)
            fit = releases_of(pair.provider).with_types(pair, fit) if confirm else fit
        if pair in pairs or fit.verdict != "ok":
            judged.append(replace(pair, fit=fit))
    pairs = judged
    if names and not pairs:  # it may be a provider, so its consumers are meant
        whole = diagnose(project, environment, (), progress, confirm=confirm)
        pairs = [pair for pair in whole.pairs if pair.provider in named]
    skipped = tuple(each for each in compiled if each not in readable)
    notes = (*notes_on(pairs, environment), *examination.notes)
    return Diagnosis(tuple(pairs), skipped, notes)


def _without_needs(
    project: Project,
    environment: InstalledEnvironment,
    consumers: dict[InstalledPackage, Consumer],
    named: Sequence[InstalledPackage],
    pairs: Sequence[Pair],
) -> Iterator[Pair]:
    """The pairs that only a declaration can fault: one package merely requires the other."""
    paired, python = {(pair.package, pair.provider) for pair in pairs}, environment.python
    for provider in environment.packages:
        own, version = project.for_provider(provider.name), version_or_none(provider.version)
        if not (own.lines and version and own.binaries_package(version) == provider.name):
            continue
        names = set(own.provider.names)
        users = [
            each
            for each in named
            if each.name not in names
            and names.intersection(map(canonicalize_name, each.required_names(python)))
        ]
        is_used = users or any(each is provider for _, each in paired)
        for user in users if is_used or provider not in named else [provider]:
            if (user, provider) not in paired:
                pure = Consumer(user.name, user.platform, python, False, Needs())
                fit = Fit(provider.name, provider.version, "ok")
                yield Pair(user, provider, consumers.get(user, pure), Needs(), fit)


def _confirmed(
    environment: InstalledEnvironment,
    consumers: dict[InstalledPackage, Consumer],
    pairs: Sequence[Pair],
    progress: Progress,
) -> Iterator[Pair]:
    from abipin.doctor.confirm import confirmed_pairs

    for package, consumer in consumers.items():
        progress(f"Loading {package.name}", stage=True)
        own = [pair for pair in pairs if pair.package is package]
        yield from confirmed_pairs(environment, package, consumer, own)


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
        )
        for path in dict.fromkeys((*linked.modules, *libraries))
        if not is_a_test(linked.label(path))
    ]


def _consumer(
    package: InstalledPackage, parts: Iterable[Needs], environment: InstalledEnvironment
) -> Consumer:
    needs = merge(parts, package.modules)
    foreign = (
        need
        for need in needs.needs
        if not (
            contract_named(need.contract).imports
            and need.module.partition(".")[0] in sys.stdlib_module_names
        )
        and not (need.used_by and all(map(is_a_test, need.used_by)))
    )
    unread = tuple(each for each in needs.unread if not is_a_test(each.module))
    needs = msgspec.structs.replace(
        needs, needs=tuple(foreign), unread=unread, requires=package.requires
    )
    required = package.required_names(environment.python)
    return Consumer(package.name, package.platform, environment.python, False, needs, required)
