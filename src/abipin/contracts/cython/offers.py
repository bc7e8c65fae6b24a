"""What a provider offers to Cython: by import, by its .pxd files, and by its plain strings."""

import re
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from abipin.binary.image import library_names
from abipin.config.model import Provider
from abipin.contracts.base import Inspection
from abipin.contracts.cython.capture import Importer
from abipin.contracts.cython.clauses import default_clause
from abipin.contracts.cython.header_texts import shipped_headers
from abipin.contracts.cython.model import NOT_IMPORTED, Module, Modules
from abipin.contracts.cython.sources import read_pxds
from abipin.contracts.needs import is_under
from abipin.errors import AbipinError, EmulatorError, NetworkError
from abipin.packages.modules import is_private
from abipin.packages.package import LocalPackage
from abipin.toolchain.runners import Runner, runner_for

T = TypeVar("T")

_LIBRARY_FILE = re.compile(r"\.(so(\.\d+)*|pyd|dll|dylib)$")


def read_offers(package: LocalPackage, inspection: Inspection) -> Modules:
    """Look at a provider as closely as `inspection` asks."""
    settings, is_whole = inspection.settings, inspection.depth in ("compiled", "all")
    pxds = read_pxds(package) if is_whole else {}
    libraries = read_library_names(package) if is_whole else {}
    modules: dict[str, Module] = {}
    if is_whole:
        modules = _import_all(package, inspection, {*pxds, *inspection.wanted})
    elif inspection.depth == "in place":
        modules = _import_wanted(package, inspection)
    elif inspection.depth == "wanted":
        modules = _import_all(package, inspection, set(inspection.wanted))
    elif inspection.depth == "declared":
        pxds = read_pxds(package, inspection.wanted)

    def unignored(by_module: dict[str, T]) -> dict[str, T]:
        return {name: each for name, each in by_module.items() if not settings.ignores(name)}

    modules = unignored(modules)
    shipped = {*package.extension_modules, *package.python_modules}
    others = tuple(sorted(shipped - modules.keys()))
    pxds = unignored(pxds)
    headers, clause = shipped_headers(package, pxds), default_clause(package, pxds)
    return Modules(modules, others, pxds, unignored(libraries), headers, clause)


def _import_all(
    package: LocalPackage, inspection: Inspection, declared: set[str]
) -> dict[str, Module]:
    alone, together = _import_plan(
        package, inspection.settings, declared, inspection.depth == "all"
    )
    if inspection.depth == "wanted":
        alone, together = ([n for n in names if n in declared] for names in (alone, together))
    if not (alone or together):
        return {}
    compiled = package.extension_modules
    cause = f"{NOT_IMPORTED}, because the file is for {package.platform}"
    try:
        runner = runner_for(package.platform)
        if runner.emulator and inspection.depth != "all":  # where each process takes seconds
            alone, together = [], [*alone, *together]
        if inspection.installers:
            return _best_capture(package, inspection, runner, alone, together)
    except EmulatorError as error:
        cause = f"{NOT_IMPORTED}, because {error}"
    return {name: Module(name in compiled, error=cause) for name in (*alone, *together)}


def _import_wanted(package: LocalPackage, inspection: Inspection) -> dict[str, Module]:
    """Those of the wanted modules that are there, whoever installed them."""
    with inspection.installers[0]() as python:
        runner, timeout = runner_for(package.platform), inspection.settings.import_timeout
        importer = Importer(runner, python, inspection.wanted, (), timeout)
        captured = importer.capture(sorted(inspection.wanted))
    pure = set(package.python_modules)
    return {
        name: replace(each, compiled=name not in pure)
        for name, each in captured.items()
        if not is_under(name, each.lacks)
    }


def _import_plan(
    package: LocalPackage, provider: Provider, declared: set[str], every_module: bool
) -> tuple[list[str], list[str]]:
    """The modules to try each as a first import, and those that may share a process."""
    compiled = list(package.extension_modules)
    # A type can be cimported from a Python module too, as numpy.dtype is.
    pure = [
        name
        for name in package.python_modules
        if name in declared
        or any(each.startswith(f"{name}.") for each in compiled)
        or (every_module and not is_private(name) and not name.endswith((".setup", ".conftest")))
    ]
    wanted = [name for name in sorted({*pure, *compiled}) if not provider.ignores(name)]
    alone = [name for name in wanted if not is_private(name) and (every_module or name in compiled)]
    return alone, [name for name in wanted if name not in alone]


def _best_capture(
    package: LocalPackage,
    inspection: Inspection,
    runner: Runner,
    alone: Sequence[str],
    together: Sequence[str],
) -> dict[str, Module]:
    """Try the ways to install until one imports cleanly; else keep the one that came closest."""
    captures, problems, timeout = [], [], inspection.settings.import_timeout
    for install in inspection.installers:
        try:
            with install() as python:
                importer = Importer(
                    runner,
                    python,
                    set(package.extension_modules),
                    set(package.python_modules),
                    timeout,
                )
                captures.append(importer.capture(together, alone))
        except NetworkError:
            if not captures:
                raise
        except AbipinError as error:
            problems.append(error)
            continue
        # Other dependencies may cure an exception, but hardly a crash or a hang.
        if not importer.raised:
            break
    if not captures:
        raise problems[-1]
    return min(captures, key=lambda modules: sum(bool(each.error) for each in modules.values()))


def read_library_names(package: LocalPackage) -> dict[str, tuple[str, ...]]:
    """By binary, the library names among its plain strings. No machine code is decoded."""
    modules = package.module_paths
    found = {}
    for path, data in package.read_files(_LIBRARY_FILE.search):
        own_name = path.rpartition("/")[2]
        names = {name for name in library_names(data) if not own_name.endswith(name)}
        found[modules.get(path, path)] = tuple(sorted(names))
    return dict(sorted(found.items()))
