import copy
import json
import random
import subprocess

import pytest

from abipin.channel.apply import apply_instructions
from abipin.channel.repodata import read_repodata
from abipin.errors import AbipinError
from abipin.toolchain.conda import python_in, tool_environment
from support.packages import add_package, instructions_for, record

OLD, NEW = "a-1.0-0.tar.bz2", "a-1.0-0.conda"
TWINS = {
    "packages": {OLD: record("a", track_features="x")},
    "packages.conda": {NEW: record("a", track_features="x")},
}
CHANGES = [
    {"depends": ["b"]},
    {"depends": [], "constrains": ["c <2"]},
    {"track_features": None},
    {"license": None, "extra": {"one": 1}},
    {"extra": {"two": [2]}},
]


def test_a_tar_bz2_name_reaches_its_twin_and_the_arguments_stay():
    instructions = instructions_for(
        {OLD: {"depends": ["b"], "track_features": None}, "absent.conda": {"depends": []}},
        revoke=[NEW],
    )
    arguments = copy.deepcopy((TWINS, instructions))
    patched = apply_instructions(*arguments)
    assert arguments == (TWINS, instructions)
    assert patched["packages.conda"] == {
        NEW: record("a", depends=["b", "package_has_been_revoked"], revoked=True)
    }


@pytest.mark.parametrize(("name", "removed"), [(OLD, [NEW, OLD]), (NEW, [NEW]), ("absent", [])])
def test_removal(name, removed):
    assert apply_instructions(TWINS, instructions_for(remove=[name]))["removed"] == removed


def test_a_newer_format_is_refused():
    with pytest.raises(AbipinError, match="version 2"):
        apply_instructions(TWINS, {"patch_instructions_version": 2})


@pytest.mark.slow
def test_the_result_equals_conda_indexs(tmp_path):
    chance, channel = random.Random(0), tmp_path / "channel"
    names = ["absent-1-0.tar.bz2"]
    for number in range(150):
        fields = record(f"p{number}", depends=["z"], **chance.choice([{}, {"track_features": "x"}]))
        for ending in chance.choice([[".conda"], [".tar.bz2"], *[[".conda", ".tar.bz2"]] * 3]):
            names.append(add_package(channel, fields, ending).name)
    instructions = instructions_for(
        {name: chance.choice(CHANGES) for name in chance.sample(names, 180)},
        revoke=chance.sample(names, 60),
        remove=chance.sample(names, 30),
    )
    stored = channel / "linux-64/patch_instructions.json"
    stored.write_text(json.dumps(instructions))
    python = python_in(tool_environment("conda-index"))
    subprocess.run([python, "-m", "conda_index", channel, "--threads", "1"], check=True)
    unpatched = read_repodata(channel / "linux-64/repodata_from_packages.json")
    theirs = read_repodata(channel / "linux-64/repodata.json")
    assert theirs["removed"]
    assert apply_instructions(unpatched, json.loads(json.dumps(instructions))) == theirs
