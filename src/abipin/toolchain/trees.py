"""Source folders: which of their files count, a digest of those, and clean copies."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from abipin.errors import AbipinError
from abipin.files import sha256_of

MAX_FILES = 200_000

_NEVER_SOURCE = (".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache")
# A folder that holds one of these is an environment, a cache or a build's output.
_SIGNS_OF_OUTPUT = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt")


@dataclass(frozen=True)
class Tree:
    root: Path
    files: tuple[Path, ...]  # relative
    digest: str

    @classmethod
    def of_folder(cls, root: Path, leave_out: Collection[str | Path] = ()) -> "Tree":
        """The source files of a folder, with a digest of their contents."""
        root = root.resolve()
        files, digest = [], hashlib.sha256()
        for path in _walk(root, {(root / each).resolve() for each in leave_out}):
            files.append(path.relative_to(root))
            if len(files) > MAX_FILES:
                raise AbipinError(f"{root}: holds over {MAX_FILES:,} files", "check the path")
            content = path.readlink() if path.is_symlink() else sha256_of(path)
            digest.update(os.fsencode(f"{files[-1].as_posix()}\0{content}\0"))
        return cls(root, tuple(files), digest.hexdigest())

    def copy_to(self, folder: Path) -> Path:
        """A copy that can be written to, even where the original cannot."""
        folder.mkdir(parents=True, exist_ok=True)
        for file in self.files:
            target = folder / file
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.root / file, target, follow_symlinks=False)
            if not target.is_symlink():
                target.chmod(target.stat().st_mode | 0o200)
        return folder

    def copy_repositories_to(self, folder: Path) -> None:
        """Give a copy each .git that it does not have yet."""
        for place in {parent for file in self.files for parent in file.parents}:
            repository, target = self.root / place / ".git", folder / place / ".git"
            if target.exists():
                continue
            if repository.is_dir():
                shutil.copytree(
                    repository, target, symlinks=True, ignore=shutil.ignore_patterns("*.ipc")
                )
            elif repository.is_file():  # of a submodule or a worktree
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(repository, target)


def _walk(folder: Path, leave_out: Collection[Path]) -> Iterator[Path]:
    if folder.is_dir():
        for path in sorted(folder.iterdir()):
            if path in leave_out or path.name in _NEVER_SOURCE:
                continue
            if path.is_symlink() or path.is_file():
                yield path
            elif path.is_dir() and not _is_output(path):
                yield from _walk(path, leave_out)


def _is_output(folder: Path) -> bool:
    # Not all of build/, which some projects keep their build scripts in.
    is_setuptools_build = folder.parent.name == "build" and (
        folder.name.startswith(("lib.", "temp.", "bdist."))
        or (folder.name == "lib" and any(folder.parent.glob("bdist.*")))
    )
    return (
        is_setuptools_build
        or folder.suffix == ".egg-info"
        or any((folder / sign).exists() for sign in _SIGNS_OF_OUTPUT)
    )
