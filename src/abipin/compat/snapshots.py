"""The snapshot of a release: saved, cached, or taken now."""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from abipin.cache import cache_get, cache_key, cache_put
from abipin.config.model import Provider
from abipin.contracts import capable, chosen, import_failures, not_imported, offers_in
from abipin.contracts.base import Contract, Depth, Inspection
from abipin.contracts.capabilities import DescribesSymbols, ImportsProvider, LinksLibraries
from abipin.errors import AbipinError, EmulatorError
from abipin.packages.installed import InstalledPackage
from abipin.packages.package import Artifact, LocalPackage, Package
from abipin.packages.snapshot import (
    SCHEMA,
    SavedSnapshot,
    Snapshot,
    load_snapshot,
)
from abipin.platforms import NOARCH, host_platform, host_python, python_fits
from abipin.sources.published_snapshots import published_snapshot
from abipin.sources.refs import Ref, Selection, parse_ref
from abipin.sources.releases import locate_release, python_offered
from abipin.sources.split_packages import development_packages, parts_of
from abipin.toolchain.shared_installs import keeping_installs

# A failed import may be this machine's fault, and be fixed.
_FAILURE_MAX_AGE = 3600.0
_IMPORT_TIMEOUT_IN_PLACE = 120
_PARTIAL = ("wanted", "declared")  # the depths that a whole snapshot includes


def snapshot_of(ref: Ref | str, selection: Selection, *, every_module: bool = False) -> Snapshot:
    """The snapshot behind a ref. `every_module` imports the public Python modules too."""
    file = locate_release(parse_ref(ref) if isinstance(ref, str) else ref, selection)
    return snapshot_of_file(file, selection, every_module=every_module)


def snapshot_of_file(
    file: Package, selection: Selection, *, every_module: bool = False
) -> Snapshot:
    """The whole snapshot of one file, under the contracts of the selection's project."""
    settings = selection.project.for_provider(file.name).provider
    contracts = selection.project.contracts
    depth: Depth = "all" if every_module else "compiled"
    inspection = Inspection(settings, depth if capable(ImportsProvider, contracts) else "names")
    found = inspect_file(file, inspection, selection, contracts)
    if file.kind != "conda" or isinstance(file, SavedSnapshot | InstalledPackage):
        return found
    return _with_development_package(found, file, selection)


def inspect_file(
    file: Package, inspection: Inspection, selection: Selection, contracts: Collection[str] | None
) -> Snapshot:
    """A snapshot of a saved, installed or listed release, at least as deep as `inspection` asks."""
    if isinstance(file, SavedSnapshot):
        return load_snapshot(file.path)
    if isinstance(file, InstalledPackage):
        return _located(_in_place(file, inspection, contracts), file, selection)
    found = _imported(file, selection.python, inspection, selection.channels)
    for contract in chosen(contracts):
        if contract.name not in found.offers:
            found = _with_read_offer(found, contract, file, inspection.settings, selection)
    return _located(found, file, selection)


def _located(snapshot: Snapshot, file: Package, selection: Selection) -> Snapshot:
    for contract in chosen(None):
        contract.locate(snapshot, file, selection)
    return snapshot


def _with_development_package(snapshot: Snapshot, file: Package, selection: Selection) -> Snapshot:
    """The snapshot of a library, with the types that a package of their own declares for it."""
    contracts = selection.project.contracts
    linking = offers_in(snapshot, capable(LinksLibraries, contracts))
    if all(each.is_empty(offer) for each, offer in linking):
        return snapshot
    settings = selection.project.for_provider(file.name).provider
    for contract, offer in offers_in(snapshot, capable(DescribesSymbols, contracts)):
        if contract.lacks_types(offer):
            for holder in development_packages(file, selection):
                found = inspect_file(
                    holder, Inspection(settings, "names"), selection, [contract.name]
                )
                if contract.tells_more(contract.load(found), offer):
                    offers = snapshot.offers | {contract.name: found.offers[contract.name]}
                    return _located(
                        msgspec.structs.replace(snapshot, offers=offers), file, selection
                    )
    return snapshot


def snapshot_like(ref: Ref, other: Snapshot, selection: Selection) -> Snapshot:
    """The snapshot behind a ref for the platform and Python of `other`, unless the user chose."""
    platform = selection.platform or (None if other.platform == NOARCH else other.platform)
    like = replace(selection, python=other.python, platform=platform)
    return snapshot_of(ref, replace(like, python=selection.python or python_offered(ref, like)))


