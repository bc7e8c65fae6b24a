import json
import re
import tomllib
from pathlib import Path

import pytest
import yaml

from abipin.channel.index import index_channel
from abipin.packages.package import open_artifact
from abipin.sources.baseline import History
from abipin.trials.run import planned_builds
from support import ROOT, abipin, abipin_json, error_line, provider
from support.building import CELL
from support.cython import extension_module
from support.packages import HOST, add_package, build_wheel, record

CONFIG = f"""\
[provider]
name = "toy"
binaries = "toy-bin"
channels = ["./channel"]

[lines.1]
platforms = ["{HOST}"]
split_at = "1.4"
broken = {{ "1.0" = "It is empty.", "1.2" = "It hangs.", "1.7" = "It crashes." }}
recipe = {{ version = "1.4" }}

[[breaks]]
version = "1.5"
kind = "narrow"
reason = "Three functions take a long."
symbols = ["toy.api.a", "toy.api.b", "toy.api.c"]
"""


def release(folder, version, files=None):
    name = "toy_bin" if version >= "1.4" else "toy"
    build_wheel(folder, name, version, files or {"toy/api.so": b""})


def conda_release(version, exports=(), channel="channel"):
    folder = Path(channel)
    package = record("toy-bin", version, subdir=HOST)
    add_package(folder, package, run_exports={"weak": list(exports)} if exports else None)
    index_channel(folder)


@pytest.fixture
def index(isolated_env, tmp_path):
    """The index of a project whose channel has 1.4. No release has a metapackage."""
    (tmp_path / "abipin.toml").write_text(CONFIG)
    conda_release("1.4", ["toy-bin >=1.4,<2.0a0"])
    return isolated_env


def pins_of(*arguments, **options):
    (pins,) = abipin_json("pins", *arguments, expect=0, **options)["pins"]
    return pins


@pytest.mark.portable
def test_a_lines_pins_can_be_pasted_and_name_only_the_binaries(index):
    release(index, "1.4")
    sections = abipin("pins", "--line", "1", expect=0).stdout.split("\n\n")
    assert yaml.safe_load(sections[1])["requirements"] == {
        "host": ["toy-bin ==1.4"],
        "run": ["toy-bin >=1.4,<2.0a0"],
    }
    assert yaml.safe_load(sections[2]) == {"toy_bin": ["1.4"]}
    assert tomllib.loads("\n".join(sections[3:])) == {
        "build-system": {"requires": ["toy-bin==1.4"]},
        "project": {"dependencies": ["toy-bin>=1.4,<2"]},
    }


@pytest.mark.portable
def test_a_line_stands_for_its_newest_sound_release(index, tmp_path):
    assert "recipe's version" in pins_of("--line", "1")["notes"][0]
    for version in ("1.5", "1.7", "1.8rc1"):
        release(index, version)
    assert pins_of("--line", "1")["version"] == "1.5"
    release(tmp_path / "other/index/simple/toy-bin", "1.6")
    pins = pins_of("--line", "1", "--out", "other")
    assert (pins["version"], pins["notes"]) == ("1.6", [])


@pytest.mark.portable
def test_a_version_has_to_exist_somewhere(index, tmp_path):
    release(index, "1.3")
    release(tmp_path / "dist/index/simple/toy-bin", "1.5")
    conda_release("1.6", channel="dist/channel")
    for version in ("1.3", "1.4", "1.5", "1.6"):
        assert pins_of(version)["notes"] == []
    assert error_line("pins", "1.4.9").endswith("the nearest are 1.3, 1.4, 1.5, 1.6")
    assert "no such channel" in error_line("pins", "1.4", "--channel", "./absent")


@pytest.mark.portable
def test_what_could_not_be_looked_at_is_said(tmp_path):
    empty = {"cwd": ROOT, "env": {"ABIPIN_CACHE_DIR": tmp_path, "ABIPIN_OFFLINE": 1}}
    pins = pins_of("11.7.0", **empty)
    assert pins["run"] == ["cuda-python >=11.7.0,<11.7.1a0"]
    assert pins["dependencies"] == ["cuda-python>=11.7.0,<11.7.1"]
    assert "existence of 11.7.0 was not checked" in pins["notes"][0]
    assert [each["status"] for each in pins["channels"]] == ["unknown"]
    text = abipin("pins", "--line", "12", expect=0, **empty).stdout
    assert "This is the recipe's version" in text
    assert "run_exports in conda-forge could not be read" in text


