"""Conda recipes, for rattler-build and for conda-build.

A recipe is a plain file. What comes from abipin.toml or from the wheels stands in marked regions,
which are written anew for each version that is built; the text around them is the project's own.
"""

import functools
import itertools
import json
import re
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.building.cibuildwheel_line import line_settings
from abipin.building.layout import Layout
from abipin.building.metadata import (
    Metadata,
    conda_range,
    conda_specs,
    noarch_specs,
    recorded_metadata,
)
from abipin.config.building import Recipe, Spec
from abipin.config.load import read_pyproject
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.platforms import PLATFORMS, Cell, python_variant
from abipin.sources.release_cells import release_cells

if TYPE_CHECKING:
    import jinja2

Builder = Literal["rattler-build", "conda-build"]
Route = Literal["wheels", "source"]
ROUTES: tuple[Route, ...] = ("source", "wheels")

MAX_RECIPE_BYTES = 1 << 20
FILE_NAMES: dict[Builder, tuple[str, str]] = {
    "rattler-build": ("recipe.yaml", "variants.yaml"),
    "conda-build": ("meta.yaml", "conda_build_config.yaml"),
}
_REGION = re.compile(r"^ *# abipin: begin (?P<name>.+)\n(?s:.*?)^ *# abipin: end (?P=name)\n", re.M)
# A project's file need not have these, and then has its own text in their place.
_OPTIONAL_REGIONS = {"feedstock"}
# Host packages that run, or are imported, while a cross-build compiles.
_RUN_IN_A_BUILD = ("cython", "numpy", "pybind11")
_CONDA_FORGE_GLIBC = Version("2.17")


@dataclass(frozen=True)
class RecipeOutput:
    """One package of a recipe."""

    metadata: Metadata
    folder: str  # in the source
    host: Sequence[Spec]
    run: Sequence[Spec]
    constrains: Sequence[Spec]
    license_files: Sequence[str]
    is_noarch: bool
    is_widened: bool  # whether it requires everywhere what only some Pythons or platforms need


def recipe_folder(project: Project, line_name: str, route: Route, builder: Builder) -> Path:
    """Where a line's recipe for this route and builder is committed."""
    name = route if builder == "rattler-build" else f"{route}-{builder}"
    return project.root / "recipe" / line_name / name


@dataclass(frozen=True)
class RecipePlan:
    """All that decides the generated regions of one release's recipe."""

    layout: Layout
    packages: Sequence[Metadata]  # binaries first
    cells: Sequence[Cell]
    route: Route
    cross: str | None = None  # the wheel's platform tag, if its Python cannot run on this machine

    @property
    def project(self) -> Project:
        """The project that the recipe is of."""
        return self.layout.project

    @property
    def version(self) -> Version:
        """The release that the recipe builds."""
        return self.layout.version

    @property
    def platforms(self) -> list[str]:
        """The platforms that the recipe has to cover."""
        of_line = self.project.line(self.version).platforms
        return list(dict.fromkeys([*of_line, *(cell.platform for cell in self.cells)]))

    @property
    def pythons(self) -> list[str]:
        """The Pythons that the recipe has to cover."""
        return list(dict.fromkeys(cell.python for cell in self.cells))

    @property
    def python_min(self) -> str:
        """As on conda-forge: the oldest Python of the line that the release admits."""
        of_line = (python.removesuffix("t") for python in self.project.line(self.version).pythons)
        ranges = [_python_range(each) for each in self.packages]
        admitted = [python for python in of_line if all(python in each for each in ranges)]
        return min([*admitted, *(each.removesuffix("t") for each in self.pythons)], key=Version)

    @property
    def recipe(self) -> Recipe:
        """The line's. In a source recipe it follows `version`, which conda-forge's bot edits."""
        if self.route == "source":
            return self.project.line(self.version).recipe.filled("{{ major }}", "{{ minor }}")
        return self.project.recipe(self.version)

    @property
    def outputs(self) -> list[RecipeOutput]:
        """The recipe's packages, binaries first."""
        binaries, *others = self.packages
        return [_binaries(self, binaries), *(_metapackage(self, each) for each in others)]

    def specs(self, requirements: Sequence[str]) -> list[Spec]:
        """pip's requirements as conda's, for the recipe's Pythons on every platform."""
        cells = [Cell(platform, python) for platform in self.platforms for python in self.pythons]
        return conda_specs(requirements, cells, self.project.build)

    def folder(self, builder: Builder) -> Path:
        """The project's own folder for this recipe, which may not exist."""
        return recipe_folder(
            self.project, self.project.line_name(self.version), self.route, builder
        )

    def files(self, builder: Builder) -> dict[str, str]:
        """By name, the recipe's files: the project's with their regions renewed, or defaults."""
        values, files = _values(self), {}
        for name in FILE_NAMES[builder]:
            generated = _templates().get_template(f"{name}.jinja").render(values)
            files[name] = _refreshed(self.folder(builder) / name, generated)
        return files


