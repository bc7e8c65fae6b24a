"""abipin objects to a change in a .pxd exactly where a consumer of the old one runs otherwise."""

import os

import pytest

from support.native import only_on_linux
from support.pxd_changes import try_changes, try_header_changes

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")]


def test_every_change_is_judged_as_its_real_run_turns_out(isolated_env, tmp_path):
    outcomes = try_changes(tmp_path, seed=0)
    assert {each.is_listed_harmless for each in outcomes} == {True, False}
    assert [each for each in outcomes if not each.is_right] == []


@only_on_linux
def test_so_is_every_change_in_a_header_behind_it(tmp_path, monkeypatch):
    (tmp_path / "wheels").mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    outcomes = try_header_changes(tmp_path, seed=0)
    assert {each.is_listed_harmless for each in outcomes} == {True, False}
    assert [each for each in outcomes if not each.is_right] == []
