"""What a kind of contract has to say, and what it is given to look at."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypeVar

import msgspec

from abipin.config.model import Provider
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError
from abipin.files import Contents
from abipin.findings import Finding
from abipin.manifest import Kind

if TYPE_CHECKING:
    from abipin.artifacts.binaries import BinaryFile
    from abipin.toolchain.installs import Installer

Offer = TypeVar("Offer")
Types = Collection[tuple[str, str]]  # each by its module and name
# Which types count as used: those that a need names, also any that an opaque pointer may hide,
# or also the enums, constants and inline functions, which leave no trace in a binary.
Reach = Literal["named", "opaque", "untraced"]
# How near the releases that were read are to the one that a consumer was built against.
Testimony = Literal["none", "weak", "strong"]


@dataclass(frozen=True)
class Binary:
    """One extension module of a consumer, or a library of it that uses Python's C API."""

    module: str  # or the library's path
    data: Contents
    platform: str  # chooses the part of a universal binary
    own_modules: Collection[str] = ()  # its package's, which it need not look into
    is_module: bool = True


class Package(Protocol):
    """A provider: a wheel, a conda package, or a distribution that is installed."""

    @property
    def name(self) -> str: ...
    @property
    def version(self) -> str: ...
    @property
    def platform(self) -> str: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def requires(self) -> Sequence[str]: ...
    @property
    def site_files(self) -> Sequence[str]: ...
    @property
    def extension_modules(self) -> dict[str, str]: ...
    @property
    def module_paths(self) -> dict[str, str]: ...
    @property
    def python_modules(self) -> Sequence[str]: ...
    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]: ...
    def binaries(self) -> "Iterator[BinaryFile]": ...


def read_linked(package: Package) -> Linked:
    linked = Linked(package.kind, package.platform, package.module_paths)
    for file in package.binaries():
        linked.add(file)
    return linked


@dataclass(frozen=True)
class Inspection:
    """How closely to look at a provider.

    `names` is only what tells whose a need is, and runs nothing. `wanted` adds what those modules
    offer, whoever installed them; `needed` what those of them offer that the package ships; and
    `declared` how it declares their types. `compiled` is all that a consumer could take, and `all`
    also tries the Python modules.
    """

    settings: Provider
    depth: Literal["names", "wanted", "needed", "declared", "compiled", "all"]
    wanted: Collection[str] = ()  # the modules that consumers need
    installers: "Sequence[Installer]" = ()  # none where the package cannot run here
    # Fetches the packages that it was split into: each, or the reason why it cannot be had.
    parts: Callable[[], Sequence[Package | AbipinError]] = tuple


class Contract(ABC, Generic[Offer]):
    """One kind of thing that a consumer's binary takes from a provider."""

    name: str
    version = 1  # raise it when cached needs and offers are out of date
    offer_type: Any  # what `offers` returns, which msgspec has to be able to store
    portable_rules: Collection[str] = ()  # what fails on one platform and so on all
    imports = False  # whether `offers` imports the provider; the others are the same at any depth
    decodes = False  # whether `needs` may decode machine code
    reads_libraries = False  # whether `needs` is also given the libraries that use Python's C API
    is_exact = False  # whether needs that are met show more than that the binary loads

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

    def package_needs(self, linked: Linked) -> Needs:
        """The needs that only all of a package's binaries together show, each with its users."""
        return Needs()

    def may_claim(self, need: Need, offer: Offer) -> bool:
        """Whether another release, a witness, may show that an unclaimed need is the provider's."""
        return False

    def presume(self, need: Need, offers: Sequence[Offer], testimony: Testimony) -> bool | None:
        """Whether a need that no witness claims is the provider's; None if that is in doubt."""
        return False

    def fit_all(self, needs: Sequence[Need], offer: Offer) -> Iterable[tuple[Need, Finding]]:
        """As `fit` for each need. A contract may leave out what follows from another finding."""
        return [(need, finding) for need in needs for finding in self.fit(need, offer)]

    def on_demand(self, needs: Sequence[Need]) -> Collection[str]:
        """The modules that were built for a later release than the rest, as optional ones are."""
        return ()

    def bounds(self, needs: Sequence[Need], findings: Sequence[Finding], version: str) -> list[str]:
        """PEP 440 bounds on a release that fits, from the needs and the findings on `version`."""
        return []

    def doubts(self, needs: Sequence[Need], built: Offer, offer: Offer) -> Iterable[Finding]:
        """What may stop needs that are met from loading, where the witness offers `built`."""
        return ()

    def types_in_reach(self, needs: Sequence[Need], built: Offer, reach: Reach) -> Types:
        """The types that these needs expose."""
        return ()

    def hazards(self, types: Types, built: Offer, offer: Offer) -> Iterable[Finding]:
        """The changes to these types since `built` that no import notices."""
        return ()

    def culprit(self, error: str) -> str | None:
        """The module or library that one of this contract's errors is about, whoever has it."""
        return None

    def is_whole(self, offer: Offer) -> bool:
        """Whether nothing was out of reach, so that the offer may be cached."""
        return True

    def may_use(self, unread: Unread, offer: Offer) -> bool:
        """Whether a binary that could not be read may need something of this provider."""
        return True

    def varies_with_python(self, need: Need) -> bool:
        """Whether only a provider for the consumer's own Python can settle the need."""
        return False

    def is_empty(self, offer: Offer) -> bool:
        return not offer

    def has_binaries(self, offer: Offer) -> bool:
        """Whether the package holds anything that this contract could compare."""
        return not self.is_empty(offer)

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
        if self.name not in snapshot.loaded:
            snapshot.loaded[self.name] = self._converted(snapshot)
        offer: Offer = snapshot.loaded[self.name]
        return offer

    def _converted(self, snapshot: Snapshot) -> Offer:
        try:
            offer: Offer = msgspec.convert(snapshot.contracts[self.name], self.offer_type)
        except msgspec.ValidationError as error:
            cause = f"the snapshot of {snapshot.label} is not valid for {self.name} ({error})"
            raise AbipinError(cause, "save it again") from None
        return offer
