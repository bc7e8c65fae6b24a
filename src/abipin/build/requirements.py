"""A wheel's requirements as conda specs."""

from collections.abc import Iterable, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.artifacts.platforms import PLATFORMS, Cell
from abipin.config.building import Spec
from abipin.errors import AbipinError
from abipin.versions import conda_cap


def conda_specs(
    requirements: Iterable[str], cells: Sequence[Cell], names: Mapping[str, str]
) -> list[Spec]:
    """What any of `cells` requires without extras, each for the platforms that require it."""
    platforms = dict.fromkeys(cell.platform for cell in cells)
    specs = []
    for requirement in map(Requirement, requirements):
        needing = dict.fromkeys(cell.platform for cell in cells if cell.requires(requirement))
        if not needing:
            continue
        if requirement.url:
            raise AbipinError(f"conda cannot require '{requirement}'; require a version instead")
        name = canonicalize_name(requirement.name)
        text = f"{names.get(name, name)} {conda_range(requirement.specifier)}".strip()
        selector = " or ".join(PLATFORMS[platform].selector for platform in needing)
        specs.append(Spec(text, "" if needing == platforms else selector))
    return specs


def conda_range(specifiers: SpecifierSet) -> str:
    floors_first = sorted(specifiers, key=lambda each: (each.operator[0] in "<!", str(each)))
    return ",".join(map(_conda_bound, floors_first))


def _conda_bound(specifier: Specifier) -> str:
    operator, text = specifier.operator, specifier.version
    if operator == "~=":
        *kept, last = Version(text).release[:-1]
        return f">={text},{conda_cap(Version('.'.join(map(str, (*kept, last + 1)))))}"
    if operator == "<":
        return conda_cap(Version(text))
    if operator == "==" and text.endswith(".*"):
        return text
    return f"{operator[:2]}{text}"
