"""The capability of a contract whose needs are names in source code."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from abipin.contracts.base import Contract, Offer
from abipin.contracts.needs import Need
from abipin.packages.package import LocalPackage


class LooksUpNames(Contract[Offer]):
    """Looks names up in a provider's files, and imports it where they are silent."""

    @abstractmethod
    def standard_needs(self, package: LocalPackage) -> list[Need]:
        """What importing a package always takes from the standard library. `ask` settles it."""

    @abstractmethod
    def may_have_lost(self, need: Need, offer: Offer, other_requirements: Collection[str]) -> bool:
        """Whether another release, a witness, may show that an unclaimed need is the provider's."""

    @abstractmethod
    def shares_namespace(self, need: Need, offer: Offer) -> bool:
        """Whether the provider has modules in the top-level package that the need is on."""

    @abstractmethod
    def questions(self, needs: Sequence[Need], offer: Offer, is_installed: bool) -> list[Need]:
        """The needs that only the imported provider can settle.

        One that is installed costs little to ask, so it is also asked for what seems lost.
        """

    @abstractmethod
    def on_binaries(self, needs: Sequence[Need], offer: Offer) -> tuple[list[Need], list[Need]]:
        """The needs on public compiled modules, and on private ones. Unless asked, they are met."""

    @abstractmethod
    def unspelt(self, needs: Sequence[Need], offer: Offer, package: LocalPackage) -> list[Need]:
        """Of such needs, those whose names are not among their module's plain strings."""

    @abstractmethod
    def ask(self, questions: Sequence[Need], python: Path, platform: str) -> dict[str, str]:
        """What importing the provider under `python` shows of the needs and their premises."""

    @abstractmethod
    def is_settled(self, questions: Sequence[Need], answers: Mapping[str, str]) -> bool:
        """Whether the answers are final. If not, another installation may do better."""

    @abstractmethod
    def answered(self, offer: Offer, answers: Mapping[str, str]) -> Offer:
        """The offer with what `ask` found out."""