def recipe_version(project: Project, line_name: str, route: Route) -> Version | None:
    """The version that a line's recipes in recipe/ build.

    A source recipe needs a tarball's hash. Until `recipe.version` has one, it builds the line's
    newest version that does.
    """
    version = project.lines[line_name].recipe.version
    if version is None or route == "wheels" or project.record(version).sha256:
        return version
    hashed = [
        each
        for each, record in project.releases.items()
        if record.sha256 and project.line_name_or_none(each) == line_name
    ]
    return max(hashed) if hashed and project.build.source_url else version


def line_recipe(
    project: Project, line_name: str, route: Route, builder: Builder
) -> dict[Path, str]:
    """The files of one folder in recipe/, with the text that they should have."""
    version = recipe_version(project, line_name, route)
    if version is None:
        return {}
    cells = project.line_name_or_none(version) == line_name and release_cells(project, version)
    if not cells:
        raise AbipinError(
            f"{project.file}: lines.{line_name} needs pythons, and a recipe.version that is in "
            "the line",
            "fix them",
        )
    packages = [recorded_metadata(project, version, name) for name in project.packages(version)]
    plan = RecipePlan(Layout(project, version), packages, cells, route)
    return {plan.folder(builder) / name: text for name, text in plan.files(builder).items()}


def stale(files: Mapping[Path, str]) -> dict[Path, str]:
    """The files that are missing or have another text."""
    return {
        file: text
        for file, text in files.items()
        if not file.is_file() or read_text(file, MAX_RECIPE_BYTES) != text
    }


def stale_recipes(project: Project) -> dict[Path, str]:
    """The files of recipe/ that are missing or out of date, with the text that they should have."""
    files: dict[Path, str] = {}
    for each in itertools.product(project.lines, ROUTES, FILE_NAMES):
        files |= line_recipe(project, *each)
    for name, line in project.lines.items():
        if line.recipe.version:
            file = project.root / "recipe" / name / "cibuildwheel" / "pyproject.toml"
            files[file] = _refreshed(file, line_settings(Layout(project, line.recipe.version)))
    return stale(files)


def source_url(project: Project, version: Version) -> str | None:
    """The address of a release's source archive, if the project has one."""
    template = project.build.source_url
    return template and template.replace("{version}", str(version))


def _values(plan: RecipePlan) -> dict[str, object]:
    project, version, platforms = plan.project, plan.version, plan.platforms
    folders, from_source = project.build.toolkit_folders, plan.route == "source"
    binaries, *metapackage = plan.outputs
    exports = [Spec(text) for text in run_exports(project, version)]
    numbers = {name: f"{{{{ {name} }}}}" for name in ("version", "major", "minor")}
    return {
        "name": project.provider.name,
        "version": version,
        "record": project.record(version),
        "from_source": from_source,
        "is_clean_copy": plan.layout.root is not None,
        "source_url": source_url(project, version),
        "building": project.build,
        "recipe": plan.recipe,
        "cross": plan.cross,
        "binaries": binaries,
        "metapackage": metapackage[0] if metapackage else None,
        "run_exports": _following(exports, project, version) if from_source else exports,
        "python_min": plan.python_min,
        "builds_python_min": plan.python_min in plan.pythons,
        "selectors": [PLATFORMS[name].selector for name in platforms],
        "noarch_selector": PLATFORMS[plan.cells[0].platform].selector,
        "test_requirements": _to_compile_a_consumer(plan.recipe),
        "cross_tools": [spec for spec in binaries.host if spec.name in _RUN_IN_A_BUILD],
        "pythons": [python_variant(python) for python in plan.pythons],
        "toolkit_folders": {PLATFORMS[name].selector: folders.get(name, ".") for name in platforms},
        "unix_variables": plan.layout.variables(**numbers, cores="$CPU_COUNT"),
        "windows_variables": plan.layout.variables(**numbers, cores="%CPU_COUNT%"),
    }


def _following(specs: Sequence[Spec], project: Project, version: Version) -> list[Spec]:
    """The specs, with the recipe's variable where they name this release of the provider."""
    this_release = re.compile(rf"(?<==){re.escape(str(version))}(?=,|$)")
    return [
        spec._replace(text=this_release.sub("{{ version }}", spec.text))
        if spec.name in project.provider.names
        else spec
        for spec in specs
    ]


def _to_compile_a_consumer(recipe: Recipe) -> list[Spec]:
    """What built the provider, for its headers, and a compiler that needs no activation."""
    specs = [*recipe.build, *recipe.host]
    named = {spec.name for spec in specs}
    tools = [Spec(name) for name in ("cxx-compiler", "cython", "setuptools") if name not in named]
    return list(dict.fromkeys([*tools, *specs]))


def _python_range(metadata: Metadata) -> SpecifierSet:
    try:
        return SpecifierSet(metadata.requires_python)
    except InvalidSpecifier:
        raise AbipinError(
            f"{metadata.name} has a bad Requires-Python", "rebuild its wheel"
        ) from None


