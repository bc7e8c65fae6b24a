"""The snapshot of a release: saved, cached, or taken now."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.http import local_path
from abipin.artifacts.listing import ListedFile, as_listed
from abipin.artifacts.nearby import parts_of
from abipin.artifacts.refs import Ref, Selection, parse_ref
from abipin.artifacts.releases import locate_binaries, python_offered
from abipin.cache import cache_get, cache_key, cache_put
from abipin.compat.workers import attempt
from abipin.config.model import Provider
from abipin.contracts import CONTRACTS, chosen
from abipin.contracts.base import Contract, Inspection, Package
from abipin.contracts.needs import Needs
from abipin.contracts.snapshot import SCHEMA, Snapshot, is_snapshot_file, load_snapshot
from abipin.errors import AbipinError, EmulatorError, NetworkError
from abipin.platforms import NOARCH, host_platform, host_python, python_fits

# Modules that releases import without requiring them, because nearly every environment had them.
TAKEN_FOR_GRANTED = {
    "distutils": "setuptools<81",
    "pkg_resources": "setuptools<81",
    "setuptools": "setuptools<81",
    "packaging": "packaging",
    "typing_extensions": "typing-extensions",
    "numpy": "numpy",
}
# A failed import may be this machine's fault, and be fixed.
_FAILURE_MAX_AGE = 3600.0
_PARTIAL = ("needed", "declared")  # the depths that a whole snapshot includes


@dataclass(frozen=True)
class Candidate:
    """A release to judge consumers against, by the files that can speak for it, the best first."""

    name: str  # as the user gave it
    version: str
    files: tuple[ListedFile, ...]  # packages, or saved snapshots
    python: str | None
    settings: Provider
    channels: tuple[str, ...] = ()

    def outline(self, contracts: Collection[str] | None = None) -> Snapshot:
        """A snapshot for which nothing is imported. It tells which needs are on the release."""
        return self._first(
            contracts, lambda file: self._taken(file, Inspection(self.settings, "names"))
        )

    def snapshot(
        self, wanted: Iterable[str] = (), contracts: Collection[str] | None = None
    ) -> Snapshot:
        """A snapshot that has imported those of the `wanted` modules that the release ships."""
        return self._first(contracts, partial(self._snapshot_of, wanted=set(wanted)))

    def declarations(self, modules: Iterable[str], contracts: Collection[str]) -> Snapshot:
        """A snapshot that says how the release declares the types of these modules."""
        inspection = Inspection(self.settings, "declared", tuple(sorted(modules)))
        return self._first(contracts, lambda file: self._taken(file, inspection))

    def _first(
        self, contracts: Collection[str] | None, take: Callable[[ListedFile], Snapshot]
    ) -> Snapshot:
        for file in self.files:
            selection = Selection(self.python, None, self.channels)
            found = _with_static_offers(take(file), file, self.settings, selection, contracts)
            # Having no libraries is an answer. Having no modules is a sign of the wrong package.
            if _offers_anything(found) or not any(each.imports for each in chosen(contracts)):
                return found
        raise self._empty()

    def _taken(self, file: ListedFile, inspection: Inspection) -> Snapshot:
        return _snapshot(file, self.python, inspection, self.channels)

    def _empty(self) -> AbipinError:
        cause = f"{self.files[0].filename} holds no modules"
        return AbipinError(cause, "name the package that has the binaries")

    def _snapshot_of(self, file: ListedFile, wanted: set[str]) -> Snapshot:
        needed = Inspection(self.settings, "needed", tuple(sorted(wanted)))
        found = attempt(partial(self._taken, file, needed))
        if isinstance(found, Snapshot) and (saved_path(file) or _has_imported(found, wanted)):
            return found
        if isinstance(found, NetworkError):
            raise found
        return self.whole_snapshot(file, wanted)

    def whole_snapshot(self, file: ListedFile, wanted: set[str]) -> Snapshot:
        """Install the release in each way that may help, and import all its compiled modules."""
        inspection = Inspection(self.settings, "compiled")
        found = self._taken(file, inspection)
        if also := tuple(sorted(wanted.intersection(found.other_modules))):
            inspection = replace(inspection, wanted=also)
            found = self._taken(file, inspection)
        while more := _undeclared(found, wanted) - set(inspection.settings.import_requirements):
            requirements = (*inspection.settings.import_requirements, *sorted(more))
            settings = replace(self.settings, import_requirements=requirements)
            inspection = replace(inspection, settings=settings)
            found = self._taken(file, inspection)
        return found


def _has_imported(snapshot: Snapshot, wanted: set[str]) -> bool:
    failed = (name for name, module in snapshot.modules.items() if module.error)
    return wanted.isdisjoint((*snapshot.other_modules, *failed))


def modules_to_import(taken: Needs) -> set[str]:
    """The provider's modules that have to be imported to judge these needs."""
    importing = {each.name for each in CONTRACTS if each.imports}
    return {need.module for need in taken.needs if need.contract in importing}


