"""Many files are read in one child process, and a bad one costs only its own result."""

import pytest

from abipin.compat import needs
from abipin.compat.needs import ReadJob, read_apart, read_job
from abipin.contracts import CONTRACTS
from support.crashing_contract import Crashing
from support.packages import build_wheel

pytestmark = pytest.mark.portable


def test_a_crash_or_a_stall_spares_the_rest_of_the_batch(offline, tmp_path, monkeypatch):
    texts = ["wants a:red", "crash", "wants a:blue", "stall", "wants a:green"]
    wheels = [build_wheel(tmp_path, "w", str(n), {"m.so": text}) for n, text in enumerate(texts)]
    jobs = [ReadJob(str(each), contracts=("colours",)) for each in wheels]
    monkeypatch.setattr(needs, "READ_TIMEOUT", 2)
    CONTRACTS.append(Crashing())
    try:
        results = read_apart(jobs)
        monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path / "another"))
        assert results[::2] == [read_job(each) for each in jobs[::2]]
    finally:
        CONTRACTS.pop()
    assert [each.needs[0].symbol for each in results[::2]] == ["red", "blue", "green"]
    assert "exited with 9" in str(results[1]) and "time limit" in str(results[3])
