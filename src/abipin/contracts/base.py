"""What every kind of contract has to say. `capabilities` has what it may say besides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import msgspec

from abipin.config.model import Provider
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Need, Unread
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.packages.package import LocalPackage, Package
from abipin.packages.snapshot import Snapshot

if TYPE_CHECKING:
    from abipin.sources.refs import Selection
    from abipin.toolchain.shared_installs import Installer

Offer = TypeVar("Offer")


def read_linked(package: LocalPackage) -> Linked:
    """The linkage of all of a package's binaries."""
    return package.once(_linked)


def _linked(package: LocalPackage) -> Linked:
    linked = Linked(package.kind, package.platform, package.module_paths)
    for file in package.binaries():
        linked.add(file)
    return linked


Depth = Literal["names", "declared", "wanted", "in place", "compiled", "all"]


@dataclass(frozen=True)
class Inspection:
    """How closely to look at a provider.

    | `depth`  | Looks at |
    | names    | only what tells whose a need is, and runs nothing |
    | declared | how it declares the types of the wanted modules |
    | wanted   | what those of the wanted modules offer that it ships |
    | in place | what the wanted modules offer where it is installed, whoever ships them |
    | compiled | all that a consumer could take |
    | all      | its Python modules too |
    """

    settings: Provider
    depth: Depth
    wanted: Collection[str] = ()  # the modules that consumers need
    installers: "Sequence[Installer]" = ()  # none where the package cannot run here
    # Fetches the packages that it was split into: each, or the reason why it cannot be had.
    parts: Callable[[], Sequence[LocalPackage | AbipinError]] = tuple


class Contract(ABC, Generic[Offer]):
    """One kind of thing that a consumer takes from a provider.

    To find a consumer's needs, it also subclasses `ReadsBinaries` or `ReadsPackages`.
    """

    name: str
    version = 1  # raise it when cached needs and offers are out of date
    offer_type: Any  # what `offers` returns, which msgspec has to be able to store
    portable_rules: Collection[str] = ()  # what fails on one platform and so on all
    is_in_outline = True  # if not, an installed package is read for it only when it alone is asked

    @abstractmethod
    def offers(self, package: LocalPackage, inspection: Inspection) -> Offer:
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

    def fit_all(self, needs: Sequence[Need], offer: Offer) -> Iterable[tuple[Need, Finding]]:
        """As `fit` for each need. A contract may leave out what follows from another finding."""
        return [(need, finding) for need in needs for finding in self.fit(need, offer)]

    def locate(self, snapshot: Snapshot, file: Package, selection: "Selection") -> None:
        """Tell a loaded offer where its release came from, if it may have to fetch more."""

    def may_use(self, unread: Unread, offer: Offer) -> bool:
        """Whether a binary that could not be read may need something of this provider."""
        return True

    def is_empty(self, offer: Offer) -> bool:
        """Whether the provider offers nothing under this contract."""
        return not offer

    def has_binaries(self, offer: Offer) -> bool:
        """Whether the package holds anything that this contract could compare."""
        return not self.is_empty(offer)

    def is_outdated(self, offer: Offer) -> bool:
        """Whether a saved offer lacks something that reading the file again would give."""
        return False

    def store(self, snapshot: Snapshot, offer: Offer) -> Snapshot:
        """The snapshot with this contract's offer in it."""
        raw = msgspec.Raw(msgspec.msgpack.encode(offer))
        return msgspec.structs.replace(snapshot, offers=snapshot.offers | {self.name: raw})

    def load(self, snapshot: Snapshot) -> Offer | None:
        """This contract's offer; None if the snapshot says nothing of it."""
        if self.name not in snapshot.offers:
            return None
        if self.name not in snapshot.loaded:
            snapshot.loaded[self.name] = self._decoded(snapshot)
        offer: Offer = snapshot.loaded[self.name]
        return offer

    def _decoded(self, snapshot: Snapshot) -> Offer:
        try:
            offer: Offer = msgspec.msgpack.decode(snapshot.offers[self.name], type=self.offer_type)
        except msgspec.ValidationError as error:
            cause = f"the snapshot of {snapshot.label} is not valid for {self.name} ({error})"
            raise AbipinError(cause, "save it again") from None
        return offer