def snapshot_of(ref: Ref | str, selection: Selection, *, every_module: bool = False) -> Snapshot:
    """The snapshot behind a ref. `every_module` imports the public Python modules too."""
    file = locate_release(parse_ref(ref) if isinstance(ref, str) else ref, selection)
    return snapshot_of_file(file, selection, every_module=every_module)


def snapshot_of_file(
    file: ListedFile, selection: Selection, *, every_module: bool = False
) -> Snapshot:
    settings, contracts = (
        selection.project.for_provider(file.name).provider,
        selection.project.contracts,
    )
    inspection = Inspection(settings, "all" if every_module else "compiled")
    if not any(each.imports for each in chosen(contracts)):
        inspection = Inspection(settings, "names")
    found = _snapshot(file, selection.python, inspection, selection.channels)
    return _with_static_offers(found, file, settings, selection, contracts)


def snapshot_like(ref: Ref, other: Snapshot, selection: Selection) -> Snapshot:
    """The snapshot behind a ref for the platform and Python of `other`, unless the user chose."""
    platform = selection.platform or (None if other.platform == NOARCH else other.platform)
    like = replace(selection, python=other.python, platform=platform)
    return snapshot_of(ref, replace(like, python=selection.python or python_offered(ref, like)))


def locate_release(ref: Ref, selection: Selection) -> ListedFile:
    """The file that holds a ref's binaries, or the saved snapshot that it names."""
    if isinstance(ref, Path) and is_snapshot_file(ref):
        return local_release(ref)
    return locate_binaries(ref, selection)


def take_snapshot(
    package: Package, python: str, inspection: Inspection, contracts: Iterable[Contract[Any]]
) -> Snapshot:
    """Ask these contracts what a package offers."""
    snapshot = Snapshot(package.name, package.version, python, package.platform, "", "", {})
    for contract in contracts:
        snapshot = contract.store(snapshot, contract.offers(package, inspection))
    return snapshot


def local_release(path: Path) -> ListedFile:
    """A wheel, a conda package or a saved snapshot."""
    if not is_snapshot_file(path):
        return as_listed(open_artifact(path))
    saved = load_snapshot(path)
    where = (path.name, path.absolute().as_uri(), None)
    return ListedFile(
        "wheel", saved.name, saved.version, *where, (saved.platform,), saved.python, False
    )


def saved_path(file: ListedFile) -> Path | None:
    """Where the snapshot is, if `file` stands for one."""
    path = local_path(file.url)
    return path if path and is_snapshot_file(path) else None


