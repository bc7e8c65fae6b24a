"""Finished builds, kept in the cache under a digest of all that went into them."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from abipin.cache import cache_get, cache_put, cache_root
from abipin.errors import AbipinError
from abipin.files import locked, scratch_folder, sha256_of
from abipin.packages.package import Artifact, open_artifact
from abipin.process import Command, Finished, run

BUILD_TIMEOUT = 6 * 3600


def built_once(key: str, build: Callable[[Path], list[Path]]) -> list[Artifact]:
    """The packages that `build` makes in a scratch folder, or made before from the same inputs."""
    folder = cache_root() / "builds" / key
    with locked(folder.with_suffix(".lock")):
        if not (hashes := _kept(key)):
            folder.mkdir(exist_ok=True)
            with scratch_folder(cache_root() / "scratch") as scratch:
                files = [Path(shutil.move(file, folder / file.name)) for file in build(scratch)]
            hashes = cache_put("built", key, {file.name: sha256_of(file) for file in files})
            for sha256 in hashes.values():
                cache_put("built-from", sha256, key)
        return [open_artifact(folder / name) for name in hashes]


def was_built(key: str) -> bool:
    """Whether the cache holds the packages of `key`."""
    return bool(_kept(key))


def _kept(key: str) -> dict[str, str]:
    """By name, the sha256 of each package of `key`; empty unless the cache has them all."""
    hashes, folder = cache_get("built", key, dict[str, str]) or {}, cache_root() / "builds" / key
    return hashes if all(_holds(folder / name, sha) for name, sha in hashes.items()) else {}


def has_other_inputs(sha256: str, key: str) -> bool:
    """Whether this machine built the file, and from other inputs than those of `key`."""
    return cache_get("built-from", sha256, str) not in (None, key)


def logged(command: Command, log: Path, env: Mapping[str, str], cwd: Path | None) -> Finished:
    """Run a build step, and keep all that it prints in `log`."""
    # On Windows a Python would print in the code page, and fail on any other character.
    plain = {"NO_COLOR": "1", "PYTHONIOENCODING": "utf-8"}
    return run(command, cwd=cwd, env={**env, **plain}, timeout=BUILD_TIMEOUT, log=log)


def run_logged(
    what: str, command: Command, log: Path, env: Mapping[str, str], cwd: Path | None = None
) -> None:
    """As `logged`, and raise unless the step succeeded."""
    done = logged(command, log, env, cwd)
    if not done.ok:
        raise AbipinError(
            f"{what} failed: the command {done.ending}",
            f"see its end below, and all of it in {log}",
            detail=done.log_tail(),
        )


def _holds(path: Path, sha256: str) -> bool:
    return path.is_file() and sha256_of(path) == sha256
