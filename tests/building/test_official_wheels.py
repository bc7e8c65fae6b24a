"""cuda-python 11.7.1, from the index."""

import json
import zipfile

import pytest

from abipin.cache import cache_root
from support import abipin, error_line
from support.building import contents, file_states, info, statuses

pytestmark = [pytest.mark.long]


def test_the_official_wheel_is_repackaged_and_tried(tmp_path):
    result = json.loads(abipin("build", "11.7.1", "--json", cwd=tmp_path, expect=0).stdout)
    wheel, package = (tmp_path / path for path in result["staged"])
    files = contents(package)
    with zipfile.ZipFile(wheel) as official:
        binaries = {
            name: official.read(name) for name in official.namelist() if name.endswith(".so")
        }
    assert len(binaries) == 14
    assert all(files[f"lib/python3.10/site-packages/{name}"] == binaries[name] for name in binaries)
    assert any(name.startswith("info/licenses/") and name.endswith("LICENSE") for name in files)
    assert not [name for name, data in files.items() if bytes(cache_root()) in data]
    assert info(package, "run_exports") == {"weak": ["cuda-python >=11.7.1,<12.0a0"]}
    assert "cython" in info(package, "index")["depends"]

    trial = "minimm (cuda.ccudart) built against"
    details = {each["name"]: each["detail"] for each in result["checks"]}
    assert ">=11.7.0,<11.7.1a0 excludes 11.7.1" in details[f"{trial} 11.7.0"]
    assert "has wrong signature" in details[f"{trial} 11.7.0"]
    for kind in (".whl", ".conda"):
        assert statuses(result, kind)[f"{trial} 11.7.1"] == "passed"
        assert statuses(result, kind)[f"{trial} 11.7.1, on a device"] in ("passed", "skipped")
    assert statuses(result, ".conda")["recipe tests"] == "passed"

    before = file_states(tmp_path)
    abipin("build", "11.7.1", cwd=tmp_path, expect=0)
    assert file_states(tmp_path) == before


def test_a_python_without_a_wheel_names_those_with_one(tmp_path):
    message = error_line("build", "11.7.1", "--python", "3.12", cwd=tmp_path)
    assert "3.8, 3.9, 3.10 with --python" in message
    assert not list(tmp_path.iterdir())
