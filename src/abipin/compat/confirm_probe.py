"""Imports the modules named after the output file, and writes down the errors and warnings.

This runs as a script under the pair's own Python, which may be as old as 3.7 and has no abipin.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import warnings
from pathlib import Path


def chain(error: BaseException | None) -> list[str]:
    """The error and those that led to it, since a package may wrap Cython's in its own."""
    lines: list[str] = []
    while error is not None and len(lines) < 20:
        lines.append(" ".join(f"{type(error).__name__}: {error}".split()))
        error = error.__cause__ or error.__context__
    return lines


def main() -> None:
    failed = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name in sys.argv[2:]:
            try:
                importlib.import_module(name)
            except BaseException as error:
                failed[name] = chain(error)
    warned = [f"{each.category.__name__}: {each.message}" for each in caught]
    errors = [line for lines in failed.values() for line in lines]
    outcome = {"errors": errors, "warnings": warned, "failed": failed}
    Path(sys.argv[1]).write_text(json.dumps(outcome))
    os._exit(0)  # threads and exit handlers that the packages started could hang


if __name__ == "__main__":
    main()
