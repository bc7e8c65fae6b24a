"""benchmarks/bench_native.py does the same for two more breaks."""

import pytest

from abipin.platforms import host_platform
from support.forge import mend


@pytest.mark.long
@pytest.mark.skipif(host_platform() != "linux-64", reason="the break is on linux-64")
def test_a_break_that_is_open_on_conda_forge_is_mended_with_no_hint_but_two_names(tmp_path):
    assert "Files proved: 1; failed: 0; not proved: 0." in mend("snzip", tmp_path)
