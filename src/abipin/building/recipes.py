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
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import jinja2
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from abipin.artifacts.matrix import release_cells
from abipin.building.metadata import Metadata, conda_range, conda_specs, recorded_metadata
from abipin.config.building import Recipe, Spec
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.platforms import PLATFORMS, Cell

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


@dataclass(frozen=True)
class CrossInstall:
    """How a wheel is put into a package whose own Python cannot run on the build machine."""

    platform_tag: str
    entry_points: Sequence[str]  # the builder writes these scripts, since pip would write its own


def recipe_folder(project: Project, line_name: str, route: Route, builder: Builder) -> Path:
    name = route if builder == "rattler-build" else f"{route}-{builder}"
    return project.root / "recipe" / line_name / name


def recipe_files(
    project: Project,
    version: Version,
    packages: Sequence[Metadata],
    cells: Sequence[Cell],
    route: Route,
    builder: Builder,
    cross: CrossInstall | None = None,
) -> dict[str, str]:
    """By name, the files that build `packages` (binaries first): the project's, or defaults."""
    folder = recipe_folder(project, project.line_name(version), route, builder)
    values = _values(project, version, packages, cells, route) | {"cross": cross}
    files = {}
    for name in FILE_NAMES[builder]:
        generated = _templates().get_template(f"{name}.jinja").render(values)
        files[name] = _refreshed(folder / name, generated)
    return files


def line_recipe(
    project: Project, line_name: str, route: Route, builder: Builder
) -> dict[Path, str]:
    """The files of one folder in recipe/, with the text that they should have."""
    version = project.lines[line_name].recipe.version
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
    folder = recipe_folder(project, line_name, route, builder)
    files = recipe_files(project, version, packages, cells, route, builder)
    return {folder / name: text for name, text in files.items()}


def stale(files: Mapping[Path, str]) -> dict[Path, str]:
    """The files that are missing or have another text."""
    return {
        file: text
        for file, text in files.items()
        if not file.is_file() or read_text(file, MAX_RECIPE_BYTES) != text
    }


def stale_recipes(project: Project) -> dict[Path, str]:
    folders = itertools.product(project.lines, ROUTES, FILE_NAMES)
    return stale(
        {file: text for each in folders for file, text in line_recipe(project, *each).items()}
    )


def source_folder(project: Project, version: Version, name: str) -> str:
    """Where a package's pyproject.toml is in the source. Before a split there is one, on top."""
    if project.provider.binaries and not project.is_split(version):
        return "."
    return project.build.folders.get(name, ".")


def source_url(project: Project, version: Version) -> str | None:
    template = project.build.source_url
    return template and template.replace("{version}", str(version))


def python_variant(python: str) -> str:
    """The Python in conda-forge's spelling, which tells a free-threaded one from the other."""
    number = python.removesuffix("t")
    build = f"cp{python.replace('.', '')}" if Version(number) >= Version("3.13") else "cpython"
    return f"{number}.* *_{build}"


def _values(
    project: Project,
    version: Version,
    packages: Sequence[Metadata],
    cells: Sequence[Cell],
    route: Route,
) -> dict[str, object]:
    line, building = project.line(version), project.build
    platforms = dict.fromkeys([*line.platforms, *(cell.platform for cell in cells)])
    folders = building.toolkit_folders
    pythons = list(dict.fromkeys(cell.python for cell in cells))
    everywhere = [Cell(platform, python) for platform in platforms for python in pythons]
    metapackage = [_metapackage(project, version, each, everywhere, route) for each in packages[1:]]
    recipe = _recipe(project, version, route)
    python_min = _oldest_python(project, version, packages, pythons)
    exports = [Spec(text) for text in run_exports(project, version)]
    return {
        "name": project.provider.name,
        "version": version,
        "record": project.record(version),
        "from_source": route == "source",
        "source_url": source_url(project, version),
        "building": building,
        "recipe": recipe,
        "binaries": _binaries(project, version, packages[0], everywhere, route),
        "metapackage": metapackage[0] if metapackage else None,
        "run_exports": _following(exports, project, version) if route == "source" else exports,
        "python_min": python_min,
        "builds_python_min": python_min in pythons,
        "selectors": [PLATFORMS[name].selector for name in platforms],
        "noarch_selector": PLATFORMS[cells[0].platform].selector,
        "test_requirements": _to_compile_a_consumer(recipe),
        "cross_tools": [spec for spec in recipe.host if spec.name in _RUN_IN_A_BUILD],
        "pythons": [python_variant(python) for python in pythons],
        "toolkit_folders": {PLATFORMS[name].selector: folders.get(name, ".") for name in platforms},
    }


