"""Finding the consumer and provider pairs in an installed environment that do not fit."""

import importlib.metadata
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import accumulate

import msgspec
from packaging.utils import canonicalize_name

from abipin.abi.capture import Importer
from abipin.abi.fit import Verdict, fit
from abipin.abi.needs import Need, Needs, is_under, merge
from abipin.abi.snapshot import Snapshot
from abipin.artifacts.platforms import host_platform
from abipin.audit.installed import Installation, Package
from abipin.audit.isolated import Binary, read_modules
from abipin.audit.values import Progress
from abipin.audit.workers import start_workers
from abipin.config.load import project_of
from abipin.errors import NotFoundError
from abipin.findings import Finding, unknown

IMPORT_TIMEOUT = 120


@dataclass(frozen=True)
class Pair:
    consumer: Package
    provider: Package | None  # None where nothing installed has the module, or it is not known
    needs: Needs
    verdict: Verdict
    findings: tuple[Finding, ...]

    @property
    def breaks(self) -> bool:
        return self.verdict in ("fails", "risky")


def examine(
    installation: Installation, names: Sequence[str] = (), progress: Progress = lambda text: None
) -> list[Pair]:
    """Every pair whose consumer matches one of `names`, or all. Only providers are imported."""
    consumers = _consumers(installation, names)
    with start_workers(progress) as workers:
        read = read_modules([binary for each in consumers for binary in _binaries(each)], workers)
    needs = {
        each.name: _on_others(each, map(read.__getitem__, _binaries(each))) for each in consumers
    }
    progress("importing what they cimport")
    snapshot = _snapshot(
        installation, {need.module for each in needs.values() for need in each.needs}
    )
    return [
        pair
        for each in consumers
        for pair in _pairs(each, needs[each.name], snapshot, installation)
    ]


def _consumers(installation: Installation, names: Sequence[str]) -> list[Package]:
    chosen = {} if names else {each.name: each for each in installation.packages}
    for name in names:
        pattern = canonicalize_name(name)
        matching = [
            each
            for each in installation.packages
            if fnmatchcase(canonicalize_name(each.name), pattern)
        ]
        if not matching:
            similar = [each.name for each in installation.packages if pattern in each.name.lower()]
            fix = f"did you mean {similar[0]}?" if similar else "check the name"
            raise NotFoundError(f"{installation.prefix}: has no package {name}; {fix}")
        chosen |= {each.name: each for each in matching}
    # A configured provider's machine code is never decoded.
    return [each for each in chosen.values() if each.extensions and project_of(each.name) is None]


def _binaries(package: Package) -> list[Binary]:
    return [
        Binary(str(path), module, package.name)
        for module, path in package.extensions.items()
        if "tests" not in module.split(".")
    ]


def _on_others(package: Package, parts: Iterable[Needs]) -> Needs:
    needs = merge(parts, package.modules)
    foreign = (need for need in needs.needs if not is_under(need.module, sys.stdlib_module_names))
    requires = _all_requirements(package) if needs.variants else ()
    return msgspec.structs.replace(needs, needs=tuple(foreign), requires=requires)


def _all_requirements(package: Package) -> tuple[str, ...]:
    """Those of its extras too."""
    folders = [str(folder) for folder in next(iter(package.extensions.values())).parents]
    found = next(iter(importlib.metadata.distributions(name=package.name, path=folders)), None)
    return tuple(found.requires or ()) if found else ()


def _snapshot(installation: Installation, modules: set[str]) -> Snapshot:
    """One snapshot of the whole environment, as far as it is cimported."""
    captured = Importer(installation.executable, modules, (), IMPORT_TIMEOUT).capture(
        sorted(modules)
    )
    present = {name: each for name, each in captured.items() if not _is_absent(name, each.error)}
    shipped = {module for package in installation.packages for module in package.modules}
    others = tuple(sorted(shipped - modules))
    return Snapshot("", "", installation.python, host_platform(), "", "", present, others)


def _is_absent(module: str, error: str | None) -> bool:
    kind, _, rest = (error or "").partition(": No module named '")
    return kind == "ModuleNotFoundError" and is_under(module, [rest.partition("'")[0]])


def _pairs(
    consumer: Package, needs: Needs, snapshot: Snapshot, installation: Installation
) -> Iterator[Pair]:
    others = {each.name: each for each in installation.packages if each is not consumer}
    owners = {
        name: _owner(name, consumer, others) for name in {each.module for each in needs.needs}
    }
    by_owner: dict[str, list[Need]] = defaultdict(list)
    for need in needs.needs:
        by_owner[owners[need.module]].append(need)
    chosen: set[str] = set()
    idle: set[str] = set()
    for owner, wanted in sorted(by_owner.items()):
        part = msgspec.structs.replace(needs, needs=tuple(wanted), unread=())
        provider = others.get(owner)
        name, version = (provider.name, provider.version) if provider else ("its", "provider")
        named = msgspec.structs.replace(snapshot, name=name, version=version)
        result = fit(part, named, {need.module for need in wanted})
        loaded = part.loaded_with(version).variants
        if loaded != part.variants:
            chosen.update(loaded)
            idle.update(set(part.variants).difference(loaded))
        if owner or _lacks_a_requirement(consumer, others) or result.verdict != "fails":
            yield Pair(consumer, provider, part, result.verdict, result.findings)
    tops = {name.partition(".")[0] for each in others.values() for name in each.extensions}
    if unread := needs.without(idle - chosen).taken_from(tops).unread:
        fix = "Import it to see whether it works."
        findings = (unknown(each.module, f"cannot be read: {each.reason}", fix) for each in unread)
        yield Pair(consumer, None, Needs(unread=unread), "unknown", tuple(findings))


def _owner(module: str, consumer: Package, others: dict[str, Package]) -> str:
    """The package that has the module, or else most of its path; empty if there is none."""
    paths = list(enumerate(accumulate(module.split("."), "{}.{}".format), start=1))
    required = {canonicalize_name(each.name) for each in consumer.requirements}

    def claim(package: Package) -> tuple[int, bool, bool]:
        depth = max(
            (
                depth
                for depth, path in paths
                if any(is_under(name, [path]) for name in package.modules)
            ),
            default=0,
        )
        return depth, bool(package.extensions), package.name in required

    best = max(others.values(), key=claim, default=None)
    return best.name if best and claim(best)[0] else ""


def _lacks_a_requirement(consumer: Package, others: dict[str, Package]) -> bool:
    """If not, a module that cimports from something absent is there for an optional feature."""
    installed = set(map(canonicalize_name, others))
    return any(canonicalize_name(each.name) not in installed for each in consumer.requirements)
