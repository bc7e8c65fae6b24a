"""What the text reports say, where a reader could take it the wrong way."""

import pytest

from abipin.compat.judge import Fit
from abipin.findings import Finding
from abipin.report.check import _result_lines
from abipin.report.judgements import _symbols
from abipin.text import floor_first, with_fix
from support import error_line

PARTIAL = Finding("name-missing", "warning", "toy", cause="the module user.fields does not import")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("toy<13,>=12.9.4", "toy>=12.9.4,<13"),
        ("It has a!=1.5.*,<2,>1; b<3,>=2.0rc1.", "It has a>1,<2,!=1.5.*; b>=2.0rc1,<3."),
        ("toy >=1,<2.0a0, other <3", "toy >=1,<2.0a0, other <3"),
    ],
)
def test_a_range_has_its_floor_first(text, shown):
    assert floor_first(text) == shown


def test_a_cause_and_its_fix_are_two_sentences():
    assert with_fix("toy changed", "pin it") == "toy changed. Pin it."
    assert with_fix("It changed.", "did you mean 'x'?") == "It changed. Did you mean 'x'?"
    assert with_fix("", "Pin it.") == "Pin it."


@pytest.mark.parametrize(
    ("fit", "row"),
    [
        (Fit("toy", "1", "ok"), "skipped toy 1 (nothing was compared)"),
        (Fit("toy", "1", "ok", confirmed="ok"), "ok      toy 1 (a real import works)"),
        (
            Fit("toy", "1", "risky", (PARTIAL,), confirmed="ok"),
            "risky   toy 1 (a real import works, but would not show this)",
        ),
    ],
)
def test_a_row_claims_no_more_than_was_seen(fit, row):
    assert next(_result_lines(fit, None, everything=False)).text == row


@pytest.mark.parametrize("ref", ["pypi:only", "pypi:only==1.0"])
def test_a_package_with_only_an_sdist_is_not_taken_for_a_typo(isolated_env, ref):
    (isolated_env / "only-1.0.tar.gz").touch()
    assert "has only an sdist" in error_line("check", ref)
    assert "check the name" in error_line("check", ref.replace("only", "other"))


def test_a_reason_starts_with_the_first_break():
    lost = Finding("function-removed", "break", "toy", "f")
    listed = Finding("listed-broken", "break", None, cause="1.2 is listed as broken.")
    fits = [Fit.of("toy", "1.1", [lost]), Fit.of("toy", "1.2", [lost, listed])]
    assert _symbols(fits) == "toy.f, 1.2 is listed as broken"
