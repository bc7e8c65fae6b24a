"""The kinds of binary contract between a provider and its consumers.

To add a kind, subclass `Contract` and list an instance here. Every command then gains it.
"""

from collections.abc import Collection
from typing import Any

from abipin.contracts.base import Contract
from abipin.contracts.cython import Cython
from abipin.contracts.native import Native
from abipin.contracts.numpy import Numpy
from abipin.contracts.snapshot import Snapshot
from abipin.errors import AbipinError
from abipin.text import suggest

CONTRACTS: list[Contract[Any]] = [Cython(), Native(), Numpy()]


def contract_named(name: str) -> Contract[Any]:
    for contract in CONTRACTS:
        if contract.name == name:
            return contract
    raise AbipinError(f"'{name}' is not a contract", suggest(name, (c.name for c in CONTRACTS)))


def chosen(names: Collection[str] | None) -> list[Contract[Any]]:
    """The contracts with these names; with None, all."""
    return [each for each in CONTRACTS if names is None or each.name in names]


def has_binaries(snapshot: Snapshot) -> bool:
    """Whether any contract has something to compare in a release."""
    offers = ((contract, contract.load(snapshot)) for contract in CONTRACTS)
    return any(offer is not None and contract.has_binaries(offer) for contract, offer in offers)
