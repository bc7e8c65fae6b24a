import contextlib
import os
import re
import subprocess
import sys

import click
import pytest

from abipin import cli
from abipin.cli.repeats import refuse_repeats
from abipin.config.load import load_project
from support import ROOT, abipin, abipin_json, commands, error_line
from support.cython import SUFFIX, saved_snapshot
from support.packages import build_wheel

pytestmark = pytest.mark.usefixtures("isolated_env")


def test_each_commands_help_has_its_example_and_not_the_long_part():
    for name, command in commands():
        shown = command.get_help(click.Context(command, info_name=name))
        assert re.search(rf"Example:\n\s+(\w+=\w+ )?abipin .*\b{command.name}\b", shown), name
        assert "](" not in shown and len(shown.splitlines()) < 70, name


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "abipin", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not re.findall(
        r"\| +(rattler|requests|yaml|rich|jinja2|msgspec|packaging)$", loaded, re.M
    )


def test_version_and_completion():
    assert re.fullmatch(r"abipin \d\S+\n", abipin("--version", expect=0).stdout)
    words = {"_ABIPIN_COMPLETE": "bash_complete", "COMP_WORDS": "abipin rel", "COMP_CWORD": 1}
    assert abipin(env=words).stdout.split() == ["plain,release"]


def test_an_error_with_json_is_still_one_object():
    result = abipin_json("diff", "a.whl", "b.whl", expect=2)
    assert result["schema"] == 1
    assert "no such file" in result["error"]
    assert "--help" in error_line("diff", "--colour")
    assert "Did you mean 'release'?" in error_line("relase")


def test_no_pins_are_given_for_a_broken_release():
    assert "listed as broken" in abipin("pins", "11.8.4", expect=1).stderr


def test_a_snapshot_as_people_save_it(tmp_path):
    old, new = saved_snapshot(tmp_path, "1.0"), saved_snapshot(tmp_path, "1.1", {"area": "void ()"})
    resaved = tmp_path / "sävéd again.json"
    resaved.write_bytes(new.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert abipin_json("diff", old, resaved, expect=1) == abipin_json("diff", old, new)
    resaved.write_text(new.read_text()[:200])
    assert "not a snapshot" in error_line("diff", old, resaved)


def test_init_copies_the_built_in_project_and_replaces_nothing(tmp_path):
    abipin("init", expect=0)
    assert load_project(tmp_path).breaks == load_project(ROOT).breaks
    assert {"recipe", "patches", "consumers"} <= {path.name for path in tmp_path.iterdir()}
    assert "exists already" in error_line("init", "--provider", "lib", "--line", "1")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b"/dist/\n"),
        (b"dist-info\r\n*.so", b"dist-info\r\n*.so\n/dist/\n"),
        (b"build/\r\ndist/\r\n", b"build/\r\ndist/\r\n"),
        (b"!/dist\n", b"!/dist\n"),
    ],
)
def test_init_keeps_the_output_out_of_git(tmp_path, before, after):
    if before:
        (tmp_path / ".gitignore").write_bytes(before)
    abipin("init", "--provider", "lib", "--line", "1", expect=0)
    assert (tmp_path / ".gitignore").read_bytes() == after


def test_init_takes_another_providers_line_from_its_newest_release(isolated_env, tmp_path):
    assert "--line 1" in error_line("init", "--provider", "My_Lib")
    for version in ("0.6.0", "0.7.2", "1.0rc1"):
        build_wheel(isolated_env, "my-lib", version, {f"lib{SUFFIX}": ""})
    abipin("init", "--provider", "My_Lib", expect=0)
    project = load_project(tmp_path)
    assert (project.provider.name, list(project.lines)) == ("my-lib", ["0.7"])


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
@pytest.mark.parametrize("words", [["matrix", "12.9.9"], ["--help"]])
def test_a_closed_pipe_is_not_called_a_break(words):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "abipin", *words]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert done.returncode == 141 and "Error" not in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="a closed pipe is another error there")
@pytest.mark.parametrize("words", [["matrix", "12.9.9"], ["needs", "absent.whl"]])
def test_nor_is_one_that_stderr_goes_to(words):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "abipin", *words], stdout=writing, stderr=writing)
    os.close(writing)
    assert done.returncode == 141


def test_no_option_that_takes_one_value_takes_two():
    def refuse(*words):
        refuse_repeats(click.Context(cli.abipin), words)

    for name, command in commands():
        for option in (each for each in command.params if isinstance(each, click.Option)):
            if option.is_flag:
                continue
            first, last = option.opts[0], option.opts[-1]
            refuse(*name.split(), first, "a", last, "a")
            with contextlib.nullcontext() if option.multiple else pytest.raises(click.UsageError):
                refuse(*name.split(), first, "a", "word", last, "b")
    refuse("needs", "--python", "a", "--", "--python", "b")
    line = error_line("--project=.", "patch", "lint", "--project", "..")
    assert "--project takes one value, and was given . and .." in line


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_a_file_in_another_encoding_is_named(encoding, tmp_path):
    (tmp_path / "abipin.toml").write_text('# é\n[provider]\nname = "lib"\n', encoding)
    assert re.search(r"abipin.toml:1: not UTF-8; save", error_line("matrix", "1.0", cwd=tmp_path))