def _take(
    package: LocalPackage, python: str, inspection: Inspection, contracts: Iterable[Contract[Any]]
) -> Snapshot:
    """Ask these contracts what a package offers."""
    snapshot = Snapshot(package.name, package.version, python, package.platform)
    with keeping_installs():
        for contract in contracts:
            snapshot = contract.store(snapshot, contract.offers(package, inspection))
    return snapshot


def _in_place(
    package: InstalledPackage, inspection: Inspection, contracts: Collection[str] | None
) -> Snapshot:
    """What a package offers where it is installed. The outline is read only once."""
    python = package.python or host_python()
    settings = Provider(package.name, ignored_modules=(), import_timeout=_IMPORT_TIMEOUT_IN_PLACE)
    asked = chosen(contracts)
    wanted = [each for each in asked if each.is_in_outline or len(asked) == 1]
    unread = [each for each in wanted if each.name not in package.offers]
    package.offers.update(_take(package, python, Inspection(settings, "names"), unread).offers)
    offers = dict(package.offers)
    if inspection.depth != "names":
        depth: Depth = "declared" if inspection.depth == "declared" else "in place"
        in_place = contextlib.nullcontext(package.executable)
        closer = Inspection(settings, depth, inspection.wanted, [lambda: in_place])
        offers |= _take(package, python, closer, capable(ImportsProvider, contracts)).offers
    return Snapshot(package.name, package.version, python, package.platform, offers=offers)


def _imported(
    file: Package, python: str | None, inspection: Inspection, channels: Sequence[str]
) -> Snapshot:
    """Look up or take what importing shows. A cached snapshot needs no download."""
    choices = (python, host_python(), file.python)
    python = next(p for p in choices if p and python_fits(p, file.python, file.or_later))
    settings, importing = inspection.settings, capable(ImportsProvider)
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
        from abipin.compat.installing import ways_to_install
        from abipin.toolchain.runners import runner_for

        try:
            emulator = runner_for(artifact.platform).emulator
            ways = ways_to_install(
                artifact,
                python,
                settings,
                channels,
                file.uploaded,
                on_demand=inspection.depth == "wanted",
            )
            inspection = replace(inspection, installers=ways)
        except EmulatorError as error:
            identity += (str(error),)  # so that installing the emulator takes effect at once
            if known := _cached(identity, inspection):
                return known
    taken = msgspec.structs.replace(
        _take(artifact, python, inspection, importing),
        filename=artifact.path.name,
        sha256=artifact.sha256,
        emulator=emulator,
        run_exports=artifact.run_exports() if artifact.kind == "conda" else None,
    )
    return cache_put("snapshots", _keys(identity, inspection)[-1], taken)


def _with_read_offer(
    snapshot: Snapshot, contract: Contract[Any], file: Package, settings: Provider, like: Selection
) -> Snapshot:
    """The snapshot with an offer that is read off the file, and off the parts it was split into."""
    key = cache_key(contract.name, contract.version, snapshot.sha256, snapshot.platform)
    if raw := cache_get("offers", key, bytes):
        offers = snapshot.offers | {contract.name: msgspec.Raw(raw)}
        return msgspec.structs.replace(snapshot, offers=offers)
    parts: list[Artifact | AbipinError] = []

    def fetch_parts() -> list[Artifact | AbipinError]:
        parts[:] = parts_of(file, replace(like, python=snapshot.python))
        return parts

    offer = contract.offers(file.fetch(), Inspection(settings, "names", parts=fetch_parts))
    snapshot = contract.store(snapshot, offer)
    if all(isinstance(each, Artifact) for each in parts):  # or else a part was out of reach
        cache_put("offers", key, bytes(snapshot.offers[contract.name]))
    return snapshot


def _published(file: Package, python: str, inspection: Inspection) -> Snapshot | None:
    """What importing showed where the file was released, unless this machine can see more."""
    from abipin.toolchain.runners import can_run

    found = published_snapshot(file, inspection.settings)
    if found is None:
        return None
    lacks = import_failures(found) or not_imported(found).intersection(inspection.wanted)
    offered = offers_in(found, capable(ImportsProvider))
    is_outdated = any(each.is_outdated(offer) for each, offer in offered)
    importing = {each.name for each in capable(ImportsProvider)}
    is_outdated |= inspection.depth == "compiled" and not importing <= found.offers.keys()
    is_enough = found.python == python and not (lacks or is_outdated) and inspection.depth != "all"
    if not is_enough and can_run(found.platform):
        return None
    offers = {name: offer for name, offer in found.offers.items() if name in importing}
    return msgspec.structs.replace(found, offers=offers)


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
        if known and import_failures(known):
            known = cache_get("snapshots", key, Snapshot, _FAILURE_MAX_AGE)
        if known:
            return known
    return None
