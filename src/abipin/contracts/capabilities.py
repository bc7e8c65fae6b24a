"""What a contract can do beyond its core. It subclasses the capabilities that it has."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from abipin.contracts.base import Contract, Offer
from abipin.contracts.linked import Linked
from abipin.contracts.needs import Need, Needs
from abipin.files import Contents
from abipin.findings import Finding
from abipin.packages.package import LocalPackage

Types = Collection[tuple[str, str]]  # each by its module and name
# Which types count as used: those that a need names, also any that an opaque pointer may hide,
# or also the enums, constants and inline functions, which leave no trace in a binary.
Reach = Literal["named", "opaque", "untraced"]
# How near the releases that were read are to the one that a consumer was built against.
Confidence = Literal["none", "weak", "strong"]


@dataclass(frozen=True)
class Binary:
    """One extension module of a consumer, or a library of it that uses Python's C API."""

    module: str  # or the library's path
    data: Contents
    platform: str  # chooses the part of a universal binary
    own_modules: Collection[str] = ()  # its package's, which it need not look into
    is_module: bool = True


class ReadsBinaries(Contract[Offer]):
    """Finds needs in one extension module at a time, which is done in a child process in audits."""

    decodes = False  # whether that may decode machine code
    reads_libraries = False  # whether it is also given the libraries that use Python's C API

    @abstractmethod
    def needs(self, binary: Binary) -> Needs:
        """Read what a binary needs. None of its code may run."""


class ReadsPackages(Contract[Offer]):
    """Finds needs in a package as a whole. It is given pure-Python packages too."""

    @abstractmethod
    def package_needs(self, package: LocalPackage, linked: Linked) -> Needs:
        """Read what a package needs, each need with its users. None of its code may run."""


class ImportsProvider(Contract[Offer]):
    """Learns an offer by importing the modules that needs name. Other offers are only read."""

    @abstractmethod
    def failures(self, offer: Offer) -> Mapping[str, str]:
        """Why each module that could not be imported or read could not."""

    @abstractmethod
    def not_imported(self, offer: Offer) -> Collection[str]:
        """The modules that the provider ships, and that nobody tried to import."""

    @abstractmethod
    def varies_with_python(self, need: Need) -> bool:
        """Whether only a provider for the consumer's own Python can settle the need."""


class LinksLibraries(Contract[Offer]):
    """Has needs that a loader binds, so meeting them shows only that a binary loads.

    A need without a symbol is of a library. One without a module may be any library's.
    """

    @abstractmethod
    def may_claim(self, need: Need, offer: Offer) -> bool:
        """Whether another release, a witness, may show that an unclaimed need is the provider's."""

    @abstractmethod
    def presume(self, need: Need, offers: Sequence[Offer], confidence: Confidence) -> bool | None:
        """Whether a need that no witness claims is the provider's; None if that is in doubt."""

    @abstractmethod
    def doubts(self, needs: Sequence[Need], built: Offer, offer: Offer) -> Iterable[Finding]:
        """What may stop needs that are met from loading, where the witness offers `built`."""

    @abstractmethod
    def has_library(self, library: str, offer: Offer) -> bool:
        """Whether the provider has a library of exactly this name."""

    @abstractmethod
    def is_named_after(self, package: str, library: str) -> bool:
        """Whether a package's name suggests that it holds the library."""

    @abstractmethod
    def is_runtime(self, library: str) -> bool:
        """Whether the library is a C or C++ runtime, which has no symbol without a version."""

    @abstractmethod
    def is_of_the_system(self, library: str) -> bool:
        """Whether a wheel may expect the system to have the library."""


class ComparesTypes(Contract[Offer]):
    """Compares the types that a consumer has compiled in, which no import or loader checks."""

    @abstractmethod
    def types_in_reach(self, needs: Sequence[Need], built: Offer, reach: Reach) -> Types:
        """The types that these needs expose."""

    @abstractmethod
    def type_changes(self, types: Types, built: Offer, offer: Offer) -> Iterable[Finding]:
        """The changes to these types since `built`."""

    @abstractmethod
    def declaring_modules(self, offer: Offer) -> Collection[str]:
        """The modules whose declarations were read, which another release is asked for too."""


class DescribesSymbols(Contract[Offer]):
    """Knows what lies behind the symbols that a loader binds by their names alone."""

    declares_types = False  # whether it knows their whole types, or only something of them

    @abstractmethod
    def describes(self, needs: Sequence[Need], offer: Offer) -> bool:
        """Whether the offer says anything of these symbols that another release might not."""

    def lacks_types(self, offer: Offer) -> bool:
        """Whether the library's types are not here, so that another package may have them."""
        return self.declares_types and self.is_empty(offer)

    def tells_more(self, offer: Offer, lacking: Offer) -> bool:
        """Whether another package's offer should stand in for one that lacks the types."""
        return not (self.is_empty if self.is_empty(lacking) else self.lacks_types)(offer)

    @abstractmethod
    def symbol_changes(
        self, needs: Sequence[Need], built: Offer, offer: Offer
    ) -> Iterable[Finding]:
        """A warning for each change since `built` that these symbols reach, and any doubts."""


class ExplainsErrors(Contract[Offer]):
    """Knows the errors that a real import gives when one of its needs is not met."""

    @abstractmethod
    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        """The finding for an error, if it is this contract's and about one of `packages`."""

    @abstractmethod
    def culprit(self, error: str) -> str | None:
        """The module or library that one of this contract's errors is about, whoever has it."""


class NumbersItsAbi(Contract[Offer]):
    """Has needs that are numbers, which tell of the fitting releases without reading any."""

    @abstractmethod
    def bounds(self, needs: Sequence[Need], findings: Sequence[Finding], version: str) -> list[str]:
        """PEP 440 bounds on a release that fits, from the needs and the findings on `version`."""

    @abstractmethod
    def on_demand(self, needs: Sequence[Need]) -> Collection[str]:
        """The modules that were built for a later release than the rest, as optional ones are."""
