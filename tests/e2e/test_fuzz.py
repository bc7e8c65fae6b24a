import pytest

from support.fuzz import fuzz_packages


@pytest.mark.portable
def test_a_mutated_package_is_refused_or_read_and_never_passed(isolated_env, tmp_path):
    endings = fuzz_packages(tmp_path, 60)
    assert endings["refused"] and endings["fails"]
    assert set(endings) <= {"refused", "fails", "unknown"}