@pytest.mark.portable
def test_the_breaks_and_broken_releases_inside_a_promise_are_named(index):
    release(index, "1.5")
    pins = pins_of("1.4")
    assert [(each["version"], len(each["symbols"])) for each in pins["breaks"]] == [("1.5", 3)]
    assert pins["broken"] == [{"version": "1.7", "reason": "It crashes."}]
    text = abipin("pins", "1.4", expect=0).stdout
    for part in ("1.5: Three functions", "toy.api.b and 1 more", "1.7: It crashes", "pins --for"):
        assert part in text
    assert pins_of("1.5")["breaks"] == []


@pytest.mark.portable
@pytest.mark.parametrize(
    ("exports", "status", "words"),
    [
        (["toy-bin >=1.5,<2.0a0"], "promised", "has no build of 1.6, so the recipe needs another"),
        ([], "none", "has no run_exports. So keep the run pin"),
        (["toy >=1"], "different", "exports toy >=1, which is not the promise"),
    ],
)
def test_a_channels_own_run_exports_are_read(index, exports, status, words):
    release(index, "1.6")
    conda_release("1.5", exports)
    (found,) = pins_of("1.6")["channels"]
    assert (found["status"], found["version"], found["run_exports"]) == (status, "1.5", exports)
    assert words in abipin("pins", "1.6", expect=0).stdout
    assert "keep the run pin" not in abipin("pins", "1.4", expect=0).stdout


@pytest.mark.slow
def test_a_consumers_range_avoids_broken_releases_and_keeps_its_package(index, tmp_path):
    declared = "cdef int twice(int value)"
    source = f"{declared}:\n    return 2 * value\n"
    files = extension_module(tmp_path / "src", "toy.api", source, declarations=f"{declared}\n")
    user = extension_module(tmp_path / "src", "user", "from toy.api cimport twice\nn = twice(2)\n")
    for version in ("1.0", "1.1", "1.2", "1.4"):
        release(index, version, files)

    def advice(requirement, *options, expect=0):
        build_wheel(tmp_path / "user", "user", "1.0", user, [requirement])
        (wheel,) = (tmp_path / "user").glob("*.whl")
        return abipin("pins", "--for", wheel, *options, expect=expect).stdout

    pins = json.loads(advice("toy", "--json", expect=1))
    assert pins["dependencies"] == ["toy>=1.1,<2,!=1.2,!=1.7"]
    assert pins["constraints"] == ["toy-bin>=1.1,<2,!=1.2,!=1.7"]
    assert [each["version"] for each in pins["broken"] + pins["breaks"]] == ["1.2", "1.7", "1.5"]
    assert re.match(r"# Too loose: user\S+ admits toy 1.0, 1.2", advice("toy", expect=1))
    pins = json.loads(advice("toy_bin>=1.4", "--json"))
    assert (pins["run"], pins["run_constraints"]) == (["toy-bin >=1.4,<2.0a0,!=1.7"], [])
    assert "# Declared: toy_bin>=1.4" in advice("toy_bin>=1.4")
    advice("toy", "--against", "pypi:toy==1.0", expect=1)


@pytest.mark.slow
def test_a_built_consumer_gets_the_range_that_its_binary_fits(released):
    old = released.published("abipin_tiny_bindings-*.whl")[0]
    released.configure(provider.declared("1.0.1"))
    source = released.source("1.0.1", copy_type="long")
    new = released.build("1.0.1", source, "--kind", "wheel")["staged"][0]
    (build,) = planned_builds(open_artifact(old), CELL.python, History(released.project, {}))
    against = ("--against", old, "--against", new)
    done = released.run("pins", "--for", build.wheel().path, *against, "--json", expect=1)
    pins = json.loads(done.stdout)
    assert pins["run"] == [f"{provider.BINARIES} >=1.0.0,<1.0.1a0"]
    assert pins["dependencies"] == [f"{provider.BINARIES}>=1.0.0,<1.0.1"]


@pytest.mark.slow
def test_rmm_of_2022_is_capped_below_the_boundary():
    consumer = "conda:rmm=22.08.00=py39hbcfe0b2_1"
    against = "pypi:cuda-python>=11.7.0,<=11.7.1"
    pins = abipin_json("pins", "--for", consumer, "--against", against, cwd=ROOT, expect=0)
    assert (pins["run"], pins["run_constraints"]) == (["cuda-python >=11.7.0,<11.7.1a0"], [])
