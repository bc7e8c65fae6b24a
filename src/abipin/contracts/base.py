"""What a kind of contract has to say, and what it is given to look at."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

import msgspec

from abipin.config.model import Provider
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.snapshot import Snapshot
from abipin.findings import Finding

if TYPE_CHECKING:
    from abipin.toolchain.installs import Installer

Offer = TypeVar("Offer")


@dataclass(frozen=True)
class Binary:
    """One extension module of a consumer."""

    module: str
    data: bytes
    platform: str  # chooses the part of a universal binary
    own_modules: Collection[str] = ()  # its package's, which it need not look into


class Package(Protocol):
    """A provider: a wheel, a conda package, or a distribution that is installed."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def platform(self) -> str: ...
    @property
    def site_files(self) -> Sequence[str]: ...
    @property
    def extension_modules(self) -> dict[str, str]: ...
    @property
    def python_modules(self) -> Sequence[str]: ...
    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]: ...


@dataclass(frozen=True)
class Inspection:
    """How closely to look at a provider.

    `names` is only what tells whose a need is, and runs nothing. `wanted` adds what those modules
    offer; `compiled` is all that a consumer could take; `all` also tries the Python modules.
    """

    settings: Provider
    depth: Literal["names", "wanted", "compiled", "all"]
    wanted: Collection[str] = ()  # the modules that consumers need
    installers: "Sequence[Installer]" = ()  # none where the package cannot run here


class Contract(ABC, Generic[Offer]):
    """One kind of thing that a consumer's binary takes from a provider."""

    name: str
    version = 1  # raise it when cached needs and offers are out of date
    offer_type: Any  # what `offers` returns, which msgspec has to be able to store
    portable_rules: Collection[str] = ()  # what fails on one platform and so on all

    @abstractmethod
    def needs(self, binary: Binary) -> Needs:
        """Read what a binary needs. None of its code may run."""

    @abstractmethod
    def offers(self, package: Package, inspection: Inspection) -> Offer:
        """Find out what a provider offers."""

    @abstractmethod
    def claim(self, need: Need, offer: Offer, other_requirements: Collection[str]) -> int:
        """How surely the need is on this provider, met or not; 0 if it is someone else's."""

    @abstractmethod
    def fit(self, need: Need, offer: Offer) -> Iterable[Finding]:
        """What goes wrong with one need, each finding with the error that a user would see."""

    @abstractmethod
    def diff(self, old: Offer, new: Offer, private: bool) -> Iterable[Finding]:
        """What changed for whatever was built against `old`. `private` counts private modules."""

    def may_use(self, unread: Unread, offer: Offer) -> bool:
        """Whether a binary that could not be read may need something of this provider."""
        return True

    def varies_with_python(self, need: Need) -> bool:
        """Whether only a provider for the consumer's own Python can settle the need."""
        return False

    def is_empty(self, offer: Offer) -> bool:
        return not offer

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        """The finding for an error of a real import, if it is this contract's, about `packages`."""
        return None

    def store(self, snapshot: Snapshot, offer: Offer) -> Snapshot:
        """The snapshot with this contract's offer in it."""
        contracts = snapshot.contracts | {self.name: msgspec.to_builtins(offer)}
        return msgspec.structs.replace(snapshot, contracts=contracts)

    def load(self, snapshot: Snapshot) -> Offer | None:
        """This contract's offer; None if the snapshot is older than the contract."""
        if self.name not in snapshot.contracts:
            return None
        offer: Offer = msgspec.convert(snapshot.contracts[self.name], self.offer_type)
        return offer
