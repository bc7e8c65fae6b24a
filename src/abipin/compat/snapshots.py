"""The snapshot of a release: saved, cached, or taken now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.http import local_path
from abipin.artifacts.listing import ListedFile, as_listed
from abipin.artifacts.refs import Ref, Selection, parse_ref
from abipin.artifacts.releases import locate_binaries, python_offered
from abipin.cache import cache_get, cache_key, cache_put
from abipin.config.model import Provider
from abipin.contracts import CONTRACTS
from abipin.contracts.base import Inspection, Package
from abipin.contracts.snapshot import SCHEMA, Snapshot, is_snapshot_file, load_snapshot
from abipin.errors import AbipinError, EmulatorError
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


@dataclass(frozen=True)
class Candidate:
    """A release to judge consumers against, by the files that can speak for it, the best first."""

    name: str  # as the user gave it
    version: str
    files: tuple[ListedFile, ...]  # packages, or saved snapshots
    python: str | None
    settings: Provider
    channels: tuple[str, ...] = ()

    def outline(self) -> Snapshot:
        """Enough of a snapshot to tell which needs are on it. Nothing is imported."""
        for file in self.files:
            found = _snapshot(file, self.python, Inspection(self.settings, "names"), self.channels)
            if _offers_anything(found):
                return found
        raise self._empty()

    def snapshot(self, wanted: Iterable[str] = ()) -> Snapshot:
        """A snapshot that has imported those of the `wanted` modules that the release ships."""
        wanted = set(wanted)
        for file in self.files:
            if _offers_anything(found := self._snapshot_of(file, wanted)):
                return found
        raise self._empty()

    def _empty(self) -> AbipinError:
        cause = f"{self.files[0].filename} holds no modules"
        return AbipinError(cause, "name the package that has the binaries")

    def _snapshot_of(self, file: ListedFile, wanted: set[str]) -> Snapshot:
        inspection = Inspection(self.settings, "compiled")
        found = _snapshot(file, self.python, inspection, self.channels)
        if saved_path(file):
            return found
        if also := tuple(sorted(wanted.intersection(found.other_modules))):
            inspection = replace(inspection, wanted=also)
            found = _snapshot(file, self.python, inspection, self.channels)
        while more := _undeclared(found, wanted) - set(inspection.settings.import_requirements):
            requirements = (*inspection.settings.import_requirements, *sorted(more))
            settings = replace(self.settings, import_requirements=requirements)
            inspection = replace(inspection, settings=settings)
            found = _snapshot(file, self.python, inspection, self.channels)
        return found


def snapshot_of(ref: Ref | str, selection: Selection, *, every_module: bool = False) -> Snapshot:
    """The snapshot behind a ref. `every_module` imports the public Python modules too."""
    file = locate_release(parse_ref(ref) if isinstance(ref, str) else ref, selection)
    return snapshot_of_file(file, selection, every_module=every_module)


def snapshot_of_file(
    file: ListedFile, selection: Selection, *, every_module: bool = False
) -> Snapshot:
    settings = selection.project.for_provider(file.name).provider
    inspection = Inspection(settings, "all" if every_module else "compiled")
    return _snapshot(file, selection.python, inspection, selection.channels)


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


def take_snapshot(package: Package, python: str, inspection: Inspection) -> Snapshot:
    """Ask every contract what a package offers."""
    snapshot = Snapshot(package.name, package.version, python, package.platform, "", "", {})
    for contract in CONTRACTS:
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
    """Load, look up or take a snapshot. A cached one needs no download."""
    if path := saved_path(file):
        return load_snapshot(path)
    choices = (python, host_python(), file.python)
    python = next(p for p in choices if p and python_fits(p, file.python, file.or_later))
    settings = inspection.settings
    identity: tuple[object, ...] = (
        (SCHEMA, [(each.name, each.version) for each in CONTRACTS], host_platform()),
        (file.sha256 or file.fetch().sha256, python, inspection.wanted),
        (settings.import_requirements, settings.ignored_modules, settings.import_timeout),
    )
    if known := _cached(identity, inspection):
        return known
    # These are slow to import, and a cached run needs none of them.
    from abipin.toolchain.installs import installers
    from abipin.toolchain.runners import runner_for

    artifact, emulator = file.fetch(), None
    if inspection.depth != "names":
        try:
            emulator = runner_for(artifact.platform).emulator
            ways = installers([artifact], python, settings, channels, file.uploaded)
            inspection = replace(inspection, installers=ways)
        except EmulatorError as error:
            identity += (str(error),)  # so that installing the emulator takes effect at once
            if known := _cached(identity, inspection):
                return known
    taken = msgspec.structs.replace(
        take_snapshot(artifact, python, inspection),
        filename=artifact.path.name,
        sha256=artifact.sha256,
        emulator=emulator,
    )
    return cache_put("snapshots", cache_key(identity, inspection.depth), taken)


def _cached(identity: object, inspection: Inspection) -> Snapshot | None:
    for depth in ("all", "compiled") if inspection.depth == "compiled" else (inspection.depth,):
        key = cache_key(identity, depth)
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
