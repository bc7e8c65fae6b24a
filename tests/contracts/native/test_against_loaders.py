"""On random pairs, the verdict is the real loader's. benchmarks/bench_native.py tries more."""

import pytest

from support.emulators import emulator
from support.native import only_on_linux
from support.random_pairs import elf_pair, pe_pair
from support.random_searches import search_pair

pytestmark = [pytest.mark.slow, only_on_linux]


def assert_agreement(pairs):
    wrong = [each for each in pairs if each.verdict != ("ok" if each.loads else "fails")]
    assert not wrong
    assert len(pairs) / 5 < sum(each.loads for each in pairs) < len(pairs) * 4 / 5


def test_elf_pairs_get_the_verdict_of_glibc(offline, tmp_path):
    assert_agreement([elf_pair(seed, tmp_path / str(seed)) for seed in range(80)])


def test_search_paths_and_scopes_get_the_verdict_of_glibc(offline, tmp_path):
    assert_agreement([search_pair(seed, tmp_path / str(seed)) for seed in range(30)])


@pytest.mark.long
def test_pe_pairs_get_the_verdict_of_wine(tmp_path):
    wine = emulator("win-64")
    assert_agreement([pe_pair(seed, tmp_path / str(seed), wine) for seed in range(12)])