def _binaries(plan: RecipePlan, metadata: Metadata) -> RecipeOutput:
    project, version, recipe = plan.project, plan.version, plan.recipe
    required = _noarch_run(plan, metadata) if metadata.is_pure else plan.specs(metadata.requires)
    run = [*required, *recipe.run]
    constrains = list(recipe.constrains)
    if project.is_split(version):
        # Before the split the other package held these files, so the two exclude each other.
        constrains.insert(0, Spec(f"{project.provider.name} >={project.line(version).split_at}"))
    if plan.route == "wheels" and metadata.glibc and metadata.glibc > _CONDA_FORGE_GLIBC:
        run.append(Spec(f"__glibc >={metadata.glibc}", "linux"))
    return _output(plan, metadata, recipe.host, run, constrains)


def _noarch_run(plan: RecipePlan, metadata: Metadata) -> list[Spec]:
    """What a package requires that is one file for every Python and platform."""
    admitted = _python_range(metadata)
    python = conda_range(admitted)
    if plan.route == "source":
        admitted &= f">={plan.python_min}"
        limits = (bound for bound in python.split(",") if bound.startswith(("<", "!")))
        python = ",".join([">={{ python_min }}", *limits])
    required = noarch_specs(metadata.requires, admitted, plan.project.build)
    return [Spec(f"python {python}".strip()), *required]


def _metapackage(plan: RecipePlan, metadata: Metadata) -> RecipeOutput:
    project, version, recipe = plan.project, plan.version, plan.recipe
    binaries, run = project.binaries_package(version), _noarch_run(plan, metadata)
    if not any(spec.name == binaries for spec in run):
        run.append(Spec(f"{binaries} =={version}"))
    run = _following(run, project, version) if plan.route == "source" else run
    return _output(plan, metadata, recipe.metapackage_host, [*run, *recipe.metapackage_run], ())


def _output(
    plan: RecipePlan,
    metadata: Metadata,
    host: Sequence[Spec],
    run: Sequence[Spec],
    constrains: Sequence[Spec],
) -> RecipeOutput:
    folder = plan.layout.folder(metadata.name)
    license_files = [f"unpacked/{path}" for path in metadata.license_files]
    is_noarch = metadata.is_pure or metadata is not plan.packages[0]
    is_widened = is_noarch and any(spec.selector for spec in run)
    if is_noarch:  # a selector would speak of the machine that builds it
        run, constrains = (
            list(dict.fromkeys(Spec(spec.text) for spec in specs)) for specs in (run, constrains)
        )
    output = RecipeOutput(
        metadata, folder, (), run, constrains, license_files, is_noarch, is_widened
    )
    if plan.route == "wheels":
        return output
    if in_source := plan.recipe.license_file:
        license_files = [in_source.replace("{folder}", folder)]
    layout, name = plan.layout, metadata.name
    added = plan.specs([*layout.settings.requires.get(name, ()), *host_limits(layout, name)])
    limited = {spec.name for spec in added if not spec.selector}
    kept = [spec for spec in host if spec.text not in limited]
    host = list(dict.fromkeys([*kept, *added]))
    return replace(output, host=host, license_files=license_files)


def host_limits(layout: Layout, name: str) -> list[str]:
    """The limits that a package's source sets on what the recipe's `host` lists.

    The recipe builds without isolation, where pip does not enforce them.
    """
    project = layout.project
    if layout.root is None:
        return list(project.record(layout.version).build_requires.get(name, ()))
    recipe = project.recipe(layout.version)
    is_binaries = name == project.binaries_package(layout.version)
    host = recipe.host if is_binaries else recipe.metapackage_host
    listed = {spec.name for spec in host if not spec.selector}
    limits = []
    for each in map(Requirement, read_pyproject(layout.path(name))["build-system"]["requires"]):
        package = canonicalize_name(each.name)
        is_listed = project.build.conda_names.get(package, package) in listed
        if is_listed and each.specifier and not each.marker:
            limits.append(f"{package}{each.specifier}")
    return limits


def _refreshed(file: Path, generated: str) -> str:
    """The project's file with the regions of `generated`; without such a file, `generated`."""
    if not file.exists():
        return generated
    own = read_text(file, MAX_RECIPE_BYTES).removesuffix("\n") + "\n"
    regions = {match["name"]: match[0] for match in _REGION.finditer(generated)}
    kept = {match["name"] for match in _REGION.finditer(own)}
    if lost := sorted(regions.keys() - kept - _OPTIONAL_REGIONS):
        raise AbipinError(
            f"{file}: the region '# abipin: begin {lost[0]}' is missing or has no end",
            "restore it, or delete the file and run `abipin bump`",
        )
    return _REGION.sub(lambda match: regions.get(match["name"], match[0]), own)


def _as_text(value: object) -> str:
    """A YAML string in which neither builder finds a template or a selector."""
    text = re.sub(r"[{}]|(?<=#)\s*\[", "", " ".join(str(value).split()))
    # JSON would escape an emoji as two surrogates, which YAML does not have.
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in escaped)


def _as_command(line: str) -> str:
    """A script's line as a YAML string. A variable's value holds no apostrophe."""
    return f"'{line}'" if ": " in line else line


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2  # slow to import, and most commands write no recipe

    # Both builders use Jinja's own delimiters, so these are others.
    templates = jinja2.Environment(
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        loader=jinja2.PackageLoader("abipin.building"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _as_text, "command": _as_command, "dedent": textwrap.dedent}
    return templates
