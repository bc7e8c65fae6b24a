"""Sdists: making one from a source, and finding out whether it builds."""

import dataclasses
import shutil
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from abipin.building.origins import unpacked
from abipin.building.wheels import WheelBuild
from abipin.cache import cache_key, cache_root, cached_folder
from abipin.errors import AbipinError, NetworkError
from abipin.files import scratch_folder, sha256_of
from abipin.manifest import Check
from abipin.packages.package import Artifact
from abipin.process import redact, run
from abipin.sources.indexes import version_of_file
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


def tried_sdist(build: WheelBuild, wheel: Artifact, log: Path) -> tuple[Sdist, Check]:
    """The package's sdist, and whether it builds into what `build` made of the source, `wheel`.

    setuptools packs no .pyx and few headers unless told. An sdist that fails gets those added.
    """
    sdist = _made_by_backend(build, log)
    log = log.with_suffix(".wheel.log")
    check = _check(sdist, build, wheel, log)
    if check.status == "failed" and (left_out := _sources_left_out(sdist, build)):
        sdist = _with_files(sdist, build.layout.path(build.name), left_out)
        note = (
            f"{sdist.path.name} did not build as the backend made it, so abipin added "
            f"{some_of([each.as_posix() for each in left_out])}. Tell the backend of them, as in "
            "MANIFEST.in."
        )
        check = replace(_check(sdist, build, wheel, log), note=note)
    return sdist, check


def _made_by_backend(build: WheelBuild, log: Path) -> Sdist:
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
        sorted(tracked_files(build.source)),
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


def _check(sdist: Sdist, build: WheelBuild, wheel: Artifact, log: Path) -> Check:
    """Build the sdist by the same route, and compare what consumers use of the two wheels."""
    fix = f"add the files that it lacks, {_OR_TURN_OFF}"
    with scratch_folder(cache_root() / "scratch") as scratch:
        # Inside the project, whose scripts cibuildwheel may be told to run.
        shutil.copytree(unpacked(sdist.path), build.source.copy_to(scratch) / _UNPACKED)
        tree = Tree.of_folder(scratch)
        try:
            rebuilt = dataclasses.replace(build, source=tree, folder_override=_UNPACKED).run(log)
        except NetworkError:
            raise
        except AbipinError as error:
            cause = f"its source builds and it does not (see {log}); {fix}"
            return Check(BUILDS, "failed", f"{cause}\n{error.detail or error}")
    ours, theirs = _interface(rebuilt), _interface(wheel)
    if differing := sorted(name for name in theirs if ours.get(name) != theirs[name]):
        cause = f"its wheel differs from {wheel.filename} in {some_of(differing, 2)}"
        return Check(BUILDS, "failed", f"{cause}; {fix}")
    return Check(BUILDS, "passed", f"into the modules and declarations of {wheel.filename}")


def _sources_left_out(sdist: Sdist, build: WheelBuild) -> list[Path]:
    """The package's Cython sources and headers that the sdist lacks; in a checkout, if tracked."""
    source, packed = build.source, unpacked(sdist.path)
    package, consumers = build.layout.path(build.name), build.project.root.resolve() / "consumers"
    tracked = tracked_files(source)
    files = [source.root / file for file in source.files if not tracked or file in tracked]
    return [
        file.relative_to(package)
        for file in files
        if file.suffix in (".pyx", *_DECLARATIONS) and not file.is_symlink()
        if file.is_relative_to(package) and not file.is_relative_to(consumers)
        if not (packed / file.relative_to(package)).exists()
    ]


def _with_files(sdist: Sdist, package: Path, files: Sequence[Path]) -> Sdist:
    def fill(folder: Path) -> None:
        with tarfile.open(sdist.path) as old, tarfile.open(folder / sdist.path.name, "w:gz") as new:
            for member in old:
                new.addfile(member, old.extractfile(member) if member.isfile() else None)
            for file in files:
                name = f"{sdist.path.name.removesuffix('.tar.gz')}/{file.as_posix()}"
                new.add(package / file, name)

    key = cache_key(sdist.sha256, [(file, sha256_of(package / file)) for file in files])
    return Sdist.at(cached_folder("sources", key, fill) / sdist.path.name)


def _interface(wheel: Artifact) -> dict[str, object]:
    """The wheel's modules, and its declarations with their lines."""
    found: dict[str, object] = dict.fromkeys((*wheel.extension_modules, *wheel.python_modules), "")
    for path, text in wheel.read_files(lambda path: path.endswith(_DECLARATIONS)):
        # A header may be generated, and then name the folder or the time of its build.
        found[path] = text.splitlines() if path.endswith(".pxd") else ""
    return found


def tracked_files(source: Tree) -> set[Path]:
    """The files that git tracks; none if the source is no checkout."""
    if not (source.root / ".git").exists():
        return set()
    listed = run(["git", "ls-files", "-z", "--recurse-submodules"], cwd=source.root)
    if not listed.ok:
        reason, _, advice = redact(listed.stderr.strip() or listed.ending).partition("\n")
        cause = f"{source.root}: git cannot list its files for the sdist ({reason})"
        raise AbipinError(cause, f"mend that, {_OR_TURN_OFF}", detail=advice)
    return {Path(name) for name in listed.stdout.split("\0") if name}


def _copy_repositories(source: Tree, copy: Path) -> None:
    """Give a copy of the source each .git, by which many a backend chooses an sdist's files."""
    for folder in {parent for file in source.files for parent in file.parents}:
        repository, target = source.root / folder / ".git", copy / folder / ".git"
        if repository.is_dir():
            shutil.copytree(repository, target, dirs_exist_ok=True)
        elif repository.is_file():  # of a submodule or a worktree
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(repository, target)
