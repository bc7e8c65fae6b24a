"""The kinds of binary contract between a provider and its consumers.

To add a kind, subclass `Contract` and list an instance here. Every command then gains it.
"""

from typing import Any

from abipin.contracts.base import Contract
from abipin.contracts.cython import Cython

CONTRACTS: list[Contract[Any]] = [Cython()]
