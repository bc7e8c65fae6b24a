"""What can be known of a build from source before anything is compiled."""

from collections.abc import Sequence

from packaging.version import Version

from abipin.building.layout import Layout
from abipin.building.metadata import Metadata, conda_specs, project_table
from abipin.building.rattler_child import render
from abipin.building.recipes import Builder, RecipePlan, python_variant
from abipin.building.wheels import toolkit_wheels
from abipin.channel.solve import Solver
from abipin.config.model import Project
from abipin.errors import NotFoundError, UnsolvableError
from abipin.files import scratch_folder
from abipin.platforms import Cell
from abipin.toolchain.environments import require_installable
from abipin.toolchain.trees import Tree


def check_wheel_builds(
    project: Project, version: Version, source: Tree, cells: Sequence[Cell], *, native: bool
) -> None:
    """Raise if a folder is missing, states another version, or needs what the indexes lack."""
    layout, names = Layout(project, version, source.root), project.packages(version)
    for name in names:
        layout.require_version(name)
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
                cause = f"{what} does not solve for {cell}: {error.cause}"
                raise UnsolvableError(cause, "change that, or add an index that has it") from None


def check_conda_builds(
    project: Project, version: Version, source: Tree, cells: Sequence[Cell], builder: Builder | None
) -> None:
    """Raise, with the solver's reason, if the channels lack what the conda packages need.

    With a `builder`, that is also what the source recipe needs in order to compile.
    """
    layout = Layout(project, version, source.root)
    packages = [_stated(layout, name) for name in project.packages(version)]
    # A package is still tried where the channels lack one of its libraries.
    libraries = {spec.name for spec in project.recipe(version).run}
    solver = Solver(project.provider.channels, strict=builder != "conda-build", for_host=True)
    for cell in cells:
        required = conda_specs(packages[0].requires, [cell], project.build)
        own = [spec.text for spec in required if spec.name not in libraries]
        needs = {f"what {packages[0].name} requires": [_python(cell), "pip", *own]}
        if builder:
            plan = RecipePlan(layout, packages, [cell], "source")
            _require_license_files(plan)
            needs |= _recipe_environments(plan)
        for what, specs in needs.items():
            solution = solver.solve(specs, cell.platform)
            if not solution.solved:
                raise UnsolvableError(
                    f"{what} does not solve for {cell} ({solution.first_cause})",
                    f"change that, or add a channel that has it to provider.channels in "
                    f"{project.file}",
                    detail=solution.conflict or "",
                )


def _stated(layout: Layout, name: str) -> Metadata:
    """What a package's pyproject.toml says outright."""
    table = project_table(layout.path(name))
    return Metadata(name, tuple(table.get("dependencies", ())))


def _python(cell: Cell) -> str:
    return f"python {python_variant(cell.python)}"


def _require_license_files(plan: RecipePlan) -> None:
    """A builder looks for them only when it packs what it has compiled."""
    root = plan.layout.root
    for path in (path for output in plan.outputs for path in output.license_files):
        if (
            root
            and not (root / path).exists()
            and not (plan.folder("rattler-build") / path).exists()
        ):
            line = plan.project.line_name(plan.version)
            raise NotFoundError(f"{root}: has no {path}", f"check lines.{line}.recipe.license_file")


def _recipe_environments(plan: RecipePlan) -> dict[str, list[str]]:
    """By a description, the specs of each environment that the source recipe builds in."""
    [cell] = plan.cells
    with scratch_folder() as folder:
        for name, text in plan.files("rattler-build").items():
            (folder / name).write_text(text, encoding="utf-8")
        recipes = [each.recipe.to_dict() for each in render(folder, cell.platform)]
    environments = {}
    for recipe in recipes:
        for kind in ("build", "host"):
            specs = [
                _python(cell) if s == "python" else s for s in recipe["requirements"].get(kind, ())
            ]
            environments[f"the {kind} environment of {recipe['package']['name']}"] = specs
    return environments
