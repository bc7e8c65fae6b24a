"""What the patch tests and the patch benchmark share."""

import random
import tarfile
from collections import Counter

import zstandard

from abipin.errors import AbipinError
from abipin.patches.engine import generate
from abipin.patches.lint import lint
from abipin.patches.rules import load_rules
from support.packages import record, repodata_of

EVERY_FEATURE = """\
if: &base
  name: app
  version_in: ["1.2.*", "2.0"]
  version_lt: "2.0"
  timestamp_lt: 1700000000000
  has_depends: lib?( *)
then:
  - tighten_depends: {name: lib, upper_bound: "2.1"}
  - relax_exact_depends: {name: old, max_pin: x.x}
  - add_constrains: ["${name}-data ${version}", extra]
  - remove_depends: gone
---
if:
  <<: {build_number_le: 3, timestamp_lt: 1700000000000}
  subdir_in: [noarch, linux-*]
then:
  - replace_depends:
      old: old *
      new: ${old},!=1.0.1
  - loosen_depends: {name: "li[a-c]", max_pin: x}
  - rename_constrains: {old: lib, new: lib2}
  - add_track_features: y
"""
_SPLINTERS = [
    *(bytes([byte]) for byte in b"\t\n\0 \"'[]{}:,-#*&!$|?.~1"),
    *(
        b"\n---\n",
        b"*base",
        b"!!int ",
        b"!!binary ",
        b"!!set ",
        b"<<: ",
        b"null",
        b".inf",
        b"[z-a]",
    ),
    *(b"2020-13-45", b"not_", b"${old}", b"\\ud800", b"\xef\xbb\xbf", b"\xff\xfe", b"[" * 500),
]


def unpack_rules(archive, target):
    """conda-forge's rule files, from the reference data; returns their folder."""
    with zstandard.open(archive, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(target, filter="data")
    return target / "patch_yaml"


def mutated_rules(data, chance):
    """`data` after a few of the accidents that befall text files."""
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 1, 3])):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice([0, 0, 1, 5, 40])
        elsewhere = chance.randrange(len(data) + 1)
        pieces = [
            b"",
            chance.randbytes(1),
            data[elsewhere : elsewhere + 30],
            *[chance.choice(_SPLINTERS)] * 3,
        ]
        data[start:end] = chance.choice(pieces)
    return bytes(data[: chance.randrange(len(data) + 1)] if chance.random() < 0.1 else data)


def fuzz_rule_files(folder, rounds, seed=0):
    """Lint and run mutated_rules rule files; count how each ended. Any other exception is a bug."""
    chance = random.Random(seed)
    path, endings = folder / "fuzzed.yaml", Counter()
    repodata = repodata_of(
        record("app", "1.2.3", ["lib >=1.2,<3.0a0", "old 1.0 h0", "gone"], track_features="x"),
        record("app", "1.1.1w", ["lib <3,>=1"], constrains=["lib"]),
    )
    for _ in range(rounds):
        path.write_bytes(mutated_rules(EVERY_FEATURE.encode(), chance))
        errors = [each for each in lint(path, [("noarch", repodata)]) if each.severity == "error"]
        try:
            generate(load_rules(path), repodata, "noarch")
            endings["ran"] += 1
        except AbipinError as error:
            assert errors, f"lint passed {path.read_bytes()}, which gives: {error}"
            endings["refused"] += 1
    return endings
