"""Taking a snapshot: install the provider in a throwaway environment, and import it there."""

import email.parser
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import datetime, timedelta
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from abipin.abi.capture import Importer
from abipin.abi.shipped import read_library_names, read_pxds
from abipin.abi.snapshot import NOT_IMPORTED, Module, Snapshot, is_private
from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.artifacts.cache import cache_root
from abipin.artifacts.listing import ListedFile
from abipin.config.model import Provider
from abipin.errors import AbipinError, NetworkError
from abipin.files import scratch_folder
from abipin.toolchain.conda import create_environment, python_in, python_specs
from abipin.toolchain.environments import throwaway_environment

Installation = Callable[[], AbstractContextManager[Path]]  # gives a Python that has the provider

# An old release is first tried with the dependencies of its day, which a numpy 2 would not be.
_SAME_ERA = timedelta(days=30)


def take_snapshot(
    file: ListedFile,
    python: str,
    provider: Provider,
    channels: Sequence[str],
    every_module: bool,
    also: Sequence[str] = (),
) -> Snapshot:
    artifact = file.fetch()
    libraries = read_library_names(artifact)
    pxds = read_pxds(artifact)
    alone, together = _import_plan(artifact, provider, {*pxds, *also}, every_module)
    if artifact.runs_here:
        ways = _installations(artifact, python, provider, channels, file.uploaded)
        modules = _best_capture(artifact, ways, provider.import_timeout, alone, together)
    else:
        cause = f"{NOT_IMPORTED}, because the file is for {artifact.platform}"
        compiled = artifact.extension_modules
        modules = {name: Module(name in compiled, error=cause) for name in (*alone, *together)}
    shipped = {*artifact.extension_modules, *artifact.python_modules}
    return Snapshot(
        name=artifact.name,
        version=artifact.version,
        python=python,
        platform=artifact.platform,
        filename=artifact.path.name,
        sha256=artifact.sha256,
        modules={name: module for name, module in modules.items() if not _ignored(name, provider)},
        other_modules=tuple(
            sorted(name for name in shipped if name not in modules or _ignored(name, provider))
        ),
        pxds={name: pxd for name, pxd in pxds.items() if not _ignored(name, provider)},
        libraries={
            name: found for name, found in libraries.items() if not _ignored(name, provider)
        },
    )


def era_of(uploaded: str | None) -> list[str]:
    """The date by which a release's own dependencies had appeared, if that is known."""
    return [(datetime.fromisoformat(uploaded) + _SAME_ERA).isoformat()] if uploaded else []


def _ignored(module: str, provider: Provider) -> bool:
    """`*.tests.*` takes in the package `tests` itself."""
    return any(
        fnmatchcase(module, pattern) or fnmatchcase(f"{module}.", pattern)
        for pattern in provider.ignored_modules
    )


def _import_plan(
    artifact: Artifact, provider: Provider, declared: set[str], every_module: bool
) -> tuple[list[str], list[str]]:
    """The modules to import each in a fresh process, and those that may share one."""
    compiled = list(artifact.extension_modules)
    # A type can be cimported from a Python module too, as numpy.dtype is.
    pure = [
        name
        for name in artifact.python_modules
        if name in declared
        or any(each.startswith(f"{name}.") for each in compiled)
        or (every_module and not is_private(name) and not name.endswith((".setup", ".conftest")))
    ]
    wanted = [name for name in sorted({*pure, *compiled}) if not _ignored(name, provider)]
    alone = [name for name in wanted if not is_private(name) and (every_module or name in compiled)]
    return alone, [name for name in wanted if name not in alone]


def _best_capture(
    artifact: Artifact,
    ways: Sequence[Installation],
    timeout: int,
    alone: Sequence[str],
    together: Sequence[str],
) -> dict[str, Module]:
    """Try the ways to install until one imports cleanly; else keep the one that came closest."""
    captures, problems = [], []
    for install in ways:
        try:
            with install() as python:
                importer = Importer(
                    python, set(artifact.extension_modules), set(artifact.python_modules), timeout
                )
                captures.append(importer.capture(together, alone))
        except NetworkError:
            if not captures:
                raise
        except AbipinError as error:
            problems.append(error)
            continue
        if not any("Error" in (module.error or "") for module in captures[-1].values()):
            break
    if not captures:
        raise problems[-1]
    return min(captures, key=lambda modules: sum(bool(each.error) for each in modules.values()))


def _installations(
    artifact: Artifact,
    python: str,
    provider: Provider,
    channels: Sequence[str],
    uploaded: str | None,
) -> list[Installation]:
    with_pip = partial(_in_virtual_environment, artifact, python, provider)
    ways: list[Installation] = [partial(with_pip, date) for date in (*era_of(uploaded), None)]
    if artifact.kind == "conda":  # last, because its native dependencies can be gigabytes
        ways.append(partial(_in_conda_environment, artifact, python, provider, channels))
    return ways


@contextmanager
def _in_virtual_environment(
    artifact: Artifact, python: str, provider: Provider, published_before: str | None
) -> Iterator[Path]:
    with throwaway_environment(python) as environment:
        requirements: list[str | Path] = [*provider.import_requirements]
        if _is_installable_wheel(artifact):
            environment.install([artifact.path, *requirements], published_before=published_before)
        else:
            requirements += recorded_requirements(artifact)
            environment.install(requirements, published_before=published_before)
            archives.unpack_site(artifact.path, environment.site_packages)
        yield environment.python


@contextmanager
def _in_conda_environment(
    artifact: Artifact, python: str, provider: Provider, channels: Sequence[str]
) -> Iterator[Path]:
    extras = [Requirement(text).name for text in provider.import_requirements]
    with scratch_folder(cache_root() / "scratch") as prefix:
        create_environment(prefix, [*python_specs(python), *artifact.requires, *extras], channels)
        for member in archives.members(artifact.path):
            if not member.name.startswith("info/"):
                member.copy_to(prefix / member.name)
        yield python_in(prefix)


def _is_installable_wheel(artifact: Artifact) -> bool:
    """Installers refuse a wheel that has been renamed."""
    try:
        return parse_wheel_filename(artifact.path.name)[0] == artifact.name
    except InvalidWheelFilename:
        return False


def recorded_requirements(artifact: Artifact) -> list[str]:
    for member in archives.members(artifact.path):
        if (member.site_path or "").endswith(".dist-info/METADATA"):
            headers = email.parser.BytesHeaderParser().parsebytes(member.read())
            return [str(text) for text in headers.get_all("Requires-Dist", [])]
    return []
