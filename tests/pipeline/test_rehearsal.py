"""How a rehearsal's two solves are told."""

import pytest

from abipin.pipeline.rehearsal import Solved, _told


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
