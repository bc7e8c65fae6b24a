"""The text of the pull request that puts the promise into a feedstock."""

from collections.abc import Sequence

from abipin.building.feedstock.compare import FeedstockCheck, OutputExports, RecipeEdit
from abipin.text import counted, fenced


def feedstock_request(comparison: FeedstockCheck, edit: RecipeEdit) -> str:
    """A title and a body, with the points of conda-smithy's template."""
    wrong = [each for each in comparison.outputs if not each.ok]
    edited = [each for each in edit.outputs if each.name in {old.name for old in wrong}]
    promised = ", ".join(dict.fromkeys(f"`{spec}`" for each in wrong for spec in each.promised))
    numbers = ({(each.name, each.build_number) for each in side} for side in (wrong, edited))
    points = {
        "This comes from a personal fork of the feedstock.": False,
        "The build number is raised, or is 0 for a new version.": set.isdisjoint(*numbers),
        "The feedstock is rerendered: comment `@conda-forge-admin, please rerender`.": False,
    }
    jobs = counted(len(comparison.feedstock.jobs), "build configuration")
    blocks = [
        f"# Export {promised}",
        "A package that cimports this one has its function signatures and type sizes compiled in, "
        "and Cython checks them at import. With this `run_exports`, such a package can be "
        "installed only with the releases that promise to keep them.",
        "Before:",
        fenced(exports_lines(wrong)),
        "After:",
        fenced(exports_lines(edited)),
        f"{comparison.feedstock.builder} rendered the recipe for {jobs}, and no requirement "
        "changed. Nothing was built. Packages that exist already keep their pins; a repodata "
        "patch can tighten those.",
        "## Checklist",
        "\n".join(f"* [{'x' if is_met else ' '}] {point}" for point, is_met in points.items()),
    ]
    return "\n\n".join(blocks) + "\n"


def exports_lines(outputs: Sequence[OutputExports]) -> list[str]:
    """A line for each output, with what it exports."""
    return [
        f"{each.name} {each.version}, build {each.build_number}, in "
        f"{counted(len(each.jobs), 'job')}: exports {'; '.join(each.run_exports) or 'nothing'}"
        for each in outputs
    ]
