"""Finding the consumer and provider pairs in an installed environment that do not fit."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import msgspec
from packaging.utils import canonicalize_name

from abipin.compat.needs import NOT_DECODED, ReadJob, read_modules
from abipin.compat.pair import Consumer, Fit, claim, judge, may_use
from abipin.compat.snapshots import take_snapshot
from abipin.compat.workers import start_workers
from abipin.config.model import Project, Provider
from abipin.contracts.base import Inspection
from abipin.contracts.needs import Need, Needs, Unread, is_under, merge
from abipin.contracts.snapshot import Snapshot
from abipin.doctor.environment import InstalledEnvironment, InstalledPackage
from abipin.errors import AbipinError, NotFoundError
from abipin.findings import exit_code_of
from abipin.progress import Progress, silent

IMPORT_TIMEOUT = 120


@dataclass(frozen=True)
class Pair:
    """An installed consumer with one of its providers."""

    package: InstalledPackage
    provider: InstalledPackage | None  # None where nothing installed has what it needs
    consumer: Consumer
    taken: Needs
    fit: Fit


@dataclass(frozen=True)
class Diagnosis:
    pairs: tuple[Pair, ...]
    skipped: tuple[InstalledPackage, ...]  # those whose machine code may not be decoded

    @property
    def exit_code(self) -> int:
        return exit_code_of(pair.fit.verdict for pair in self.pairs)


def diagnose(
    project: Project,
    environment: InstalledEnvironment,
    names: Sequence[str] = (),
    progress: Progress = silent,
) -> Diagnosis:
    """Judge the pairs whose consumer matches `names`, or all. Only providers are imported."""
    named = _matching(environment, names)
    compiled = [each for each in named if each.extension_modules]
    chosen = [each for each in compiled if project.may_decode(each.name)]
    if names and compiled and not chosen:
        raise AbipinError(f"{compiled[0].name}: {NOT_DECODED}", "name one of its consumers")
    with start_workers(progress) as workers:
        read = read_modules([job for each in chosen for job in _jobs(each)], workers)
    consumers = {
        each: _consumer(each, map(read.__getitem__, _jobs(each)), environment) for each in chosen
    }
    progress("Importing their providers", stage=True)
    pairs = list(_Examination(environment).pairs(consumers))
    if names and not pairs:  # it may be a provider, so its consumers are meant
        whole = diagnose(project, environment, (), progress)
        pairs = [pair for pair in whole.pairs if pair.provider in named]
    return Diagnosis(tuple(pairs), tuple(each for each in compiled if each not in chosen))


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


def _jobs(package: InstalledPackage) -> list[ReadJob]:
    return [
        ReadJob(str(package.site / path), module)
        for module, path in package.extension_modules.items()
        if "tests" not in module.split(".")
    ]


def _consumer(
    package: InstalledPackage, parts: Iterable[Needs], environment: InstalledEnvironment
) -> Consumer:
    needs = merge(parts, package.modules)
    foreign = (need for need in needs.needs if not is_under(need.module, sys.stdlib_module_names))
    needs = msgspec.structs.replace(needs, needs=tuple(foreign), requires=package.requires)
    required = tuple(each.name for each in package.requirements(environment.python))
    return Consumer(package.name, package.platform, environment.python, False, needs, required)


class _Examination:
    """Finds the provider of each need, imports the providers, and has the pairs judged."""

    def __init__(self, environment: InstalledEnvironment) -> None:
        self._environment = environment
        self._installed = {canonicalize_name(each.name) for each in environment.packages}
        # Stands for whatever has a module that no installer recorded, as in an editable install.
        self._nobody = InstalledPackage("its", "provider", environment.prefix, ())

    def pairs(self, consumers: dict[InstalledPackage, Consumer]) -> Iterator[Pair]:
        shares = {package: self._by_provider(package, each) for package, each in consumers.items()}
        wanted: dict[InstalledPackage, set[str]] = defaultdict(set)
        for by_provider in shares.values():
            for provider, needs in by_provider.items():
                wanted[provider].update(need.module for need in needs)
        snapshots = {each: self._snapshot(each, modules) for each, modules in wanted.items()}
        for package, consumer in consumers.items():
            unread = consumer.needs.unread
            for provider, needs in sorted(shares[package].items(), key=lambda each: each[0].name):
                own = self._may_use(consumer.needs.unread, [provider])
                unread = tuple(each for each in unread if each not in own)
                taken = msgspec.structs.replace(consumer.needs, needs=tuple(needs), unread=own)
                fit = judge(consumer, taken, provider.name, provider.version, snapshots[provider])
                # A module that takes from something absent and not required is an optional feature.
                if provider is not self._nobody:
                    yield Pair(package, provider, consumer, taken, fit)
                elif consumer.others_than(self._installed) or fit.verdict != "fails":
                    yield Pair(package, None, consumer, taken, fit)
            others = [each for each in self._environment.packages if each is not package]
            if unread := self._may_use(unread, others):
                taken, nobody = Needs(unread=unread), self._nobody
                fit = judge(consumer, taken, nobody.name, nobody.version, self._snapshot(nobody))
                yield Pair(package, None, consumer, taken, fit)

    def _may_use(
        self, unread: Iterable[Unread], providers: Sequence[InstalledPackage]
    ) -> tuple[Unread, ...]:
        """Those of the unread modules that may need something of a compiled one of `providers`."""
        compiled = [each for each in providers if each.extension_modules]
        return tuple(u for u in unread if any(may_use(u, self._outlines[p]) for p in compiled))

    def _by_provider(
        self, package: InstalledPackage, consumer: Consumer
    ) -> dict[InstalledPackage, list[Need]]:
        """The needs by the package with the best claim: of equals, a compiled and required one."""
        others = [each for each in self._environment.packages if each is not package]
        owners: dict[tuple[str, str], InstalledPackage] = {}
        by_provider = defaultdict(list)
        for need in consumer.needs.needs:
            if (need.contract, need.module) not in owners:
                claims = {
                    each: claim(need, self._outlines[each], consumer.others_than([each.name]))
                    for each in others
                }
                owners[need.contract, need.module] = max(
                    (each for each in others if claims[each]),
                    key=lambda p: (
                        claims[p],
                        bool(p.extension_modules),
                        p.name in consumer.requirements,
                    ),
                    default=self._nobody,
                )
            by_provider[owners[need.contract, need.module]].append(need)
        required = consumer.others_than([])
        for each in (each for each in others if canonicalize_name(each.name) in required):
            if self._may_use(consumer.needs.unread, [each]):
                by_provider.setdefault(each, [])
        return by_provider

    @cached_property
    def _outlines(self) -> dict[InstalledPackage, Snapshot]:
        return {each: self._snapshot(each) for each in self._environment.packages}

    def _snapshot(self, package: InstalledPackage, wanted: Collection[str] = ()) -> Snapshot:
        settings = Provider(package.name, ignored_modules=(), import_timeout=IMPORT_TIMEOUT)
        inspection = Inspection(
            settings, "wanted" if wanted else "names", wanted, [self._environment.as_it_is]
        )
        return take_snapshot(package, self._environment.python, inspection)
