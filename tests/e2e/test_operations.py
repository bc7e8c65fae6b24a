"""Whatever is done to a destination in whatever order, what it serves stays safe and whole.

benchmarks/bench_operations.py plays more and longer sequences.
"""

import itertools

import pytest

from support.operations import BucketSite, play
from support.servers import S3_KEYS
from support.site import Site

pytestmark = pytest.mark.long


def test_in_a_folder(offline, toy, tmp_path):
    roots = (tmp_path / str(number) for number in itertools.count())
    endings = play(lambda: Site(next(roots), toy), runs=8, steps=15, chosen_seed=1)
    assert endings["publish", "done"] > 8  # each sequence starts with one


def test_in_a_bucket(toy, s3, demo, tmp_path, monkeypatch):
    for name, value in S3_KEYS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("ABIPIN_OFFLINE")  # under which the solver does not ask even loopback
    roots = (tmp_path / f"run{number}" for number in itertools.count())
    endings = play(lambda: BucketSite(next(roots), toy, s3), runs=4, steps=15, chosen_seed=1)
    assert endings["publish", "done"] >= 4  # each sequence starts with one
