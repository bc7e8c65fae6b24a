"""Starting a probe: a stand-alone script that imports foreign code, and may use no network.

This file is also the script that starts it, under a Python that may be as old as 3.6.
"""

import gc
import os
import runpy
import sys
from pathlib import Path


def probe_command(python: Path, probe: Path, *arguments: Path) -> "list[str | Path]":
    """The command that runs a probe, isolated from the user's settings."""
    from abipin.cache import cache_root  # which the script's own Python does not have

    # Bytecode is left only in abipin's own environments.
    options = "-I" if python.is_relative_to(cache_root()) else "-IB"
    return [python, options, Path(__file__), probe, *arguments]


def _refuse_network(event: str, arguments: object) -> None:
    """Refuse connections, for systems where the OS cannot take the network away."""
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise OSError("abipin allows no network during an import")


if __name__ == "__main__":
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_refuse_network)
    # A probe only imports: it has no use for a pool of spinning threads, and little garbage.
    os.environ["OMP_NUM_THREADS"] = "1"
    gc.set_threshold(100_000)
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
