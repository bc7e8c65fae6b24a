"""The format of conda-forge's show_diff.py, as its source gives it."""

from abipin.patches.show_diff import show_diff_lines
from support.packages import instructions_for, record

HEADING = ["=" * 80] * 2


def test_files_are_grouped_by_the_lines_of_json_that_change():
    first, last = record("app", depends=["zlib", "lib"]), record("app", depends=["lib", "a"])
    repodata = {
        "packages": {"app-1-0.tar.bz2": first},
        "packages.conda": {"app-2-0.conda": last, "app-1-0.conda": first, "app-3-0.conda": last},
    }
    patch = {
        "app-1-0.tar.bz2": {"depends": ["zlib", "lib <2"]},  # and so its twin
        "app-2-0.conda": {"depends": ["lib <2", "a"], "constrains": ["b"]},
        "app-3-0.conda": {"depends": ["a", "lib"], "license_family": "BSD"},
    }
    lines = show_diff_lines(
        {"noarch": {}, "linux-64": repodata}, {"linux-64": instructions_for(patch)}
    )
    assert lines == [
        *(*HEADING, "linux-64"),
        *("linux-64::app-1-0.conda", "linux-64::app-1-0.tar.bz2"),
        *('-    "lib",', '+    "lib <2",'),
        "linux-64::app-2-0.conda",
        *('+  "constrains": [', '+    "b"', "+  ],", '-    "lib"', '+    "lib <2"'),
        *(*HEADING, "noarch"),
    ]
