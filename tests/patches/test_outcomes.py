"""What `audit` and each patch command say first and last, for each exit code."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from abipin import cli
from abipin.channel.index import index_channel
from abipin.cli import options
from abipin.errors import AbipinError
from support.packages import HOST, add_conda, instructions_for

USER = {"user.py": b"from lamp import wick"}
CHANNEL = "--channel ./channel"
RULES = f"--rules rule.yaml {CHANNEL}"


@pytest.fixture(autouse=True)
def channel(offline, tmp_path):
    """lamp 2.0 breaks `room`, whose pin admits it, and `hall`, whose pin does not."""
    folder = tmp_path / "channel"
    add_conda(folder, "lamp", "1.0", files={"lamp.py": b"wick = 1"})
    add_conda(folder, "lamp", "2.0", files={"lamp.py": b""})
    add_conda(folder, "room", "1.0", ["lamp"], USER)
    add_conda(folder, "hall", "1.0", ["lamp <2"], USER)
    index_channel(folder)
    Path("abipin.toml").write_text('[provider]\nname = "lamp"\n[lines.1]\n[lines.2]\n')
    write_rule("room", "add_constrains: lamp <2")
    options._loaded_project.cache_clear()
    yield folder
    options._loaded_project.cache_clear()


def write_rule(name, action, path="rule.yaml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"if: {{name: {name}, timestamp_lt: 1790000000000}}\nthen: [{action}]\n")


def run(line, expect=0, env=None):
    """In this process, which is quicker."""
    name, *words = shlex.split(line)
    command = cli.abipin.get_command(None, name)
    done = CliRunner().invoke(command, words, catch_exceptions=False, env=env)
    assert done.exit_code == expect, done.output
    return done


def ends(line, expect=0):
    lines = run(line, expect).stdout.splitlines()
    return lines[0], lines[-1]


def refusal(line, expect):
    with pytest.raises(AbipinError) as raised:
        run(line)
    assert raised.value.exit_code == expect
    return str(raised.value)


def advised(line):
    return re.search(r"run `abipin (.*)`\.$", line)[1]


def add(channel, name, *depends):
    path = add_conda(channel, name, "1.0", depends, USER)
    index_channel(channel)
    return path


def test_audit(channel):
    first, last = ends(f"audit {CHANNEL}", 1)
    assert first.startswith("Breaks. 2 dependents") and "`abipin patch derive`" in last
    said = run(f"audit {CHANNEL} --package hall --html page.html").stdout
    assert said.startswith("Clean.") and "is in page.html." in said
    add(channel, "cut", "lamp").write_bytes(b"cut short")
    first, last = ends(f"audit {CHANNEL} --package cut", 2)
    assert first.startswith("Could not tell.") and "Fix or remove the file" in last


def test_derive_keeps_its_words_out_of_the_rules_and_its_advice_works():
    first, last = ends(f"patch derive {CHANNEL} --output derived.yaml")
    assert first.startswith("Derived 1 rule to tighten the pins of 1 of 2 dependents of lamp.")
    assert ends(advised(last))[0].startswith("The patch is proved in ./channel.")
    printed = run(f"patch derive {CHANNEL}")
    assert printed.stdout == Path("derived.yaml").read_text()
    assert printed.stderr.startswith("abipin: Derived 1 rule") and "--output" in printed.stderr


def test_derive_says_what_no_pin_settles(channel):
    add(channel, "lost", "lamp >=2")
    done = run(f"patch derive {CHANNEL} --output derived.yaml", 1)
    assert "That leaves 1 problem unsettled." in done.stdout and "Rebuild it" in done.stderr
    add(channel, "cut", "lamp").write_bytes(b"cut short")
    said = run(f"patch derive {CHANNEL} --package cut", 2).stderr
    assert said.startswith("abipin: No pin on lamp is tightened. 1 dependent: 1 unknown.")


def test_lint():
    first, last = ends("patch lint --rules rule.yaml")
    assert first == "The rules in rule.yaml are clean." and "add --repodata or --channel" in last
    write_rule("rom", "add_constrains: lamp <2")
    first, _, advice, _ = run(f"patch lint {RULES} --strict", 1).stdout.splitlines()
    assert first == "The rules in rule.yaml have 1 warning, as run on ./channel."
    assert advice == "Mend each warning, as --strict lets none pass, and run this again."
    write_rule("room", "add_constraint: lamp <2")
    assert ends(f"patch lint {RULES}", 1)[1] == "Mend each error, and run this again."
    assert "name the rules with --rules" in refusal("patch lint", 2)


def test_diff():
    assert ends(advised(ends(f"patch diff {RULES}")[1]))[0].startswith("The patch is proved")
    write_rule("rom", "add_constrains: lamp <2")
    first, last = ends(f"patch diff {RULES}")
    assert first == "The patch changes no file in ./channel." and "--explain" in last
    assert "no repodata is named" in refusal("patch diff --rules rule.yaml", 2)


@pytest.mark.parametrize("subdir", ["", f"--subdir {HOST}"])
def test_generate_and_its_advice(subdir):
    first, last = ends(f"patch generate {CHANNEL} {subdir}")
    assert first.startswith("The patch for ./channel changes 1 file. Wrote patch_instructions")
    assert "Files proved: 1; failed: 0" in ends(advised(last))[0]


def test_generate_warns_of_a_name_that_the_channel_lacks():
    said = run(f"patch generate {RULES}", env={"CF_PKGS": "room;rom"}).stderr
    assert (
        said == "abipin: warning: CF_PKGS names 'rom', which is not in ./channel; check the name\n"
    )


def test_verify(channel):
    assert "`abipin patch propose`" in ends(f"patch verify {RULES}")[1]
    assert "only that they stay installable" in ends(f"patch verify {RULES} --no-audit")[1]
    add(channel, "stuck", "lamp", "absent")
    first, last = ends(f"patch verify {CHANNEL}", 2)
    assert first.startswith("The patch is only partly proved") and "--with-channel" in last
    write_rule("hall", "add_constrains: x")
    first, last = ends(f"patch verify {RULES}", 1)
    assert first.startswith("The patch fails in ./channel.") and "Add a rule that keeps" in last


def test_propose(channel):
    first, last = ends(f"patch propose {RULES}")
    assert first.startswith("Wrote a proposal to patch 1 file. The patch is proved")
    assert "open a pull request" in last
    add(channel, "stuck", "lamp", "absent")
    said = run(f"patch propose {CHANNEL}", 2).stdout
    assert "stuck" in said and said.splitlines()[-1].startswith("Settle what is not proved")
    write_rule("room", "add_constrains: lamp <1")
    assert refusal(f"patch propose {RULES}", 1).startswith(
        "nothing was written, as the patch fails"
    )
    write_rule("rom", "add_constrains: lamp <1")
    assert "--explain FILENAME" in refusal(f"patch propose {RULES}", 2)


@pytest.mark.parametrize(
    ("served", "action", "is_tight"),
    [
        ("lamp <1.5", "add_constrains: lamp <2", True),
        ("lamp <2.0a0", "tighten_depends: {name: lamp, upper_bound: '2'}", True),
        ("lamp <3", "add_constrains: lamp <2", False),
        ("lamp <1.5", "remove_depends: lamp", False),
    ],
)
def test_propose_says_where_another_patch_has_done_its_work(channel, served, action, is_tight):
    [room] = (channel / HOST).glob("room-*")
    index_channel(channel, {HOST: instructions_for({room.name: {"depends": [served]}})})
    write_rule("room", action)
    said = run(f"patch propose {RULES} --no-audit").stdout
    assert (f"is served with '{served}', which is at least as tight" in said) == is_tight
    assert ("no need to send them" in said) == is_tight


@pytest.mark.parametrize(
    "action",
    ["replace_depends: {old: lamp, new: lamp <3}", "tighten_depends: {name: lamp, upper_bound: 3}"],
)
def test_propose_says_why_a_rule_has_nothing_to_tighten(action):
    write_rule("hall", action)
    said = refusal(f"patch propose {RULES}", 2)
    assert "served with 'lamp <2', which is at least as tight as 'lamp <3'" in said


def test_each_package_that_is_named_has_to_match():
    for command in (f"audit {CHANNEL}", f"patch derive {CHANNEL}", f"patch verify {RULES}"):
        assert "halll" in refusal(f"{command} --package hall --package halll", 2)


def test_a_subdir_brings_noarch_with_it(channel):
    add_conda(channel, "porch", "1.0", ["lamp"], USER, subdir="noarch")
    index_channel(channel)
    write_rule("porch", "add_constrains: lamp <2")
    assert "are clean" in ends(f"patch lint {RULES} --subdir {HOST}")[0]
    assert "noarch/porch" in run(f"patch diff {RULES} --subdir {HOST}").stdout
    write_rule("perch", "add_constrains: lamp <2")
    advice = re.search("`abipin (.*)`", ends(f"patch lint {RULES} --subdir {HOST}")[1])[1]
    [file] = channel.glob("noarch/porch*")
    assert "porch" in run(advice.replace("FILENAME", file.name)).stdout


def test_a_proof_by_a_sample_says_so(channel, monkeypatch):
    add_conda(channel, "room", "2.0")
    add(channel, "house", "room")
    write_rule("room, version: '1.0'", "add_constrains: lamp <2")
    monkeypatch.setattr("abipin.channel.verify.MAX_FREE_DEPENDENTS", 0)
    assert "only a sample of their dependents" in ends(f"patch verify {RULES} --no-audit")[0]
