"""Release automation for Cython providers, with pins read off the binaries.

The names in `__all__` are the public API; see docs/reference/api.md. All else is private.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from abipin.api import audit, check, diff, needs
    from abipin.auditing.model import Audit, Judgement
    from abipin.checking.check import CheckReport
    from abipin.compat.diff import Diff
    from abipin.compat.judge import Fit
    from abipin.contracts.needs import Need, Needs
    from abipin.errors import AbipinError
    from abipin.findings import Finding
    from abipin.versions import VersionRange

__version__ = "0.1.0"
__all__ = [  # noqa: RUF022 (in the order of the reference)
    "needs", "check", "diff", "audit", "AbipinError", "Needs", "Need", "CheckReport", "Fit", "Diff",
    "Audit", "Judgement", "Finding", "VersionRange",
]  # fmt: skip

_MODULES = {
    "api": ("needs", "check", "diff", "audit"),
    "auditing.model": ("Audit", "Judgement"),
    "checking.check": ("CheckReport",),
    "compat.diff": ("Diff",),
    "compat.judge": ("Fit",),
    "contracts.needs": ("Need", "Needs"),
    "errors": ("AbipinError",),
    "findings": ("Finding",),
    "versions": ("VersionRange",),
}


def __getattr__(name: str) -> object:
    """Import each name on first use, so that a command or a call loads only what it needs."""
    import importlib

    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"abipin.{module}"), name)
    raise AttributeError(f"module 'abipin' has no attribute '{name}'")
