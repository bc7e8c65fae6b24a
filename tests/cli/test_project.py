"""Which project a command uses, and that no verdict depends on where it is run."""

import json

import pytest

from abipin import cli
from abipin.channel.index import index_channel
from abipin.sources.channels import channel_url
from support import abipin, abipin_json, error_line
from support.packages import add_conda, build_wheel, distribution, empty_environment, write_files

pytestmark = [pytest.mark.usefixtures("isolated_env"), pytest.mark.portable]

BOUNDARY = '[[breaks]]\nversion = "1.2"\nkind = "boundary"\nreason = "A test."\n'


def project_of(name, rest=""):
    return f'[provider]\nname = "{name}"\n[lines.1]\npythons = ["3.12"]\n{rest}'


def test_a_project_is_found_from_its_subfolders(tmp_path):
    write_files(tmp_path, {"abipin.toml": project_of("lib"), "src/deep/file": ""})
    done = abipin("matrix", cwd=tmp_path / "src/deep", expect=0)
    assert ({line.split()[0] for line in done.stdout.splitlines()[1:]}, done.stderr) == ({"1"}, "")


def test_the_built_in_project_is_never_used_in_silence():
    assert "built-in cuda-python" in abipin("matrix", expect=0).stderr
    assert "built-in cuda-python" in error_line("matrix", "--line", "99")


def test_doctor_reads_a_consumer_from_inside_its_own_project(toy, tmp_path):
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("toy", "2.0", toy["toy", "2.0"]))
    write_files(site, distribution("user", "1.0", toy["user", "1.0"], ["toy"]))
    write_files(tmp_path, {"abipin.toml": project_of("user")})
    assert abipin_json("doctor", "env", expect=1)["pairs"][0]["verdict"] == "fails"

    write_files(
        tmp_path, {"abipin.toml": project_of("user").replace("[lines", "decode = false\n[lines")}
    )
    assert abipin_json("doctor", "env", expect=0)["skipped"] == ["user 1.0"]
    assert "never decoded" in error_line("doctor", "env", "--package", "user")


def test_no_command_gives_a_range_across_a_declared_boundary(toy, isolated_env, tmp_path):
    write_files(tmp_path, {"abipin.toml": project_of("toy", BOUNDARY)})
    build_wheel(isolated_env, "toy", "1.0", toy["toy", "1.0"])
    user = add_conda(tmp_path / "channel", "user", "1", ["toy >=1.0,<2"], toy["user", "1.0"])
    index_channel(tmp_path / "channel")
    [audited] = abipin_json("audit", "--channel", "channel")["dependents"]
    assert {
        f"toy {audited['range']['conda']}",
        audited["edits"][0]["new"],
        f"toy {abipin_json('check', user, '--against', 'pypi:toy')['range']['conda']}",
        *abipin_json("pins", "--for", user)["run"],
    } == {"toy >=1.0,<1.2a0"}


def test_a_folder_does_not_take_the_place_of_a_named_channel(tmp_path):
    named = channel_url("conda-forge")
    (tmp_path / "conda-forge").mkdir()
    assert channel_url("conda-forge") == named
    assert channel_url("./conda-forge") == (tmp_path / "conda-forge").as_uri()


def test_a_bad_condarc_gets_one_line(tmp_path):
    write_files(tmp_path, {"condarc": "custom_channels: [a, b]\n"})
    line = error_line("needs", "conda:lib=1", env={"CONDARC": tmp_path / "condarc"})
    assert "condarc: Expected `object`, got `array` - at `$.custom_channels`" in line


def test_a_crash_is_not_taken_for_a_break(monkeypatch, capsys):
    monkeypatch.setattr(cli.abipin, "main", lambda **options: 1 / 0)
    assert cli._run() == 2
    [line] = capsys.readouterr().err.splitlines()
    assert "ZeroDivisionError" in line


@pytest.mark.parametrize("words", [("--format", "json"), ("--format=json",)])
def test_an_error_is_one_object_however_json_is_asked_for(words):
    printed = json.loads(abipin("diff", "a.whl", "b.whl", *words, expect=2).stdout)
    assert "no such file" in printed["error"]
