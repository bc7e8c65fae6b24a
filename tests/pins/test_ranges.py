"""The range that follows from verdicts."""

import rattler
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from abipin.compat.judge import Fit
from abipin.config.model import NO_PROJECT
from abipin.pins.ranges import range_of

VERSIONS = [
    "1.0",
    "1.1rc1",
    "1.1",
    "1.1.post1",
    "1.1.1",
    "1.2a1",
    "1.10",
    "2.0rc1",
    "2.0",
    "3.1",
    "1!0.5",
]


def fitting_range(verdicts):
    return range_of(NO_PROJECT, [Fit("lib", *each, checked={"cython": 1}) for each in verdicts])


def test_an_ok_for_which_nothing_was_compared_gives_no_range():
    assert range_of(NO_PROJECT, [Fit("lib", "1.0", "ok")]) is None


def test_a_range_has_holes_and_ends_with_its_line():
    verdicts = [("12.6.0", "ok"), ("12.6.1", "fails"), ("12.6.2", "ok")]
    fitting = fitting_range(verdicts)
    assert fitting.conda == ">=12.6.0,<13.0a0,!=12.6.1"
    assert fitting.pep440 == ">=12.6.0,<13,!=12.6.1"


def test_a_range_ends_where_the_next_release_differs_from_the_last_that_fits():
    assert fitting_range([("2.11.3", "ok"), ("2.13.2", "fails")]).conda == ">=2.11.3,<2.12.0a0"
    assert fitting_range([("3.14.6", "ok"), ("3.14.8", "risky")]).conda == ">=3.14.6,<3.14.7a0"


@settings(derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(VERSIONS), st.sampled_from(["ok", "risky", "unknown"])))
def test_both_spellings_of_a_range_admit_exactly_the_ok_releases(verdicts):
    fitting = fitting_range(verdicts.items())
    assert (fitting is None) == ("ok" not in verdicts.values())
    for version, verdict in verdicts.items() if fitting else ():
        by_pip = SpecifierSet(fitting.pep440).contains(version, prereleases=True)
        by_conda = rattler.VersionSpec(fitting.conda).matches(rattler.Version(version))
        assert by_pip == by_conda == (verdict == "ok"), (version, fitting)
