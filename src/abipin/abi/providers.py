"""The snapshot behind a ref: saved, cached, or taken now."""

from pathlib import Path

from abipin.abi.snapshot import SCHEMA, Snapshot, is_snapshot_file, load_snapshot
from abipin.artifacts.cache import cache_key, recall, remember
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.platforms import NOARCH, host_platform, host_python, python_fits
from abipin.artifacts.refs import Ref, Selection, parse_ref
from abipin.artifacts.releases import locate_binaries, python_offered
from abipin.config.load import provider_settings
from abipin.config.model import Provider

# Raise this when a change to the probe or the .pxd reader outdates cached snapshots.
_CAPTURE_VERSION = 2
# A failed import may be this machine's fault, and be mended.
_FAILURE_MAX_AGE = 3600.0


def snapshot_of(ref: Ref | str, selection: Selection, *, every_module: bool = False) -> Snapshot:
    ref = parse_ref(ref) if isinstance(ref, str) else ref
    if isinstance(ref, Path) and is_snapshot_file(ref):
        return load_snapshot(ref)
    file = locate_binaries(ref, selection)
    return snapshot_of_file(
        file, selection.python, channels=selection.channels, every_module=every_module
    )


def snapshot_pair(old: Ref, new: Ref, selection: Selection) -> tuple[Snapshot, Snapshot]:
    """Two snapshots to compare: of one platform and, where both releases have it, one Python."""
    if not isinstance(new, Path):
        first = snapshot_of(old, selection)
        return first, snapshot_like(new, first, selection)
    second = snapshot_of(new, selection)
    return snapshot_like(old, second, selection), second


def snapshot_like(ref: Ref, other: Snapshot, selection: Selection) -> Snapshot:
    """For the platform and Python of `other`, unless the user chose; or the nearest Python."""
    platform = selection.platform or (None if other.platform == NOARCH else other.platform)
    like = Selection(other.python, platform, selection.channels)
    python = selection.python or python_offered(ref, like)
    return snapshot_of(ref, Selection(python, platform, selection.channels))


def snapshot_of_file(
    file: ListedFile,
    python: str | None = None,
    *,
    provider: Provider | None = None,
    channels: tuple[str, ...] = (),
    every_module: bool = False,
    also: tuple[str, ...] = (),
) -> Snapshot:
    """A cached snapshot needs no download.

    `every_module` imports the public Python modules too, and `also` the ones that it names.
    """
    provider = provider or provider_settings(file.name)
    python = _python_for(file, python)
    settings = (provider.import_requirements, provider.ignored_modules, provider.import_timeout)
    identity = (SCHEMA, _CAPTURE_VERSION, file.sha256 or file.fetch().sha256, python, settings)
    keys = {
        every: cache_key(*identity, host_platform(), every, *also) for every in (True, every_module)
    }
    for key in keys.values():
        known = recall("snapshots", key, Snapshot)
        if known and known.failures:
            known = recall("snapshots", key, Snapshot, _FAILURE_MAX_AGE)
        if known:
            return known
    from abipin.abi.take import take_snapshot

    taken = take_snapshot(file, python, provider, channels or provider.channels, every_module, also)
    return remember("snapshots", keys[every_module], taken)


def _python_for(file: ListedFile, wanted: str | None) -> str:
    for python in (wanted, host_python()):
        if python and python_fits(python, file.python, file.or_later):
            return python
    return file.python or host_python()
