"""The capability of a contract that knows a release's public names, and its two findings."""

from abc import abstractmethod
from collections.abc import Collection, Sequence

from abipin.contracts.base import Inspection, Offer
from abipin.contracts.capabilities import ImportsProvider
from abipin.findings import MODULE_MISSING, NAME_MISSING, RESTORE, UNKNOWN, Finding
from abipin.packages.package import LocalPackage, Package

_UNSETTLED = "It is gone unless it is made at run time, and the release could not be asked."


class ListsNames(ImportsProvider[Offer]):
    """Lists the names that Python code may take from a release. Each is given dotted."""

    @abstractmethod
    def has(self, name: str, offer: Offer) -> bool | None:
        """Whether the release has a name; None if only asking it can tell."""

    @abstractmethod
    def ask(
        self, names: Sequence[str], package: LocalPackage, inspection: Inspection
    ) -> dict[str, bool]:
        """Whether the installed release has each name. One is left out if it did not import."""

    @abstractmethod
    def used_by(self, package: Package, names: Collection[str]) -> dict[str, list[str]]:
        """Those of the names that a package's source relies on, each with the modules that do."""


def loss(module: str, symbol: str | None) -> Finding:
    """The finding that a module, or a name in it, is gone."""
    if symbol is None:
        cause = "Consumers that use it fail with ModuleNotFoundError."
        return Finding(MODULE_MISSING, "break", module, cause=cause, fix=RESTORE)
    cause = "Python code that uses it fails with ImportError or AttributeError."
    return Finding(NAME_MISSING, "break", module, symbol, cause=cause, fix=RESTORE)


def possible_loss(module: str, symbol: str | None) -> Finding:
    """The finding that a module or a name is gone, unless asking the release shows otherwise."""
    fix = "Give the package itself, where it can be imported, or declare the break in abipin.toml."
    return Finding(UNKNOWN, "warning", module, symbol, cause=_UNSETTLED, fix=fix)


def is_of_a_name(finding: Finding) -> bool:
    """Whether a finding is that a Python name is lost, or may be."""
    return finding.rule == NAME_MISSING or is_possible_loss(finding)


def is_possible_loss(finding: Finding) -> bool:
    """Whether `possible_loss` made the finding."""
    return finding.cause.endswith(_UNSETTLED)
