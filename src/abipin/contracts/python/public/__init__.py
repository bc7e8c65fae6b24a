"""Public names: the modules, functions, classes, constants and members that a release promises."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from abipin.contracts.base import Inspection
from abipin.contracts.needs import Need
from abipin.contracts.public import ListsNames
from abipin.contracts.python.public.model import Lookup, Surface
from abipin.findings import Finding
from abipin.packages.package import LocalPackage, Package


class PublicNames(ListsNames[Surface]):
    """The provider's side of the python contract. It has no needs, so `check` never reads it."""

    name = "public-names"
    version = 2
    offer_type = Surface
    is_in_outline = False

    def offers(self, package: LocalPackage, inspection: Inspection) -> Surface:
        if inspection.depth not in ("compiled", "all"):
            return Surface()
        from abipin.contracts.python.public.reading import read_surface

        return read_surface(package, inspection)

    def diff(self, old: Surface, new: Surface, private: bool) -> Iterable[Finding]:
        from abipin.contracts.python.public.diff import diff

        return diff(old, new, private)

    def has(self, name: str, offer: Surface) -> bool | None:
        return Lookup(offer).has(name) if offer.is_read else None

    def ask(
        self, names: Sequence[str], package: LocalPackage, inspection: Inspection
    ) -> dict[str, bool]:
        from abipin.contracts.python.public.reading import probe

        answers = probe("has", names, package, inspection)
        return {name: each.has for name, each in answers.items() if each.has is not None}

    def used_by(self, package: Package, names: Collection[str]) -> dict[str, list[str]]:
        from abipin.contracts.python.public.uses import used_by

        return used_by(package, names, self.version)

    def claim(self, need: Need, offer: Surface, other_requirements: Collection[str]) -> int:
        return 0

    def fit(self, need: Need, offer: Surface) -> Iterable[Finding]:
        return ()

    def failures(self, offer: Surface) -> Mapping[str, str]:
        return {}  # Cython's contract imports the same modules, and has their errors

    def not_imported(self, offer: Surface) -> Collection[str]:
        return ()

    def varies_with_python(self, need: Need) -> bool:
        return False

    def is_empty(self, offer: Surface) -> bool:
        return not offer.modules

    def has_binaries(self, offer: Surface) -> bool:
        return any(each.public for each in offer.modules.values())
