"""What a recipe has to know of a package: read from its wheel, or from what `bump` recorded."""

import configparser
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.config.building import Building, Spec, extra_key
from abipin.config.load import read_pyproject
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.packages.modules import is_private
from abipin.packages.package import Artifact
from abipin.platforms import NOARCH, PLATFORMS, Cell, python_admitted
from abipin.versions import conda_cap

_MAX_LICENSE_NAME = 80
_EVERY_PYTHON = ("2.7", *(f"3.{minor}" for minor in range(25)))


@dataclass(frozen=True)
class Metadata:
    name: str
    requires: tuple[str, ...] = ()
    requires_python: str = ""
    license: str | None = None  # SPDX
    license_files: tuple[str, ...] = ()  # paths in the wheel
    imports: tuple[str, ...] = ()
    cimports: tuple[str, ...] = ()
    glibc: Version | None = None
    is_pure: bool = False  # whether one wheel serves every platform
    entry_points: tuple[str, ...] = ()  # of its scripts


def recorded_metadata(project: Project, version: Version, name: str) -> Metadata:
    """A package's metadata as `bump` recorded it in abipin.toml."""
    record, recipe = project.record(version), project.line(version).recipe
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    return Metadata(
        name,
        (*record.requires.get(name, ()), *_undeclared(project, name, version)),
        record.requires_python or "",
        license=record.license,
        license_files=tuple(f"{folder}/{path}" for path in record.license_files),
        imports=recipe.imports,
        cimports=recipe.cimports,
        is_pure=project.provider.pure,
    )


def wheel_metadata(project: Project, wheel: Artifact) -> Metadata:
    """A package's metadata as its wheel has it, with what abipin.toml adds."""
    imports, cimports = _modules_to_test(project, wheel)
    glibcs = re.findall(r"manylinux_(\d+)_(\d+)_", wheel.path.name)
    return Metadata(
        wheel.name,
        (
            *map(str, wheel.requirements()),
            *_undeclared(project, wheel.name, Version(wheel.version)),
        ),
        wheel.core.requires_python,
        spdx(wheel.core.license),
        tuple(wheel.license_files),
        imports,
        cimports,
        min((Version(".".join(parts)) for parts in glibcs), default=None),
        wheel.platform == NOARCH,
        _entry_points(wheel),
    )


def _entry_points(wheel: Artifact) -> tuple[str, ...]:
    groups = configparser.ConfigParser(delimiters="=", interpolation=None)
    groups.optionxform = str  # type: ignore[assignment]  # names keep their case
    for path, data in wheel.read_files(re.compile(r"[^/]+\.dist-info/entry_points\.txt").fullmatch):
        try:
            groups.read_string(data.decode(errors="replace"))
        except configparser.Error:
            raise AbipinError(f"{wheel.filename}: {path} is not valid", "build it again") from None
    return tuple(
        f"{name} = {target.partition('[')[0].strip()}"
        for group in ("console_scripts", "gui_scripts")
        if group in groups
        for name, target in groups[group].items()
    )


def _undeclared(project: Project, name: str, version: Version) -> list[str]:
    is_binaries = name == project.binaries_package(version)
    return project.provider.undeclared_by(str(version)) if is_binaries else []


def _modules_to_test(project: Project, wheel: Artifact) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The modules to import and to cimport: the line's that are shipped, or each public one."""
    recipe = project.line(Version(wheel.version)).recipe
    public = [
        module
        for module in wheel.extension_modules or _top_modules(wheel)
        if not is_private(module) and not project.provider.ignores(module)
    ]
    shipped = {*wheel.extension_modules, *wheel.python_modules}
    imports = [module for module in recipe.imports if module in shipped] or public
    declared = {path.removesuffix(".pxd").replace("/", ".") for path in wheel.site_files}
    cimports = [module for module in recipe.cimports or public if module in declared]
    return tuple(imports or list(wheel.extension_modules)), tuple(cimports)


def _top_modules(wheel: Artifact) -> list[str]:
    """The Python modules that lie in no other one of the wheel."""
    modules = wheel.python_modules
    return [each for each in modules if not any(each.startswith(f"{top}.") for top in modules)]


