"""The files that speak for one release of the provider: packages, or saved snapshots."""

from dataclasses import dataclass
from pathlib import Path

from abipin.abi.fit import import_packages
from abipin.abi.providers import snapshot_of_file
from abipin.abi.snapshot import Snapshot, is_snapshot_file, load_snapshot
from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.cache import cache_key, recall, remember
from abipin.artifacts.http import local_path
from abipin.artifacts.listing import ListedFile, as_listed
from abipin.config.model import Provider
from abipin.errors import AbipinError


@dataclass(frozen=True)
class Choice:
    """The files that can speak for one release on one platform and Python, the best first."""

    files: tuple[ListedFile, ...]
    python: str | None

    def snapshot(self, provider: Provider) -> Snapshot:
        for file in self.files:
            if saved := _saved_snapshot(file):
                return saved
            taken = snapshot_of_file(file, self.python, provider=provider)
            if any(module.compiled for module in taken.modules.values()):
                return taken
        raise self._not_compiled()

    def import_packages(self) -> tuple[str, ...]:
        """The release's top-level packages, which its list of files tells without an import."""
        for file in self.files:
            if saved := _saved_snapshot(file):
                return import_packages([saved])
            key = cache_key(file.sha256 or file.fetch().sha256)
            names = recall("import-packages", key, tuple[str, ...])
            if names is None:
                names = remember("import-packages", key, _top_level_names(file.fetch()))
            if names:
                return names
        raise self._not_compiled()

    def _not_compiled(self) -> AbipinError:
        return AbipinError(f"{self.files[0].filename} holds no extension module")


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


def _saved_snapshot(file: ListedFile) -> Snapshot | None:
    path = saved_path(file)
    return load_snapshot(path) if path else None


def _top_level_names(artifact: Artifact) -> tuple[str, ...]:
    compiled = artifact.extension_modules
    modules = (*compiled, *artifact.python_modules) if compiled else ()
    return tuple(sorted({module.partition(".")[0] for module in modules}))
