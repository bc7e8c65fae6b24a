"""Mutated wheels and conda packages, through what `check` does with them."""

import random
from collections import Counter

from abipin.compat.needs import read_needs
from abipin.errors import AbipinError
from abipin.packages.package import open_artifact
from abipin.packages.snapshot import load_snapshot
from support.cython import (
    BASE,
    SUFFIX,
    compiled,
    consumer_source,
    judged,
    saved_snapshot,
    translate,
)
from support.packages import add_conda, build_wheel


def mutated(data, chance):
    """Changed, cut or holed, most often near the ends, where an archive keeps its structure."""
    data = bytearray(data)
    start, end = chance.choice([(0, 200), (len(data) - 1200, len(data)), (0, len(data))])
    for _ in range(chance.choice([1, 1, 3, 20])):
        place = chance.randrange(start, end) % len(data)
        match chance.randrange(10):
            case 0:
                return bytes(data[:place])
            case 1:
                del data[place : place + chance.randrange(1, 40)]
            case _:
                data[place] = chance.choice([0, 0xFF, chance.randrange(256)])
    return bytes(data)


def fuzz_packages(folder, rounds, seed=0):
    """How the checks ended. The consumer fails with this provider, so any `ok` is a wrong one."""
    source = translate(folder, "user", consumer_source(["area", "count"]), BASE.declarations())
    files = {f"user{SUFFIX}": compiled(source, "-O0")}
    packages = [
        build_wheel(folder, "user", "1.0", files),
        add_conda(folder, "user", "1.0", (), files),
    ]
    originals = {path: path.read_bytes() for path in packages}
    provider = load_snapshot(saved_snapshot(folder, "2.0", {"area": "void ()", "count": "void ()"}))
    chance, endings = random.Random(seed), Counter()
    for _ in range(rounds):
        for path, original in originals.items():
            path.write_bytes(mutated(original, chance))
            try:
                endings[judged(read_needs(open_artifact(path)), provider).verdict] += 1
            except AbipinError:
                endings["refused"] += 1
    return endings
