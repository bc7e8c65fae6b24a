"""Release automation for Cython providers, with pins read off the binaries.

The names in `__all__` are the public API; see docs/reference/api.md. All else is private.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    pass

__version__ = "0.1.0"
__all__ = [
    *("needs", "check", "diff", "audit", "AbipinError", "Needs", "Need", "CheckReport", "Fit"),
    *("Diff", "Audit", "Judgement", "Finding", "VersionRange"),
]


def __getattr__(name: str) -> object:
    """Load the API on first use, so that the command starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'abipin' has no attribute '{name}'")
    import importlib

    return getattr(importlib.import_module("abipin.api"), name)
