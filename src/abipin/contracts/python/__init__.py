"""Python names: the modules, and the names in them, that a consumer's source takes on import."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import ExplainsErrors, ReadsPackages
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Need, Needs
from abipin.contracts.python import fit
from abipin.contracts.python.asking import Asking
from abipin.contracts.python.model import Names, top_of
from abipin.findings import Finding
from abipin.packages.package import LocalPackage


class Python(ReadsPackages[Names], Asking, ExplainsErrors[Names]):
    """Both sides are read from source. What is slow to load is imported on use."""

    name = "python"
    version = 13
    offer_type = Names

    def package_needs(self, package: LocalPackage, linked: Linked) -> Needs:
        from abipin.contracts.python.reach import reach_of

        return Needs(tuple(package.once(reach_of, self.version).needs()))

    def standard_needs(self, package: LocalPackage) -> list[Need]:
        from abipin.contracts.python.reach import reach_of

        return package.once(reach_of, self.version).standard_needs()

    def offers(self, package: LocalPackage, inspection: Inspection) -> Names:
        from abipin.contracts.python.offers import read_offer

        return read_offer(package, inspection, self.version)

    def claim(self, need: Need, offer: Names, other_requirements: Collection[str]) -> int:
        return fit.claim(need, offer, other_requirements)

    def may_have_lost(self, need: Need, offer: Names, other_requirements: Collection[str]) -> bool:
        return fit.may_have_lost(need, offer, other_requirements)

    def shares_namespace(self, need: Need, offer: Names) -> bool:
        return top_of(need.module) in offer.modules or top_of(need.module) in offer.namespaces

    def fit(self, need: Need, offer: Names) -> Iterable[Finding]:
        return [finding for _, finding in self.fit_all([need], offer)]

    def fit_all(self, needs: Sequence[Need], offer: Names) -> Iterator[tuple[Need, Finding]]:
        return fit.fit_all(needs, offer)

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        return fit.explain(error, taken.of(self.name))

    def culprit(self, error: str) -> str | None:
        return None  # the error does not say who should have had the name

    def diff(self, old: Names, new: Names, private: bool) -> Iterable[Finding]:
        return ()  # a name is judged only where a consumer takes it

    def is_empty(self, offer: Names) -> bool:
        return not offer.modules

    def has_binaries(self, offer: Names) -> bool:
        return False
