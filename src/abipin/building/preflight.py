"""What can be known of a build from source before anything is compiled."""

from collections.abc import Callable, Sequence

from packaging.version import Version
from rattler_build import RattlerBuildError

from abipin.building.layout import Layout
from abipin.building.metadata import Metadata, project_table
from abipin.building.rattler_child import render
from abipin.building.recipes import Builder, RecipePlan, Route
from abipin.channel.solve import Solution, Solver
from abipin.config.model import Project
from abipin.errors import AbipinError, NotFoundError, UnsolvableError
from abipin.files import scratch_folder
from abipin.platforms import Cell, python_variant
from abipin.specs import name_of
from abipin.toolchain.environments import require_installable
from abipin.toolchain.headers import toolkit_wheels
from abipin.toolchain.trees import Tree


def check_wheel_builds(
    project: Project, version: Version, source: Tree, cells: Sequence[Cell], *, native: bool
) -> None:
    """Raise if a folder is missing, states another version, or needs what the indexes lack."""
    layout, names = Layout(project, version, source.root), project.packages(version)
    for name in names:
        layout.require_release(name)
    for platform in dict.fromkeys(cell.platform for cell in cells):
        toolkit_wheels(project, version, platform)
    for cell in cells:
        # The gates import the binaries. cibuildwheel may have other indexes to build them with.
        needs = {f"what {names[0]} requires": _stated(layout, names[0]).requires}
        for name in names if native else names[1:]:
            needs[f"what the build of {name} requires"] = tuple(layout.build_requirements(name))
        for what, requirements in needs.items():
            try:
                require_installable(cell, requirements)
            except UnsolvableError as error:
                cause = f"{what} does not solve for {cell}: {error.cause.rstrip('.')}"
                raise UnsolvableError(cause, "change that, or add an index that has it") from None


def check_conda_builds(
    project: Project, version: Version, source: Tree, cells: Sequence[Cell], builder: Builder | None
) -> None:
    """Raise, with the solver's reason, if the channels lack what the conda packages are built with.

    `builder` compiles them by the source recipe. Without one, the wheels are repackaged.
    """
    layout = Layout(project, version, source.root)
    solver = Solver(project.provider.channels, strict=builder != "conda-build", for_host=True)
    for cell in cells:
        plan = _plan(layout, cell, "source" if builder else "wheels")
        if builder:
            _require_license_files(plan, builder)
        for name, needs in _requirements(plan).items():
            for kind in ("build", "host"):
                solution = solver.solve(needs[kind], cell.platform)
                _require_solved(solution, f"the {kind} environment of {name}", cell, project)


def check_conda_requirements(
    layout: Layout, cells: Sequence[Cell], served: Callable[[Sequence[str]], str | None]
) -> None:
    """Raise, with the solver's reason, if the conda package of binaries could not be installed.

    `served` gives the URL of the destination's channel, if that has a package of one of the names.
    """
    project = layout.project
    name = project.binaries_package(layout.version)
    for cell in cells:
        specs = [_python(cell), *_requirements(_plan(layout, cell, "wheels"))[name]["run"]]
        channels = [*filter(None, [served(list(map(name_of, specs)))]), *project.provider.channels]
        solution = Solver(channels, strict=False, for_host=True).solve(specs, cell.platform)
        _require_solved(solution, f"what {name} requires", cell, project)


def _require_solved(solution: Solution, what: str, cell: Cell, project: Project) -> None:
    if solution.conflict is not None:
        raise UnsolvableError(
            f"{what} does not solve for {cell} ({solution.first_cause})",
            f"change that, or add a channel that has it to provider.channels in {project.file}",
            detail=solution.conflict,
        )


def _plan(layout: Layout, cell: Cell, route: Route) -> RecipePlan:
    packages = [_stated(layout, name) for name in layout.project.packages(layout.version)]
    return RecipePlan(layout, packages, [cell], route)


def _stated(layout: Layout, name: str) -> Metadata:
    """What a package's pyproject.toml says outright."""
    table = project_table(layout.path(name))
    return Metadata(name, tuple(table.get("dependencies", ())))


def _python(cell: Cell) -> str:
    return f"python {python_variant(cell.python)}"


def _require_license_files(plan: RecipePlan, builder: Builder) -> None:
    """A builder looks for them only when it packs what it has compiled."""
    places = [place for place in (plan.layout.root, plan.folder(builder)) if place]
    for path in (path for output in plan.outputs for path in output.license_files):
        if not any((place / path).exists() for place in places):
            key = f"lines.{plan.project.line_name(plan.version)}.recipe.license_file"
            raise NotFoundError(f"{plan.layout.root}: has no {path}", f"check {key}")


def _requirements(plan: RecipePlan) -> dict[str, dict[str, list[str]]]:
    """By package, the specs under `build`, `host` and `run` in the recipe for the plan's cell."""
    [cell] = plan.cells
    with scratch_folder() as folder:
        for name, text in plan.files("rattler-build").items():
            (folder / name).write_text(text, encoding="utf-8")
        try:
            recipes = [each.recipe.to_dict() for each in render(folder, cell.platform)]
        except RattlerBuildError as error:
            cause = f"{plan.folder('rattler-build')}: the recipe does not render for {cell}"
            raise AbipinError(cause, "correct it", detail=str(error)) from None

    def specs(listed: Sequence[object]) -> list[str]:
        plain = (each for each in listed if isinstance(each, str))  # a pin is not known yet
        return [_python(cell) if spec == "python" else spec for spec in plain]

    return {
        recipe["package"]["name"]: {
            kind: specs(recipe["requirements"].get(kind, ())) for kind in ("build", "host", "run")
        }
        for recipe in recipes
    }
