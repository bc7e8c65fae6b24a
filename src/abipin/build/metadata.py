"""What a recipe has to know of a package: read from its wheel, or from what `bump` recorded."""

import email.parser
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from packaging.licenses import InvalidLicenseExpression, canonicalize_license_expression
from packaging.requirements import Requirement
from packaging.version import Version

from abipin.abi.snapshot import is_private
from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.config.load import MAX_CONFIG_BYTES
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.files import read_text

_LICENSE_FILE = re.compile(r"licenses/[\w./-]+|(LICEN[CS]E|COPYING|NOTICE)[\w.-]*", re.I)
_MAX_LICENSE_NAME = 80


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


def recorded_metadata(project: Project, version: Version, name: str) -> Metadata:
    record, recipe = project.record(version), project.line(version).recipe
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    return Metadata(
        name,
        record.requires.get(name, ()),
        record.requires_python or "",
        license=record.license,
        license_files=tuple(f"{folder}/{path}" for path in record.license_files),
        imports=recipe.imports,
        cimports=recipe.cimports,
    )


def wheel_metadata(project: Project, wheel: Artifact) -> Metadata:
    text, license_files = "", []
    for member in archives.members(wheel.path):
        if inside := re.fullmatch(r"[\w.+!-]+\.dist-info/(.+)", member.name):
            if inside[1] == "METADATA":
                text = member.read(archives.MAX_INFO_BYTES).decode("utf-8-sig", errors="replace")
            elif _LICENSE_FILE.fullmatch(inside[1]):
                license_files.append(member.name)
    headers = email.parser.HeaderParser().parsestr(text)
    imports, cimports = _modules_to_test(project, wheel)
    glibcs = re.findall(r"manylinux_(\d+)_(\d+)_", wheel.path.name)
    return Metadata(
        wheel.name,
        tuple(map(str, wheel.requirements())),
        str(headers.get("Requires-Python", "")),
        spdx(str(headers["License-Expression"] or headers["License"] or "")),
        tuple(sorted(license_files)),
        imports,
        cimports,
        min((Version(".".join(parts)) for parts in glibcs), default=None),
    )


def _modules_to_test(project: Project, wheel: Artifact) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The line's choice, as far as this version ships it; by default, each public extension."""

    recipe = project.line(Version(wheel.version)).recipe
    public = [
        module
        for module in wheel.extension_modules
        if not is_private(module)
        and not any(fnmatchcase(module, glob) for glob in project.provider.ignored_modules)
    ]
    shipped = {*wheel.extension_modules, *wheel.python_modules}
    imports = [module for module in recipe.imports if module in shipped] or public
    declared = {path.removesuffix(".pxd").replace("/", ".") for path in wheel.site_files}
    cimports = [module for module in recipe.cimports or public if module in declared]
    return tuple(imports or list(wheel.extension_modules)), tuple(cimports)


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
    file = folder / "pyproject.toml"
    if not file.is_file() and not (folder / "setup.py").is_file():
        raise AbipinError(f"the source has no {folder.name}/pyproject.toml; check build.folders")
    try:
        table = tomllib.loads(read_text(file, MAX_CONFIG_BYTES)) if file.is_file() else {}
        for text in table.get("project", {}).get("dependencies", ()):
            Requirement(text)
        return dict(table.get("project", {}))
    except (ValueError, AttributeError, TypeError) as error:
        cause = str(error).splitlines()[0]
        raise AbipinError(f"{file}: not a valid pyproject.toml ({cause}); mend it") from None
