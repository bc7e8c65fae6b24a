"""The kinds of binary contract between a provider and its consumers.

To add a kind, subclass the capabilities that it has, and list an instance here.
Every command then gains it.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

from abipin.contracts.base import Contract
from abipin.contracts.capabilities import DescribesSymbols, ImportsProvider, LinksLibraries
from abipin.contracts.cython import Cython
from abipin.contracts.headers import Headers
from abipin.contracts.names import LooksUpNames
from abipin.contracts.native import Native
from abipin.contracts.needs import Needs
from abipin.contracts.numpy import Numpy
from abipin.contracts.public import ListsNames
from abipin.contracts.python import Python
from abipin.contracts.python.public import PublicNames
from abipin.errors import AbipinError
from abipin.packages.snapshot import Snapshot
from abipin.text import suggest

CONTRACTS: list[Contract[Any]] = [Cython(), Native(), Headers(), Numpy(), Python(), PublicNames()]

C = TypeVar("C", bound=Contract[Any])


def contract_named(name: str) -> Contract[Any]:
    """The contract with this name. Raises, with the nearest name, if there is none."""
    for contract in CONTRACTS:
        if contract.name == name:
            return contract
    raise AbipinError(f"'{name}' is not a contract", suggest(name, (c.name for c in CONTRACTS)))


def named_contracts(names: Iterable[str]) -> tuple[str, ...]:
    """The contracts that a user's choice stands for. Types are reached through linked symbols."""
    found = [contract_named(name) for name in names]
    if any(isinstance(each, DescribesSymbols) for each in found):
        found += capable(LinksLibraries)
    if any(isinstance(each, LooksUpNames) for each in found):  # which are two sides of one thing
        found += capable(ListsNames)
    return tuple(dict.fromkeys(each.name for each in found))


def chosen(names: Collection[str] | None) -> list[Contract[Any]]:
    """The contracts with these names; with None, all."""
    return [each for each in CONTRACTS if names is None or each.name in names]


def capable(capability: type[C], names: Collection[str] | None = None) -> list[C]:
    """Those of the contracts with these names, or of all, that have a capability."""
    return [each for each in chosen(names) if isinstance(each, capability)]


def offers_in(snapshot: Snapshot, contracts: Iterable[C]) -> Iterator[tuple[C, Any]]:
    """Each of the contracts that the snapshot has an offer for, with that offer."""
    return ((each, offer) for each in contracts if (offer := each.load(snapshot)) is not None)


def import_failures(snapshot: Snapshot) -> dict[str, str]:
    """Why each module of a release that could not be imported or read could not."""
    offers = offers_in(snapshot, capable(ImportsProvider))
    return {name: why for each, offer in offers for name, why in each.failures(offer).items()}


def not_imported(snapshot: Snapshot) -> set[str]:
    """The modules that a release ships, and that nobody tried to import for the snapshot."""
    offers = offers_in(snapshot, capable(ImportsProvider))
    return {name for each, offer in offers for name in each.not_imported(offer)}


def modules_to_import(taken: Needs) -> frozenset[str]:
    """The provider's modules that have to be imported to judge these needs."""
    importing = {each.name for each in capable(ImportsProvider)}
    return frozenset(need.module for need in taken.needs if need.contract in importing)


def only_loads(taken: Needs) -> bool:
    """Whether meeting these needs shows no more than that the binaries load."""
    return bool(capable(LinksLibraries, taken.contracts))


def has_binaries(snapshot: Snapshot) -> bool:
    """Whether any contract has something to compare in a release."""
    return any(each.has_binaries(offer) for each, offer in offers_in(snapshot, CONTRACTS))
