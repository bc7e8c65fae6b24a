"""The public functions, as docs/reference/api.md shows them."""

import re
import subprocess
import sys

import pytest

import abipin
from support import ROOT
from support.packages import build_wheel


@pytest.mark.portable
def test_the_four_functions(toy, isolated_env, tmp_path):
    old, new = (build_wheel(isolated_env, "toy", v, toy["toy", v]) for v in ("1.0", "2.0"))
    user = build_wheel(tmp_path / "dependents", "user", "1", toy["user", "1.0"], ["toy"])

    [need] = abipin.needs(user).needs
    assert isinstance(need, abipin.Need)
    assert (need.module, need.symbol, need.signature) == ("toy.api", "twice", "int (int)")

    report = abipin.check(user, "pypi:toy")
    assert [(fit.version, fit.verdict) for fit in report.results] == [
        ("1.0", "ok"),
        ("2.0", "fails"),
    ]
    assert (report.range.pep440, report.exit_code) == (">=1.0,<2.0", 1)
    assert [fit.version in report.range for fit in report.results] == [True, False]

    [finding] = abipin.diff(old, new).findings
    assert (finding.rule, finding.new) == ("signature-changed", "long (long)")

    [judgement] = abipin.audit(user.parent, provider="toy", packages="user").judgements
    assert (judgement.dependent.name, judgement.verdict) == ("user", "fails")


def test_errors_have_their_fix_apart(isolated_env):
    with pytest.raises(abipin.AbipinError) as raised:
        abipin.needs("absent.whl")
    assert raised.value.cause == "absent.whl: no such file"
    assert raised.value.fix.startswith("give a path")
    with pytest.raises(TypeError, match="pyton"):
        abipin.needs("absent.whl", pyton="3.12")


def test_a_call_does_not_load_the_audit_or_the_command_line():
    code = "import sys, abipin; abipin.check, abipin.Fit; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"abipin.auditing", "abipin.cli", "yaml", "asyncio"}.intersection(loaded)


def test_every_public_name_is_there_and_documented():
    manual = (ROOT / "docs/reference/api.md").read_text()
    for name in abipin.__all__:
        assert callable(getattr(abipin, name)) and re.search(
            rf"^### (abipin\.)?{name}$", manual, re.M
        ), name


@pytest.mark.portable
def test_what_would_check_nothing_is_refused(toy, isolated_env):
    user = build_wheel(isolated_env, "user", "1", toy["user", "1.0"], ["toy"])
    with pytest.raises(abipin.AbipinError, match="no release to check against"):
        abipin.check(user, [])
    with pytest.raises(abipin.AbipinError, match="nothing in it is, or depends on, tyo"):
        abipin.audit(isolated_env, provider="tyo")
    with pytest.raises(TypeError, match="python is a string"):
        abipin.needs(user, python=3.10)
