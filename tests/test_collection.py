"""pytest passes over some folders and file names in silence."""

import os
import re
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.portable
def test_every_file_that_defines_a_test_is_collected():
    command = [sys.executable, "-m", "pytest", "--collect-only", "-q", "-p", "no:cacheprovider"]
    env = os.environ | {"PYTEST_ADDOPTS": ""}  # where -v would change the listing
    listed = subprocess.check_output(command, cwd=ROOT, env=env, text=True)
    collected = {line.partition("::")[0] for line in listed.splitlines()}
    defining = {
        path.relative_to(ROOT).as_posix()
        for path in (ROOT / "tests").rglob("*.py")
        if re.search(r"^(def test_|class Test)", path.read_text(), re.M)
    }
    assert defining - collected == set()