def _snapshot(
    file: ListedFile, python: str | None, inspection: Inspection, channels: Sequence[str]
) -> Snapshot:
    """Load, look up or take what importing shows. A cached snapshot needs no download."""
    if path := saved_path(file):
        return load_snapshot(path)
    choices = (python, host_python(), file.python)
    python = next(p for p in choices if p and python_fits(p, file.python, file.or_later))
    settings, importing = inspection.settings, [each for each in CONTRACTS if each.imports]
    sha256 = file.sha256 or file.fetch().sha256
    identity: tuple[object, ...] = (
        (SCHEMA, [(each.name, each.version) for each in importing], host_platform()),
        (sha256, python, () if inspection.depth in _PARTIAL else inspection.wanted),
        (settings.import_requirements, settings.ignored_modules, settings.import_timeout),
        *settings.undeclared_by(file.version),
    )
    if known := _cached(identity, inspection):
        return known
    if inspection.depth != "names" and (published := _published(file, python, inspection)):
        return published
    artifact, emulator = file.fetch(), None
    is_imported = inspection.depth not in ("names", "declared")
    if is_imported and (artifact.module_paths or artifact.python_modules):
        # These are slow to import, and a cached run needs none of them.
        from abipin.toolchain.installs import installers
        from abipin.toolchain.runners import runner_for

        try:
            emulator = runner_for(artifact.platform).emulator
            ways = installers(
                [artifact],
                python,
                settings,
                channels,
                file.uploaded,
                on_demand=inspection.depth == "needed",
            )
            inspection = replace(inspection, installers=ways)
        except EmulatorError as error:
            identity += (str(error),)  # so that installing the emulator takes effect at once
            if known := _cached(identity, inspection):
                return known
    taken = msgspec.structs.replace(
        take_snapshot(artifact, python, inspection, importing),
        filename=artifact.path.name,
        sha256=artifact.sha256,
        emulator=emulator,
        run_exports=artifact.run_exports() if artifact.kind == "conda" else None,
    )
    return cache_put("snapshots", _keys(identity, inspection)[-1], taken)


def _with_static_offers(
    snapshot: Snapshot,
    file: ListedFile,
    settings: Provider,
    selection: Selection,
    contracts: Collection[str] | None,
) -> Snapshot:
    """Add the offers that are read off the file. A saved snapshot stays as it was saved."""
    offers = dict(snapshot.contracts)
    for contract in () if saved_path(file) else chosen(contracts):
        if contract.imports or contract.name in offers:
            continue
        key = cache_key(contract.name, contract.version, snapshot.sha256, snapshot.platform)
        known = cache_get("offers", key, list[contract.offer_type])  # type: ignore[name-defined]
        if known is None:
            parts = partial(parts_of, file, replace(selection, python=snapshot.python))
            offer = contract.offers(file.fetch(), Inspection(settings, "names", parts=parts))
            known = [offer]
            if contract.is_whole(offer):
                cache_put("offers", key, known)
        offers[contract.name] = known[0]
    return msgspec.structs.replace(snapshot, contracts=offers)


def _published(file: ListedFile, python: str, inspection: Inspection) -> Snapshot | None:
    """What importing showed where the file was released, unless this machine can see more."""
    from abipin.compat.published import published_snapshot
    from abipin.toolchain.runners import can_run

    found = published_snapshot(file, inspection.settings)
    if found is None:
        return None
    lacks = found.failures or set(inspection.wanted).intersection(found.other_modules)
    is_enough = found.python == python and not lacks and inspection.depth != "all"
    if not is_enough and can_run(found.platform):
        return None
    importing = {each.name for each in CONTRACTS if each.imports}
    offers = {name: offer for name, offer in found.contracts.items() if name in importing}
    return msgspec.structs.replace(found, contracts=offers)


def _keys(identity: object, inspection: Inspection) -> list[str]:
    """The keys of the snapshots that would serve. The last is the inspection's own."""
    depth = inspection.depth
    if depth in _PARTIAL:
        whole = [cache_key(identity, each) for each in ("all", "compiled")]
        return [*whole, cache_key(identity, depth, inspection.wanted)]
    return [cache_key(identity, each) for each in ("all",) * (depth == "compiled") + (depth,)]


def _cached(identity: object, inspection: Inspection) -> Snapshot | None:
    for key in _keys(identity, inspection):
        known = cache_get("snapshots", key, Snapshot)
        if known and known.failures:
            known = cache_get("snapshots", key, Snapshot, _FAILURE_MAX_AGE)
        if known:
            return known
    return None


def _offers_anything(snapshot: Snapshot) -> bool:
    offers = ((contract, contract.load(snapshot)) for contract in CONTRACTS)
    return any(offer is not None and not contract.is_empty(offer) for contract, offer in offers)


def _undeclared(snapshot: Snapshot, wanted: set[str]) -> set[str]:
    """The requirements for lack of which wanted modules could not be imported."""
    lacking = (
        name for each in wanted & snapshot.modules.keys() for name in snapshot.modules[each].lacks
    )
    return {TAKEN_FOR_GRANTED[name] for name in lacking if name in TAKEN_FOR_GRANTED}
