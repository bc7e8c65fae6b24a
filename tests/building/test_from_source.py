"""The small provider, from its source to published packages."""

import json
import subprocess

import pytest

from abipin.channel.index import index_channel
from abipin.channel.solve import Solver
from abipin.toolchain.compilers import compiler_variables
from abipin.toolchain.conda import create_environment, python_in
from support import provider
from support.building import CELL, contents, file_states, info, rattler_build, statuses
from support.packages import write_files

pytestmark = [pytest.mark.slow]

TRIAL = f"tiny_user ({provider.MODULE}) built against"
PINS = [f"{provider.BINARIES} >=1.0.0,<2.0a0"]


def downstream_recipe(folder, name, host):
    """A recipe that compiles the consumer, and has no run requirement on the provider."""
    provider.write_consumer(folder / "source")
    variables = "".join(
        f"\n{' ' * 14}{key}: {value}" for key, value in compiler_variables().items()
    )
    recipe = f"""\
        package: {{name: {name}, version: "1.0"}}
        source: {{path: source}}
        build:
          dynamic_linking: {{binary_relocation: false}}
          script:
            content: python -m pip install --no-deps --no-build-isolation .
            env:{variables}
        requirements:
          host: [python, pip, cython, setuptools, {host}]
          run: [python]
    """
    files = {"recipe.yaml": recipe, "variants.yaml": f'python: ["{CELL.python}.*"]'}
    return write_files(folder, files)


def test_both_kinds_are_published_and_a_second_run_changes_nothing(released):
    assert [path.name.split("-1.0.0")[0] for path in released.published("*-1.0.0-*[la]")] == [
        *(provider.BINARIES, provider.NAME),
        *("abipin_tiny", "abipin_tiny_bindings"),
    ]
    tarball = released.folder / "abipin-tiny-v1.0.0.tar.gz"
    released.run("release", "1.0.0", "--from", tarball)  # the report names the copy's own folder
    before = file_states(released.dist)
    released.run("release", "1.0.0", "--from", tarball)
    assert file_states(released.dist) == before


@pytest.mark.long
def test_a_changed_signature_is_stopped_until_it_is_a_boundary(released, tmp_path):
    channel = released.dist / "channel"
    for name, host in (("by-metapackage", provider.NAME), ("by-binaries", provider.BINARIES)):
        recipe = downstream_recipe(tmp_path / name, name, host)
        package = rattler_build(recipe, tmp_path / "built", name, channel.as_uri())
        assert set(PINS) <= set(info(package, "index")["depends"])
        package.rename(channel / CELL.platform / package.name)
    index_channel(channel)

    source = released.source("1.0.1", copy_type="long")
    stopped = released.run("release", "1.0.1", "--from", source, expect=1)
    assert "signature-changed in tiny.bindings.cyruntime.tiny_copy" in stopped.stderr
    assert not [path for path in released.dist.rglob("*1.0.1*") if path.suffix != ".log"]

    released.configure(provider.declared("1.0.1")).run("release", "1.0.1", "--from", source)
    channels = [channel, "conda-forge"]
    assert (
        Solver(channels).solve([provider.NAME], CELL.platform).versions[provider.BINARIES]
        == "1.0.1"
    )
    assert (
        Solver(channels).solve(["by-binaries"], CELL.platform).versions[provider.BINARIES]
        == "1.0.0"
    )
    create_environment(tmp_path / "env", ["by-metapackage"], channels, tmp_path / "packages")
    call = "import tiny_user; print(tiny_user.call(7))"
    assert subprocess.check_output([python_in(tmp_path / "env"), "-c", call]).strip() == b"7"


