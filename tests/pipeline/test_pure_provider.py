"""Releasing a provider that is pure Python."""

import pytest

from abipin.process import run_foreign
from abipin.toolchain.micromamba import Micromamba
from support import abipin, abipin_json
from support.building import info
from support.packages import HOST, write_files

CONFIG = """schema = 1
[provider]
name = "quoin"
pure = true
[lines.1]
pythons = ["3.11", "3.12"]
platforms = ["linux-64", "win-64"]
[destinations.shelf]
folder = "shelf"
"""
PYPROJECT = """[project]
name = "quoin"
version = "{version}"
requires-python = ">=3.10"
dependencies = ['tomli; python_version < "3.11"', 'colorama; os_name == "nt"']
scripts = {{ quoin = "quoin:main" }}
"""
CODE = """import sys
if sys.version_info < (3, 11):
    import tomli
def main():
    print('wedged')
"""


def write_source(folder, version, code):
    files = {"pyproject.toml": PYPROJECT.format(version=version), "quoin/__init__.py": code}
    return write_files(folder / version, files)


@pytest.mark.long
def test_one_build_fills_every_cell_and_a_lost_name_is_refused(tmp_path):
    write_files(tmp_path, {"abipin.toml": CONFIG})
    first = write_source(tmp_path, "1.0.0", CODE + "def drive(): ...\n")
    abipin("release", "1.0.0", "--from", first, "--to", "shelf", cwd=tmp_path, expect=0)
    abipin("status", "--to", "shelf", cwd=tmp_path, expect=0)
    [package] = tmp_path.glob("shelf/channel/*/*.conda")
    assert package.parent.name == "noarch"
    assert sorted(info(package, "index")["depends"]) == [
        "colorama",
        "python",
        "python >=3.10",
        "tomli",
    ]
    assert info(package, "run_exports") == {
        kind: ["quoin >=1.0.0,<2.0a0"] for kind in ("weak", "noarch")
    }

    channels = ["-c", str(tmp_path / "shelf/channel"), "-c", "conda-forge"]
    Micromamba(tmp_path / "root", HOST).run(
        ["create", "-n", "e", *channels, "quoin", "python=3.10"]
    )
    assert run_foreign([tmp_path / "root/envs/e/bin/quoin"], timeout=60).stdout == "wedged\n"

    for wheel in tmp_path.glob("*/index/simple/quoin/*"):  # the conda package is then the baseline
        wheel.unlink()
    second = write_source(tmp_path, "1.0.1", CODE)
    refused = abipin_json(
        "release", "1.0.1", "--from", second, "--to", "shelf", cwd=tmp_path, expect=1
    )
    assert "name-missing" in str(refused) and "drive" in str(refused)
