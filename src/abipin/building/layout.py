"""How the source of one version is laid out, and what its build has to be told."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.building import versioneer
from abipin.config.load import MAX_CONFIG_BYTES, read_pyproject
from abipin.config.model import Project
from abipin.config.sources import SourceSettings
from abipin.errors import AbipinError, NotFoundError
from abipin.files import read_text
from abipin.toolchain.trees import Tree
from abipin.versions import version_or_none

PROJECT_FILES = ("pyproject.toml", "setup.py")
CORES = "{cores}"


@dataclass(frozen=True)
class Layout:
    """The settings that cover one version, applied to the source at `root` if there is one."""

    project: Project
    version: Version
    root: Path | None = None
    moved: Mapping[str, str] = field(default_factory=dict)  # folders that the caller has chosen

    @functools.cached_property
    def settings(self) -> SourceSettings:
        """The line's `sources` that cover the version, merged."""
        entries = self.project.line(self.version).sources
        covering = [each for each in entries if each.covers(self.version)]
        return functools.reduce(SourceSettings.overridden_by, covering, SourceSettings())

    def folder(self, name: str) -> str:
        """Where a package is in the source. Without a source, where its tarball has it."""
        if name in self.moved:
            return self.moved[name]
        usual = self._usual_folder(name)
        places = (*self.settings.look_in.get(name, ()), usual)
        return next((place for place in places if self._holds_a_project(place)), usual)

    def has(self, name: str) -> bool:
        """Whether the source holds the project of a package."""
        return self._holds_a_project(self.folder(name))

    def path(self, name: str) -> Path:
        """The folder of a package's project. Raises if the source lacks it."""
        if self.root is None or not self.has(name):
            raise NotFoundError(f"{self.root}: has no {self.project_file(name)}", self.fix)
        return self.root / self.folder(name)

    def project_file(self, name: str) -> str:
        """The path by which a package's project is recognised, for a message."""
        return Path(self.folder(name), self.settings.project_file or PROJECT_FILES[0]).as_posix()

    @property
    def fix(self) -> str:
        """The advice for a source that lacks a package."""
        line = self.project.line_name(self.version)
        key = f"lines.{line}.sources" if self.project.lines[line].sources else "build.folders"
        return f"check that it is the source of {self.version}, and {key} in {self.project.file}"

    def build_requirements(self, name: str) -> list[str]:
        """What a package's project declares that its build needs, and what abipin.toml adds."""
        declared = read_pyproject(self.path(name))["build-system"]["requires"]
        return [*declared, *self.settings.requires.get(name, ())]

    def variables(self, **values: object) -> dict[str, str]:
        """The build's variables. `values` replace the release's own, and give `cores`."""
        version = self.version
        own = {"version": version, "major": version.major, "minor": version.minor, "cores": CORES}
        return {name: text.format(**own | values) for name, text in self.settings.variables.items()}

    def environment(self) -> dict[str, str]:
        """The variables for a build on this machine. A number of jobs that the user set stays."""
        counts = [name for name, text in self.settings.variables.items() if CORES in text]
        return {
            "SETUPTOOLS_SCM_PRETEND_VERSION": str(self.version),
            **self.variables(cores=os.cpu_count() or 1),
            **{name: os.environ[name] for name in counts if name in os.environ},
        }

    def stated_versions(self, name: str) -> list[Version]:
        """The versions that a package's files are seen to state; none if a tag or code decides."""
        folder = self.path(name)
        static = version_or_none(_static_version(folder))
        return [static] if static else versioneer.stated_versions(folder)

    def require_release(self, name: str) -> None:
        """Raise if a package's folder is missing, or its files state another name or version."""
        folder = self.path(name)
        named = canonicalize_name(str(read_pyproject(folder)["project"].get("name", name)))
        if named != name:
            raise self.other_package(name, named)
        stated = self.stated_versions(name)
        if stated and self.version not in stated:
            raise AbipinError(
                f"{self.root}: builds {name} {stated[0]}, not {self.version}",
                "give that version, or change the source's",
            )

    def other_package(self, name: str, found: str) -> AbipinError:
        """The error for a package's folder that builds the package `found`."""
        cause = f"{self.path(name)}: builds {found}, not {name}"
        return AbipinError(cause, f"check provider.name, or {self.fix}")

    def needs_git(self, name: str) -> bool:
        """Whether setuptools-scm would list a package's data files from the source's .git."""
        if self.root is None or not self.has(name) or not (self.root / ".git").exists():
            return False
        required = (Requirement(text).name for text in self.build_requirements(name))
        return any(canonicalize_name(each) == "setuptools-scm" for each in required)

    def copy(self, source: Tree, folder: Path) -> Path:
        """A copy of the source that tells its version without .git, and declares all it needs."""
        source.copy_to(folder)
        for name in filter(self.has, self.project.packages(self.version)):
            package, stated = folder / self.folder(name), self.stated_versions(name)
            if not package.resolve().is_relative_to(folder.resolve()):
                raise AbipinError(f"{self.path(name)}: is a link out of the source", "copy it in")
            if not stated or self.version in stated:
                versioneer.supply_version(package, self.version)
            if self.needs_git(name):
                source.copy_repositories_to(folder)
            if self.settings.requires.get(name):
                _declare(package / "pyproject.toml", self.build_requirements(name))
        return folder

    def _usual_folder(self, name: str) -> str:
        project = self.project
        # Before a split there is one package, on top.
        is_unsplit = project.provider.binaries and not project.is_split(self.version)
        folders: Mapping[str, str] = {
            **({} if is_unsplit else project.build.folders),
            **self.settings.folders,
            **project.record(self.version).folders,
        }
        return folders.get(name, ".")

    def _holds_a_project(self, folder: str) -> bool:
        names = [self.settings.project_file] if self.settings.project_file else PROJECT_FILES
        return self.root is not None and any((self.root / folder / n).is_file() for n in names)


def _static_version(folder: Path) -> str:
    """The version in a pyproject.toml, or in the constant that it names for setuptools."""
    pyproject = read_pyproject(folder)
    match pyproject:
        case {"project": {"version": str(version)}}:
            return version
        case {"tool": {"setuptools_scm": _}}:  # which writes such a constant anew
            return ""
        case {"tool": {"setuptools": {"dynamic": {"version": {"attr": str(attribute)}}}}}:
            *module, constant = attribute.split(".")
            file = folder / f"{'/'.join(module)}.py"
            text = read_text(file, MAX_CONFIG_BYTES) if module and file.is_file() else ""
            literal = re.search(rf"""^{re.escape(constant)} = ["']([^"']+)["']\s*$""", text, re.M)
            return literal[1] if literal and text.count(constant) == 1 else ""
    return ""


def _declare(file: Path, requirements: list[str]) -> None:
    """Make these the build requirements in a pyproject.toml, where every front end looks."""
    document = tomlkit.parse(file.read_text(encoding="utf-8") if file.is_file() else "")
    document.setdefault("build-system", {})["requires"] = requirements
    file.unlink(missing_ok=True)  # it may be a link
    file.write_text(tomlkit.dumps(document), encoding="utf-8")