@pytest.mark.long
def test_a_published_cell_is_rebuilt_only_under_a_new_build_number(released):
    source = released.source("1.0.0", unused_type="long")
    result = released.build("1.0.0", source)
    assert any("though its source has changed" in note for note in result["notes"])

    released.configure(provider.declared("1.1.0"))
    refusal = released.build("1.0.0", source, expect=1)["error"]
    assert "would now be" in refusal and "abipin bump 1.0.0 --build-number 1" in refusal

    wheels = {path: path.read_bytes() for path in released.published("*.whl")}
    released.run("bump", "1.0.0", "--build-number", "1")
    released.run("release", "1.0.0", "--from", source)
    (rebuilt,) = released.published(f"{provider.BINARIES}-*_1.conda")
    assert f"{provider.BINARIES} >=1.0.0,<1.1.0a0" in info(rebuilt, "run_exports")["weak"]
    assert len(released.published("*.conda")) == 4
    assert {path: path.read_bytes() for path in released.published("*.whl")} == wheels


@pytest.mark.long
def test_both_builders_make_the_same_packages(released):
    wheels = released.folder / "wheels"
    wheels.mkdir()
    for wheel in released.published("*.whl"):
        (wheels / wheel.name).write_bytes(wheel.read_bytes())
    options = ("--builder", "conda-build", "--kind", "conda", "--out", "other")
    result = released.build("1.0.0", wheels, *options)
    assert statuses(result, ".conda")["recipe tests"] == "passed"

    def described(package):
        files = {
            name: None if name.endswith((".pyc", "RECORD", "INSTALLER")) else data
            for name, data in contents(package).items()
            if not name.startswith("info/")
        }
        index = info(package, "index")
        depends = sorted(index["depends"])
        return files, depends, index.get("constrains"), info(package, "run_exports")

    theirs = [described(released.root / path) for path in result["staged"]]
    assert theirs == [described(package) for package in released.published("*.conda")]


@pytest.mark.long
def test_a_failed_cell_shows_its_log_and_a_rerun_builds_only_the_rest(build_project):
    source, flag = build_project.source("1.0.0"), build_project.folder / "broken"
    other = "3.12" if CELL.python == "3.11" else "3.11"
    with (source / "tiny_bindings/setup.py").open("a") as setup:
        setup.write(f"import os, sys\nif sys.version.startswith({other!r}):\n")
        setup.write(f"    assert not os.path.exists({str(flag)!r}), 'the disk is on fire'\n")
    flag.touch()
    command = ("build", "1.0.0", "--from", source, "--native", "--kind", "wheel")
    command += ("--python", CELL.python, "--python", other)
    failed = build_project.run(*command, "--summary", "summary.md", expect=2)
    cause, command_line, *_ = failed.stderr.partition("abipin: ")[2].splitlines()
    assert f"Python {other} failed" in cause
    assert command_line.startswith("$ ") and "the disk is on fire" in failed.stderr
    assert "Stopped: building" in (build_project.root / "summary.md").read_text()
    finished = {
        path: state
        for path, state in file_states(build_project.dist).items()
        if f"py{other}" not in path.name
    }
    assert len([path for path in finished if path.suffix == ".whl"]) == 2

    flag.unlink()
    assert build_project.run(*command).stdout.count("Staged ") == 3
    assert finished.items() <= file_states(build_project.dist).items()


def test_a_checkout_is_held_to_the_release_whose_version_it_still_has(released):
    def gate(source, expect):
        done = released.run("gate", source, "--line", "1", "--json", expect=expect)
        return json.loads(done.stdout)

    result = gate(released.source("1.0.0", copy_type="long"), expect=1)
    assert [each["symbol"] for each in result["findings"]] == ["tiny_copy"]
    result = gate(released.source("1.0.1"), expect=0)
    assert statuses(result)[f"{TRIAL} 1.0.0"] == statuses(result)[f"{TRIAL} 1.0.1"] == "passed"
    assert not result["staged"]


def test_a_withdrawn_version_is_not_called_released(released):
    released.run("withdraw", "1.0.0", "--reason", "It crashes.")
    tarball = next(released.folder.glob("*.tar.gz"))
    assert (
        "1.0.0 is withdrawn" in released.run("release", "1.0.0", "--from", tarball, expect=1).stderr
    )
