"""A first `check` against many releases whose wheels are at hand, and what it leaves in the cache.

The baseline unzips each wheel, and imports the one module that the consumer needs. Name `line` or
`tenfold` to run only that part.
"""

import json
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

from abipin.cache import cache_root
from abipin.config.load import load_project
from abipin.platforms import Cell, host_platform
from abipin.process import network_jail
from abipin.sources.refs import Selection, choose_file, parse_ref, resolve
from abipin.sources.releases import releases
from abipin.toolchain.environments import install_into
from abipin.toolchain.pythons import find_python
from measuring import ROUNDS, abipin, cost_of, middle

CONSUMER, PYTHON, MODULE = "pypi:rmm-cu12==24.12.0", "3.10", "cuda.ccudart"
LINE = "pypi:cuda-python>=12,<13"
AT_HAND = ("downloads", "listings", "tools")


def by_hand(wheels, folder):
    """The CPU time of unzipping and importing. Installing the requirements is not counted."""
    install_into(folder / "required", Cell(host_platform(), PYTHON), ["cython", "cuda-pathfinder"])
    python, cpu = find_python(PYTHON).executable, 0.0
    for wheel in wheels:
        site = folder / "site"
        cpu += cost_of("unzip", "-q", wheel, "-d", site).succeeded().cpu
        code = f"import site; site.addsitedir({str(site)!r}); import {MODULE}"
        env = {"PYTHONPATH": folder / "required"}
        cpu += cost_of(*network_jail(), python, "-c", code, env=env).succeeded().cpu
        cpu += cost_of("rm", "-r", site).cpu
    return cpu


def first_check(against, wheels, folder):
    """The ratio to the baseline, the baseline, both runs' costs, and the megabytes left behind."""
    cache = folder / "cache"
    for area in (each for each in AT_HAND if (cache_root() / each).exists()):
        shutil.copytree(cache_root() / area, cache / area, copy_function=os.link, symlinks=True)
    options = [word for each in against for word in ("--against", each)]
    command = ("check", CONSUMER, "--python", PYTHON, *options, "--json")
    first, second = (abipin(*command, env={"ABIPIN_CACHE_DIR": cache}) for _ in range(2))
    verdicts = [each["verdict"] for each in json.loads(first.output)["results"]]
    assert len(verdicts) == len(wheels) and "unknown" not in verdicts, verdicts
    left = (p for p in cache.rglob("*") if p.relative_to(cache).parts[0] not in AT_HAND)
    megabytes = sum(path.stat().st_size for path in left if path.is_file()) / 1e6
    floor = by_hand(wheels, folder)
    return first.cpu / floor, floor, first, second, megabytes


def bench_first_check(against, wheels, folder, rounds):
    """Each round has its own baseline, since the machine's speed drifts."""
    measured = [first_check(against, wheels, folder / f"round-{n}") for n in range(rounds)]
    ratio, floor, first, second, megabytes = middle(measured)
    ratios = ", ".join(f"{each[0]:.2f}" for each in measured)
    print(f"{len(wheels)} releases (targets: 1.5 times, and 5 MB a release)")
    print(f"  unzip and import  {floor:6.2f} s CPU")
    print(f"  first check       {first}   {ratio:.2f} times (rounds: {ratios})")
    print(f"  second check      {second}")
    print(f"  left in the cache {megabytes / len(wheels):6.2f} MB a release", flush=True)


def copies(wheels, count, folder):
    """Wheels with the same files and another hash. They share their parsed .pxd files."""
    for number in range(count):
        (folder / str(number)).mkdir()
        for wheel in wheels:
            copy = Path(shutil.copy(wheel, folder / str(number)))
            with zipfile.ZipFile(copy, "a") as archive:
                archive.comment = b"copy %d" % number
            yield copy


def share_of_binaries(wheels):
    """What fetching byte ranges could not spare, since the native contract reads every binary."""
    members = [each for wheel in wheels for each in zipfile.ZipFile(wheel).infolist()]
    binary = sum(each.compress_size for each in members if each.filename.endswith(".so"))
    return binary / sum(each.compress_size for each in members)


if __name__ == "__main__":
    selection = Selection(PYTHON, project=load_project())
    resolve(CONSUMER, selection)
    files = (choose_file(each.files, selection) for each in releases(parse_ref(LINE), selection))
    line = [file.fetch().path for file in files if file]
    print(f"binaries are {share_of_binaries(line):.0%} of these wheels")
    for part in sys.argv[1:] or ("line", "tenfold"):
        with tempfile.TemporaryDirectory(dir=cache_root().parent) as name:
            if part == "line":
                bench_first_check([LINE], line, Path(name), ROUNDS)
            else:
                many = list(copies(line, 10, Path(name)))
                bench_first_check(many, many, Path(name), rounds=1)