def spdx(text: str) -> str | None:
    """An SPDX expression as it is, and any other licence's name as a LicenseRef."""
    name = text.strip().partition("\n")[0][:_MAX_LICENSE_NAME]
    try:
        return canonicalize_license_expression(name)
    except InvalidLicenseExpression:
        words = re.findall(r"[A-Za-z0-9.]+", name)
        return "-".join(["LicenseRef", *words]) if words else None


def project_table(folder: Path) -> Mapping[str, Any]:
    """The [project] table of a source folder; empty where it has only a setup.py."""
    return dict(read_pyproject(folder)["project"])


def conda_specs(
    requirements: Iterable[str], cells: Sequence[Cell], building: Building
) -> list[Spec]:
    """What any of `cells` requires without extras, each for the platforms that require it."""
    platforms = dict.fromkeys(cell.platform for cell in cells)
    specs = []
    for requirement in map(Requirement, requirements):
        needing = dict.fromkeys(cell.platform for cell in cells if cell.requires(requirement))
        if not needing:
            continue
        if requirement.url:
            raise AbipinError(f"conda cannot require '{requirement}'", "require a version instead")
        name = canonicalize_name(requirement.name)
        text = (
            f"{building.conda_names.get(name, name)} {conda_range(requirement.specifier)}".strip()
        )
        selector = " or ".join(PLATFORMS[platform].selector for platform in needing)
        spec = Spec(text, "" if needing == platforms else selector)
        specs += [spec, *_extras(requirement, spec.selector, building)]
    return specs


def noarch_specs(
    requirements: Iterable[str], admitted: SpecifierSet, building: Building
) -> list[Spec]:
    """What any `admitted` Python requires on any platform, since one file has to serve them all.

    A spec that not all of them need has a selector, which no recipe is given.
    """
    pythons = [each for each in _EVERY_PYTHON if python_admitted(each, str(admitted))]
    cells = [
        Cell(platform, python) for platform in PLATFORMS for python in pythons or _EVERY_PYTHON
    ]
    specs: list[Spec] = []
    for requirement in map(Requirement, requirements):
        if any(cell.requires(requirement) for cell in cells):
            found = building.noarch_specs.get(canonicalize_name(requirement.name))
            if found is None:
                found = tuple(conda_specs([str(requirement)], cells, building))
            marker = "" if all(cell.requires(requirement) for cell in cells) else requirement.marker
            specs += [Spec(spec.text, spec.selector or str(marker)) for spec in found]
    return specs


def _extras(requirement: Requirement, selector: str, building: Building) -> Iterator[Spec]:
    """What stands for a requirement's extras, which a conda package does not have."""
    for extra in sorted(requirement.extras):
        key = extra_key(requirement.name, extra)
        if key not in building.conda_extras:
            raise AbipinError(
                f"conda cannot require the extra of '{requirement}'",
                f'list its conda packages in build.conda_extras, as {{ "{key}" = ["NAME"] }}',
            )
        for spec in building.conda_extras[key]:
            both = [each for each in (selector, spec.selector) if each]
            yield Spec(spec.text, f"({both[0]}) and ({both[1]})" if both[1:] else "".join(both))


def conda_range(specifiers: SpecifierSet) -> str:
    """PEP 440 specifiers as the version part of a conda spec."""
    floors_first = sorted(specifiers, key=lambda each: (each.operator[0] in "<!", str(each)))
    return ",".join(map(_conda_bound, floors_first))


def _conda_bound(specifier: Specifier) -> str:
    operator, text = specifier.operator, specifier.version
    if operator == "==" and text.endswith(".*"):
        return text
    if operator in ("==", "===", "!="):
        return f"{operator[:2]}{text}"
    version = Version(text)
    if version.is_devrelease and version.pre is None and version.post is None:
        # conda puts 1.0.dev1 after 1.0rc1, and 1.0dev1 before it, where PEP 440 has both.
        text = f"{version.base_version}dev{version.dev}"
    elif operator == "<":
        return conda_cap(version)
    if operator == "~=":
        *kept, last = version.release[:-1]
        end = Version(f"{version.epoch}!{'.'.join(map(str, (*kept, last + 1)))}")
        return f">={text},{conda_cap(end)}"
    return f"{operator}{text}"
