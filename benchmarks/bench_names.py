"""A pure-Python consumer against ten releases of its provider, with the wheels at hand.

The baseline installs each release beside the consumer with uv, and imports the consumer.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

from abipin.cache import cache_root
from abipin.process import network_jail
from abipin.sources.refs import Selection, resolve
from measuring import ROUNDS, abipin, cost_of, middle

CONSUMER, MODULE, PROVIDER = "flask==2.1.3", "flask", "werkzeug"
WORKING = ("2.0.3", "2.1.2", "2.2.2", "2.2.3", "2.3.0", "2.3.8")
BROKEN = ("3.0.0", "3.0.6", "3.1.0", "3.1.3")
AT_HAND = ("downloads", "listings", "tools")


def by_hand(folder):
    """The CPU time of installing and importing, with each release in a new environment."""
    uv, cpu = find_uv_bin(), 0.0
    for version in (*WORKING, *BROKEN):
        python = folder / version / "bin" / "python"
        cpu += cost_of(uv, "venv", "-p", sys.executable, folder / version).succeeded().cpu
        wanted = (CONSUMER, f"{PROVIDER}=={version}")
        cpu += cost_of(uv, "pip", "install", "-p", python, *wanted).succeeded().cpu
        imported = cost_of(*network_jail(), python, "-c", f"import {MODULE}")
        assert bool(imported.code) == (version in BROKEN), version
        cpu += imported.cpu
    return cpu


def one_round(folder):
    """The first check's ratio to the baseline, the baseline, and both checks' costs."""
    cache = folder / "cache"
    for area in (each for each in AT_HAND if (cache_root() / each).exists()):
        shutil.copytree(cache_root() / area, cache / area, copy_function=os.link, symlinks=True)
    against = [f"--against=pypi:{PROVIDER}=={version}" for version in (*WORKING, *BROKEN)]
    command = ("check", f"pypi:{CONSUMER}", *against, "--json")
    first, second = (abipin(*command, env={"ABIPIN_CACHE_DIR": cache}) for _ in range(2))
    verdicts = [each["verdict"] for each in json.loads(first.output)["results"]]
    assert verdicts == ["ok"] * len(WORKING) + ["fails"] * len(BROKEN), verdicts
    floor = by_hand(folder)
    return first.cpu / floor, floor, first, second


if __name__ == "__main__":
    for each in (CONSUMER, *(f"{PROVIDER}=={version}" for version in (*WORKING, *BROKEN))):
        resolve(f"pypi:{each}", Selection())
    rounds = int(sys.argv[1]) if sys.argv[1:] else ROUNDS
    with tempfile.TemporaryDirectory(dir=cache_root().parent) as name:
        measured = [one_round(Path(name, f"round-{number}")) for number in range(rounds)]
    ratio, floor, first, second = middle(measured)
    print(f"{CONSUMER} against ten releases of {PROVIDER} (targets: 1 time, and then 1 s)")
    print(f"  install and import {floor:6.2f} s CPU")
    print(f"  first check        {first}   {ratio:.2f} times")
    print(f"  second check       {second}")
