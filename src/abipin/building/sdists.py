"""Sdists: making one from a source, and finding out whether it builds."""

import dataclasses
import shutil
from dataclasses import dataclass
from pathlib import Path

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.indexes import version_of_file
from abipin.building.origins import unpacked
from abipin.building.wheels import WheelBuild
from abipin.cache import cache_key, cache_root, cached_folder
from abipin.errors import AbipinError, NetworkError
from abipin.files import scratch_folder, sha256_of
from abipin.manifest import Check
from abipin.process import run
from abipin.text import some_of
from abipin.toolchain.trees import Tree
from abipin.versions import same_version

BUILDS = "sdist builds"

_OR_TURN_OFF = "or set build.sdist = false"
_UNPACKED = "abipin-sdist/package"  # so deep that a path out of the package leads to nothing
_DECLARATIONS = (".pxd", ".pxi", ".h", ".hpp")


@dataclass(frozen=True)
class Sdist:
    """A source distribution on disk."""

    path: Path
    sha256: str

    @classmethod
    def at(cls, path: Path) -> "Sdist":
        """The sdist in this file."""
        return cls(path, sha256_of(path))


def make_sdist(build: WheelBuild, log: Path) -> Sdist:
    """The sdist of the package that `build` builds. The same source gives the same file."""

    def fill(folder: Path) -> None:
        with scratch_folder(cache_root() / "scratch") as scratch:
            _copy_repositories(build.source, scratch / "source")
            shutil.move(build.sdist(scratch, log), folder)

    inputs = (
        build.name,
        build.version,
        build.source.digest,
        build.project.build,
        _tracked(build.source),
    )
    try:
        [path] = cached_folder("sources", cache_key("sdist", inputs), fill).iterdir()
    except NetworkError:
        raise
    except AbipinError as error:
        raise AbipinError(
            error.cause, f"{error.fix}, {_OR_TURN_OFF}", detail=error.detail
        ) from None
    if not same_version(version_of_file(path.name, build.name) or "", str(build.version)):
        raise AbipinError(
            f"{build.source.root}: makes {path.name}, and no sdist of {build.name} {build.version}",
            f"give that version, {_OR_TURN_OFF}",
        )
    return Sdist.at(path)


def check_sdist(sdist: Sdist, build: WheelBuild, wheel: Artifact, log: Path) -> Check:
    """Build the sdist as `build` built `wheel`, and compare what consumers use of the two."""
    with scratch_folder(cache_root() / "scratch") as scratch:
        # Inside the project, whose scripts cibuildwheel may be told to run.
        shutil.copytree(unpacked(sdist.path), build.source.copy_to(scratch) / _UNPACKED)
        again = dataclasses.replace(
            build, source=Tree.of_folder(scratch), folder_override=_UNPACKED
        )
        try:
            rebuilt = again.run(log)
        except NetworkError:
            raise
        except AbipinError as error:
            cause = f"{sdist.path.name} does not build, though its source does"
            fix = f"add the files that it lacks (see {log}), {_OR_TURN_OFF}"
            raise AbipinError(cause, fix, detail=error.detail or str(error)) from None
    ours, theirs = _interface(rebuilt), _interface(wheel)
    if differing := sorted(name for name in theirs if ours.get(name) != theirs[name]):
        cause = f"its wheel lacks, or has another, {some_of(differing, 2)}"
        return Check(BUILDS, "failed", f"{cause}; add that to the sdist, {_OR_TURN_OFF}")
    return Check(BUILDS, "passed", f"into the modules and declarations of {wheel.filename}")


def _interface(wheel: Artifact) -> dict[str, object]:
    """The wheel's modules, and its declarations with their lines."""
    found: dict[str, object] = dict.fromkeys((*wheel.extension_modules, *wheel.python_modules), "")
    for path, text in wheel.read_files(lambda path: path.endswith(_DECLARATIONS)):
        # A header may be generated, and then name the folder or the time of its build.
        found[path] = text.splitlines() if path.endswith(".pxd") else ""
    return found


def _tracked(source: Tree) -> str:
    """The files that git tracks, which `git add` changes though the source stays the same."""
    if not (source.root / ".git").exists():
        return ""
    return run(
        [
            "git",
            "ls-files",
        ],
        cwd=source.root,
    ).stdout


def _copy_repositories(source: Tree, copy: Path) -> None:
    """Give a copy of the source each .git, by which many a backend chooses an sdist's files."""
    for folder in {parent for file in source.files for parent in file.parents}:
        repository, target = source.root / folder / ".git", copy / folder / ".git"
        if repository.is_dir():
            shutil.copytree(repository, target, dirs_exist_ok=True)
        elif repository.is_file():  # of a submodule or a worktree
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(repository, target)