def _recipe(project: Project, version: Version, route: Route) -> Recipe:
    """The line's recipe. In a source recipe it follows `version`, which conda-forge's bot edits."""
    if route == "source":
        return project.line(version).recipe.filled("{{ major }}", "{{ minor }}")
    return project.recipe(version)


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


def _oldest_python(
    project: Project, version: Version, packages: Sequence[Metadata], built: Sequence[str]
) -> str:
    """conda-forge's `python_min`: the oldest Python of the line that the release admits."""
    of_line = (python.removesuffix("t") for python in project.line(version).pythons)
    admitted = [each for each in of_line if all(each in _python_range(p) for p in packages)]
    return min([*admitted, *(python.removesuffix("t") for python in built)], key=Version)


def _binaries(
    project: Project, version: Version, metadata: Metadata, cells: Sequence[Cell], route: Route
) -> RecipeOutput:
    recipe = _recipe(project, version, route)
    run = [*conda_specs(metadata.requires, cells, project.build.conda_names), *recipe.run]
    constrains = list(recipe.constrains)
    if project.is_split(version):
        # Before the split the other package held these files, so the two exclude each other.
        constrains.insert(0, Spec(f"{project.provider.name} >={project.line(version).split_at}"))
    if route == "wheels" and metadata.glibc and metadata.glibc > _CONDA_FORGE_GLIBC:
        run.append(Spec(f"__glibc >={metadata.glibc}", "linux"))
    host = recipe.host if route == "source" else ()
    return _output(project, version, metadata, route, host, run, constrains)


def _metapackage(
    project: Project, version: Version, metadata: Metadata, cells: Sequence[Cell], route: Route
) -> RecipeOutput:
    recipe, binaries = _recipe(project, version, route), project.binaries_package(version)
    python = conda_range(_python_range(metadata))
    if route == "source":
        limits = (bound for bound in python.split(",") if bound.startswith(("<", "!")))
        python = ",".join([">={{ python_min }}", *limits])
    required = conda_specs(metadata.requires, cells, project.build.conda_names)
    # A noarch package is one file for every platform.
    run = [Spec(f"python {python}".strip()), *(spec for spec in required if not spec.selector)]
    if not any(spec.name == binaries for spec in run):
        run.append(Spec(f"{binaries} =={version}"))
    host = recipe.metapackage_host if route == "source" else ()
    run = _following(run, project, version) if route == "source" else run
    return _output(project, version, metadata, route, host, [*run, *recipe.metapackage_run], ())


def _output(
    project: Project,
    version: Version,
    metadata: Metadata,
    route: Route,
    host: Sequence[Spec],
    run: Sequence[Spec],
    constrains: Sequence[Spec],
) -> RecipeOutput:
    folder = source_folder(project, version, metadata.name)
    in_source = project.line(version).recipe.license_file
    if route == "source" and in_source:
        license_files = [in_source.replace("{folder}", folder)]
    else:
        license_files = [f"unpacked/{path}" for path in metadata.license_files]
    return RecipeOutput(metadata, folder, host, run, constrains, license_files)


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
    return json.dumps(re.sub(r"[{}]|(?<=#)\s*\[", "", " ".join(str(value).split())))


@functools.cache
def _templates() -> jinja2.Environment:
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
    templates.filters |= {"text": _as_text, "dedent": textwrap.dedent}
    return templates
