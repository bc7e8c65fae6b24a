"""patch derive --confirm finds a break that only an import shows, with few imports."""

import pytest

from abipin.channel.index import index_channel
from support import abipin_json
from support.packages import add_conda


@pytest.mark.slow
def test_bisection_finds_both_ends_of_what_imports(tmp_path):
    channel = tmp_path / "channel"
    for number in range(1, 17):
        files = {"dial/__init__.py": f"LEVEL = {number}\n".encode()}
        add_conda(channel, "dial", f"1.{number}", files=files)
    source = b"import dial\n\nassert 1 < dial.LEVEL < 9\n"
    user = add_conda(channel, "user", "1", ["dial"], {"user/__init__.py": source})
    index_channel(channel)
    target = (user, "--provider", "dial")
    assert abipin_json("patch", "derive", *target, expect=0)["rules"] == []

    [audited] = abipin_json("audit", *target, "--confirm", expect=1)["dependents"]
    assert [each["new"] for each in audited["edits"]] == ["dial >=1.2,<1.9a0"]
    verdicts = [each["verdict"] for each in audited["results"]]
    assert verdicts == ["fails", *["ok"] * 7, *["fails"] * 8]
    assert sum(each["confirmed"] is not None for each in audited["results"]) <= 9
