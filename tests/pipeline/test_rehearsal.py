"""When a patch is rehearsed, and how its two solves are told."""

import pytest

from abipin.pipeline.rehearsal import Solved, _told
from support import provider


@pytest.mark.parametrize(
    ("unpatched", "told"),
    [
        (Solved("1.1", "TypeError: wrong"), "picks 1.1, which fails to import (TypeError);"),
        (Solved("1.1", None), "picks 1.1, which imports but may crash, being beyond the break;"),
        (Solved("1.0", None), "picks 1.0, which imports;"),
    ],
)
def test_it_says_what_the_patch_gains(unpatched, told):
    assert told in _told(unpatched, Solved("1.0", None))


@pytest.mark.slow
def test_a_loose_pin_that_excludes_the_release_is_not_rehearsed(released):
    released.configure(f'loose_pin = ">=1.0,<1.0.1"\n{provider.declared("1.0.1")}')
    source = released.source("1.0.1", copy_type="long")
    printed = released.run("release", "1.0.1", "--from", source, "--dry-run").stdout
    assert "Not rehearsed: the line's loose_pin" in printed and "excludes 1.0.1" in printed
    assert "become" not in printed
    first, *_, last = printed.splitlines()
    assert first.startswith("Dry run: would publish abipin-tiny") and "without --dry-run" in last
