"""`abipin feedstock` on the recipe of a package that is built against the provider."""

import pytest

from abipin.building.feedstock.consumer import ConsumerCheck
from abipin.building.feedstock.recipe import Recipe
from abipin.channel.index import index_channel
from abipin.config.load import load_project
from support import abipin, abipin_json, error_line
from support.packages import add_package, record, write_files

CONFIG = """\
[provider]
name = "lib"
binaries = "lib-core"
[lines.1]
platforms = ["linux-64"]
[lines.2]
split_at = "2.0"
platforms = ["linux-64"]
[[breaks]]
version = "2.0.5"
kind = "boundary"
reason = "A test."
"""
RECIPE = """\
package:
  name: user
  version: "1.0"
build:
  number: 0
requirements:
  host:
    - {host}
  run:
    - zlib
"""
V1_PIN = "${{ pin_compatible('lib', upper_bound='x') }}"


@pytest.fixture
def feedstock(tmp_path):
    """Writes a recipe, beside a channel in which only lib 1.2.0 exports its promise."""
    for version in ("1.2.0", "1.4.0", "2.0.1"):
        exports = {"weak": ["lib >=1.2.0,<2.0a0"]} if version == "1.2.0" else None
        add_package(tmp_path / "channel", record("lib", version), run_exports=exports)
    index_channel(tmp_path / "channel")

    def write(host, *run, name="recipe.yaml", rest=""):
        text = RECIPE.format(host=host) + "".join(f"    - {each}\n" for each in run) + rest
        write_files(tmp_path, {"abipin.toml": CONFIG, f"recipe/{name}": text})
        return tmp_path / "recipe" / name

    return write


def compared(folder):
    project = load_project(folder)
    return ConsumerCheck(project, Recipe(project, folder), [str(folder / "channel")])


@pytest.mark.parametrize(
    ("host", "before", "after"),
    [
        ("lib <2", ["lib"], [V1_PIN]),
        ("lib <2", [], [V1_PIN]),
        ("lib ==1.4.0", ["lib >=1,!=1.6  # crashes"], ["lib >=1.4.0,!=1.6,<2.0a0  # crashes"]),
        ("lib", ["lib >=2,<3"], ["lib >=2.0.1,<2.0.5a0", "lib-core >=2.0.1,<2.0.5a0"]),
    ],
)
def test_a_loose_pin_is_tightened(feedstock, tmp_path, host, before, after):
    expected = feedstock(host, *after).read_text().replace("number: 0", "number: 1")
    assert [each.ok for each in compared(tmp_path).outputs] == [True]
    feedstock(host, *before)
    assert compared(tmp_path).edit(raise_number=True).text == expected


def test_the_providers_run_exports_count_unless_they_are_ignored(feedstock, tmp_path):
    feedstock("lib ==1.2.0")
    assert [each.inherited for each in compared(tmp_path).outputs] == [("lib >=1.2.0,<2.0a0",)]
    assert compared(tmp_path).outputs[0].ok
    feedstock("lib ==1.2.0", rest="  ignore_run_exports:\n    from_package: [lib]\n")
    assert not compared(tmp_path).outputs[0].ok


@pytest.mark.parametrize("name", ["recipe.yaml", pytest.param("meta.yaml", marks=pytest.mark.long)])
def test_the_command_follows_the_variant_then_writes_then_passes(feedstock, tmp_path, name):
    recipe = feedstock("lib", "lib >=1", name=name)
    write_files(tmp_path, {".ci_support/linux_64_.yaml": "lib:\n- '1.4'\n"})
    command = ("feedstock", ".", "--channel", tmp_path / "channel")
    [pin] = abipin_json(*command, cwd=tmp_path, expect=1)["pins"]
    assert (pin["built_against"], pin["promised"]) == ("1.4.0", "lib >=1.4.0,<2.0a0")
    assert "# Pin to `lib" in abipin(*command, "--write", cwd=tmp_path, expect=0).stdout
    assert "pin_compatible('lib'" in recipe.read_text()
    assert "as promised" in abipin(*command, cwd=tmp_path, expect=0).stdout


def test_a_host_that_no_channel_has_gets_one_line(feedstock, tmp_path):
    feedstock("lib >=1.7,<2")
    line = error_line("feedstock", ".", "--channel", tmp_path / "channel", cwd=tmp_path)
    assert "name the --channel" in line
