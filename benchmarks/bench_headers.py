"""A first `diff` of two libraries' headers, beside abicheck. Both have their front end at hand.

abipin starts from the two packages, with nothing of them in its cache. abicheck is given the
unpacked library and the headers to read. ABICHECK may name a folder that has it installed.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

from abipin.cache import cache_root
from abipin.packages import archives
from abipin.platforms import host_platform
from abipin.sources.refs import Selection, resolve
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.front_end import front_end
from measuring import abipin, cost_of, median, middle

ABICHECK = "abicheck==0.7.0"
# The releases, abicheck's library and header, the rounds, and the share of its time to stay below.
PAIRS = {
    "svt-av1": (("0.8.7", "0.9.1"), "libSvtAv1Enc.so*", "svt-av1/EbSvtAv1Enc.h", 3, 1 / 2),
    "azure-core-cpp": (("1.10.3", "1.11.1"), "libazure-core.so*", "azure/core.hpp", 1, 1 / 10),
}


def peer(folder):
    """abicheck's program, installed if need be."""
    home = Path(os.environ.get("ABICHECK") or folder / "abicheck")
    if not home.exists():
        cost_of(sys.executable, "-m", "uv", "venv", home).succeeded()
        cost_of(sys.executable, "-m", "uv", "pip", "install", "-p", home, ABICHECK).succeeded()
    return home / "bin/abicheck"


def first_diff(files, *options):
    with tempfile.TemporaryDirectory() as cache:
        Path(cache, "tools").symlink_to(cache_root() / "tools")
        env = {"ABIPIN_CACHE_DIR": cache, "ABIPIN_CACHE_LIMIT": "none"}
        cost = abipin("diff", *files, *options, env=env)
    assert cost.code in (0, 1), cost.output
    return cost


def first_comparison(program, roots, library, header):
    libraries = [next(root.glob(f"lib/{library}")) for root in roots]
    options = []
    for side, root in zip(("old", "new"), roots, strict=True):
        options += ["-H", f"{side}={root}/include/{header}", "-I", f"{side}={root}/include"]
    path = f"{tool_environment('castxml') / 'bin'}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as home:
        env = {"PATH": path, "HOME": home, "XDG_CACHE_HOME": home}
        cost = cost_of(program, "compare", *libraries, *options, env=env, cwd=home)
    assert cost.code in (2, 4), cost.output
    return cost


def unpacked(file, folder):
    root = folder / file.name
    for member in archives.members(file):
        member.copy_to(root / member.name)
    return root


def downloaded(name, versions):
    selection = Selection(channels=("conda-forge",))
    return [resolve(f"conda:{name}={each}", selection).path for each in versions]


def show_a_pair_without_headers():
    files = downloaded("libzlib", ("1.2.13", "1.3.1"))
    print("libzlib 1.2.13 and 1.3.1, which have no headers")
    for contract in ("native", "headers"):  # the second brings the first with it
        print(f"  {contract:8} {median(partial(first_diff, files, '--contract', contract))}")


def is_fast_enough(name, folder):
    versions, library, header, rounds, share = PAIRS[name]
    files = downloaded(name, versions)
    roots, program = [unpacked(each, folder) for each in files], peer(folder)
    ours = middle([first_diff(files) for _ in range(rounds)])
    theirs = middle([first_comparison(program, roots, library, header) for _ in range(rounds)])
    assert ours.code == 1, ours.output
    print(f"{name} {' and '.join(versions)}\n  abipin   {ours}\n  abicheck {theirs}")
    print(f"  {ours.cpu / theirs.cpu:.2f} of its CPU time; at most {share:.2f} is wanted")
    return ours.cpu <= share * theirs.cpu


if __name__ == "__main__":
    front_end(host_platform())
    show_a_pair_without_headers()
    with tempfile.TemporaryDirectory() as scratch:
        held = [is_fast_enough(name, Path(scratch)) for name in sys.argv[1:] or PAIRS]
    sys.exit(not all(held))
