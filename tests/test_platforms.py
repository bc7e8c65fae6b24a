"""Which wheel is preferred, and which Python a conda package is for."""

import pytest

from abipin import platforms
from abipin.platforms import conda_python, host_platform, nearest_python, wheel_rank

TAGS = ("any", "linux_x86_64", "manylinux1_x86_64", "manylinux2014_x86_64", "manylinux_2_28_x86_64")


@pytest.mark.parametrize(
    ("glibc", "best"), [((2, 36), TAGS[4]), ((2, 27), TAGS[3]), ((2, 4), TAGS[1])]
)
def test_the_newest_wheel_that_this_machine_runs_is_preferred(monkeypatch, glibc, best):
    monkeypatch.setattr(platforms, "_host_glibc", lambda: glibc)
    assert max(TAGS, key=lambda tag: wheel_rank(f"a-1-py3-none-{tag}.whl", host_platform())) == best
    assert max(TAGS, key=lambda tag: wheel_rank(f"a-1-py3-none-{tag}.whl", "other-64")) == TAGS[4]


@pytest.mark.parametrize(
    ("depends", "build"), [(["python 2.7*"], "0"), (["python >=2.7,<2.8.0a0"], "1"), ([], "py27_0")]
)
def test_a_build_for_python_2_is_not_for_any_python(depends, build):
    assert conda_python(depends, build) == ("2.7", False)
    assert conda_python(["python >=2.7"], "py_0") == (None, True)
    assert nearest_python(["2.7", "3.6"], "3.7") == "3.6"
