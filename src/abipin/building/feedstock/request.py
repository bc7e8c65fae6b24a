"""The text of the pull request that puts the promise into a feedstock."""

from collections.abc import Sequence

from abipin.building.feedstock.compare import OutputExports
from abipin.building.feedstock.consumer import OutputPin
from abipin.building.feedstock.render import Feedstock
from abipin.text import counted, fenced

Output = OutputExports | OutputPin

_WHY = (
    "A package that is built against {} relies on that release's functions and types. With this "
    "{}, such a package can be installed only with the releases that promise to keep them."
)


def feedstock_request(
    feedstock: Feedstock, before: Sequence[Output], after: Sequence[Output]
) -> str:
    """A title and a body, with the points of conda-smithy's template."""
    wrong = [each for each in before if not each.ok]
    edited = [each for each in after if each.name in {old.name for old in wrong}]
    promised = ", ".join(dict.fromkeys(f"`{promise_of(each)}`" for each in wrong))
    numbers = ({(each.name, each.build_number) for each in side} for side in (wrong, edited))
    points = {
        "This comes from a personal fork of the feedstock.": False,
        "The build number is raised, or is 0 for a new version.": set.isdisjoint(*numbers),
        "The feedstock is rerendered: comment `@conda-forge-admin, please rerender`.": False,
    }
    jobs = counted(len(feedstock.jobs), "build configuration")
    verb, why, kept = "Export", _WHY.format("this one", "`run_exports`"), "no requirement"
    if isinstance(wrong[0], OutputPin):
        verb, why, kept = "Pin to", _WHY.format("another", "pin"), "no other requirement"
    blocks = [
        f"# {verb} {promised}",
        why,
        "Before:",
        fenced(map(output_line, wrong)),
        "After:",
        fenced(map(output_line, edited)),
        f"{feedstock.builder} rendered the recipe for {jobs}, and {kept} "
        "changed. Nothing was built. Packages that exist already keep their pins; a repodata "
        "patch can tighten those.",
        "## Checklist",
        "\n".join(f"* [{'x' if is_met else ' '}] {point}" for point, is_met in points.items()),
    ]
    return "\n\n".join(blocks) + "\n"


def promise_of(output: Output) -> str:
    """The spec that an output has to export, or to keep to."""
    return output.promised if isinstance(output, OutputPin) else output.promised[0]


def output_line(output: Output) -> str:
    """An output, with what it exports or how it pins the provider."""
    jobs = counted(len(output.jobs), "job")
    start = f"{output.name} {output.version}, build {output.build_number}, in {jobs}"
    if isinstance(output, OutputExports):
        return f"{start}: exports {'; '.join(output.run_exports) or 'nothing'}"
    pins = "; ".join((*output.run, *output.inherited)) or "no pin"
    return f"{start}: is built against {output.built_against} and runs with {pins}"
