import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from abipin.channel.index import index_channel
from abipin.channel.repodata import read_instructions
from abipin.cli.patch import command
from abipin.errors import AbipinError, RefusedError
from abipin.patches.diff import ChangeGroup, diff_markdown
from abipin.patches.explain import explain_file
from abipin.patches.rules import load_rules
from support import ROOT, abipin, error_line, not_on_windows
from support.packages import add_package, instructions_for, record, repodata_of

RULE = """\
# app 1 was built against lib 1.
if:
  name: app
  version_lt: "2"
  timestamp_lt: 1700000000000
then:
  - tighten_depends: {name: lib, upper_bound: "2"}
"""
CAPPED = {"depends": ["lib <2.0a0"]}
EXPECTED = instructions_for({"app-1.0-0.conda": CAPPED, "app-1.1-0.conda": CAPPED})
INPUTS = ["--rules", "rules", "--channel", "./channel"]
BREAKS = ["--breaks", "app <2:lib >=2"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/app.yaml").write_text(RULE)
    for version in ("1.0", "1.1", "2.0"):
        add_package(tmp_path / "channel", record("lib", version))
        add_package(tmp_path / "channel", record("app", version, ["lib"]))
    index_channel(tmp_path / "channel")
    return tmp_path


def patch(*arguments, expect=0, env=None):
    """In this process, which is quicker."""
    result = CliRunner().invoke(command, arguments, catch_exceptions=False, env=env)
    assert result.exit_code == expect, result.output
    return result.stdout


def test_generate_from_a_file_keeps_its_output_when_the_input_is_truncated(project):
    source, output = project / "channel/linux-64/repodata.json.zst", project / "out.json"
    arguments = ["patch", "generate", "--rules", "rules", "--repodata", source, "--output", output]
    abipin(*arguments, "--subdir", "linux-64", expect=0)
    written = json.dumps(EXPECTED, sort_keys=True, indent=2) + "\n"
    assert output.read_text() == written
    source.write_bytes(source.read_bytes()[:-9])
    assert "repodata.json.zst: truncated" in error_line(*arguments)
    assert output.read_text() == written


@pytest.mark.parametrize(
    "words", [["generate"], ["diff"], ["verify"], ["diff", "--explain", "app-1.0-0.conda"]]
)
def test_a_timestamp_in_seconds_stops_what_applies_the_rule(project, words):
    rule = "if:\n  name: app\n  timestamp_lt: 1700000000\nthen: [add_depends: lib <2]\n"
    (project / "rules/app.yaml").write_text(rule)
    line = error_line("patch", *words, *INPUTS)
    assert "app.yaml:3" in line and "write 1700000000000" in line
    assert not (project / "patch_instructions").exists()


def test_generate_into_a_sharded_channel_keeps_its_withdrawals(project):
    index_channel(project / "channel", {"linux-64": instructions_for(remove=["lib-2.0-0.conda"])})
    stored = project / "channel/linux-64/patch_instructions.json"
    stored.write_text('{"app":{},"lib":{}}\n')
    patch("generate", *INPUTS, "--output", "channel")
    assert read_instructions(stored) == EXPECTED | {"remove": ["lib-2.0-0.conda"]}


def test_generate_from_a_channel_starts_from_unpatched_repodata(project):
    index_channel(project / "channel", {"linux-64": EXPECTED})
    outputs = json.loads(patch("generate", *INPUTS, "--output", "out", "--json"))["outputs"]
    assert [(each["subdir"], each["records"]) for each in outputs] == [
        ("linux-64", 2),
        ("noarch", 0),
    ]
    assert read_instructions(project / "out/linux-64/patch_instructions.json") == EXPECTED
    assert "(as before)" in patch("generate", *INPUTS, "--output", "out")
    assert "0 patched in linux-64" in patch("generate", *INPUTS, env={"CF_PKGS": "lib;other"})


def test_generate_into_a_channel_keeps_its_withdrawals(project):
    index_channel(project / "channel", {"linux-64": instructions_for(remove=["lib-1.1-0.conda"])})
    patch("generate", *INPUTS, "--output", "channel")
    stored = read_instructions(project / "channel/linux-64/patch_instructions.json")
    assert stored == EXPECTED | {"remove": ["lib-1.1-0.conda"]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["generate", "--rules", "channel", "--channel", "./channel"], "no .yaml"),
        (["generate", *INPUTS, "--subdir", "linux64"], "not a subdir"),
        (["generate", *INPUTS, "--subdir", "win-64"], "no repodata for win-64"),
        (["generate", *INPUTS, "--output", "all.json"], "one file holds one subdir"),
        (["generate", "--rules", "rules", "--channel", "./rules"], "not a conda channel"),
        (["diff", *INPUTS, "--explain", "app-1.0-1.conda"], "did you mean app-1.0-0.conda"),
        (["verify", *INPUTS, "--breaks", "app:lib >=9"], "no package matches 'lib >=9'"),
        (["verify", *INPUTS, "--breaks", "app:lib >=,"], "not a conda spec"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(AbipinError, match=message):
        patch(*arguments)


def test_lint_fails_on_errors_and_with_strict_on_warnings(project):
    assert "clean" in patch("lint", *INPUTS, "--strict")
    (project / "rules/app.yaml").write_text(RULE.replace("name: app", "name: ape"))
    assert "app.yaml:2: warning: the rule matches no record" in patch("lint", *INPUTS)
    patch("lint", *INPUTS, "--strict", expect=1)
    (project / "rules/app.yaml").write_text(RULE.replace('"2"', "2.10"))
    assert "app.yaml:4: error:" in patch("lint", "--rules", "rules", expect=1)


def test_diff_groups_identical_changes():
    assert patch("diff", *INPUTS).splitlines() == [
        "The patch changes 2 files in ./channel, in 1 way.",
        "",
        "2 files, by app.yaml:2",
        "- depends: lib",
        "+ depends: lib <2.0a0",
        "  linux-64/app-1.0-0.conda",
        "  linux-64/app-1.1-0.conda",
        "",
        f"Nothing was written. To prove the patch, run `abipin patch verify {' '.join(INPUTS)}`.",
    ]
    assert "```diff\n- depends: lib\n" in patch("diff", *INPUTS, "--format", "markdown")


def test_names_cannot_leave_their_markdown_block():
    text = diff_markdown([ChangeGroup((), ("a\n```\n<b>",), ("`r`.yaml:1",), ("f",))])
    assert "````diff\n+ a ``` <b>\n````" in text
    assert "`` `r`.yaml:1 ``" in text
    assert "<details><summary>Files</summary>" in text


def test_explain_gives_the_change_or_the_condition_that_failed():
    assert "+ depends: lib <2.0a0" in patch("diff", *INPUTS, "--explain", "app-1.0-0.conda")
    why_not = patch("diff", *INPUTS, "--explain", "linux-64/app-2.0-0.conda")
    assert "'version_lt: 2' (line 4) does not hold: version is '2.0'" in why_not


def test_explain_leaves_out_a_rule_that_the_file_is_exempt_from(project):
    repodata = [("noarch", repodata_of(record("app", depends=["lib"])))]
    exempt = {("noarch/app-1.0-0.conda", "app.yaml:2"): "It would fit none."}
    [found] = explain_file(load_rules(project / "rules"), repodata, "app-1.0-0.conda", exempt)
    assert not found.changed
    assert found.outcomes[0].reason == "the file is exempt from it. It would fit none."


def test_a_command_loads_only_what_it_needs():
    code = "import sys; from abipin.cli.patch import diff, generate, lint; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"rattler", "requests", "jinja2", "abipin.auditing"} & set(loaded)


def test_verify_passes_a_right_patch_and_fails_an_incomplete_one():
    assert "proved: 2; failed: 0" in patch("verify", *INPUTS, *BREAKS)
    output = patch("verify", *INPUTS, "--breaks", "app:lib >=2", expect=1)
    assert "app-2.0-0.conda can still be installed with lib 2.0" in output
    patch("generate", *INPUTS, "--output", "out")
    assert "proved: 2" in patch("verify", *INPUTS[2:], "--instructions", "out", *BREAKS)


def test_propose_writes_one_new_file_and_the_request(project):
    (project / "rules/app-more.yml").write_text(RULE.replace("tighten", "loosen"))
    theirs = project / "clone/recipe/patch_yaml/app.yaml"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("# theirs")
    result = json.loads(patch("propose", *INPUTS, *BREAKS, "--output", "clone", "--json"))
    assert theirs.read_text() == "# theirs"
    assert len(load_rules(project / result["rule_file"])) == 2
    assert result["rule_file"].endswith(".yaml")
    request = (project / result["request"]).read_text()
    for part in ("built against lib 1", "+ depends: lib <2.0a0", "and not with lib 2.0"):
        assert part in request


def test_the_request_has_the_diff_as_their_script_would_show_it(project):
    patch("propose", *INPUTS, *BREAKS)
    request = (project / "proposal/pull-request.md").read_text()
    files = "linux-64::app-1.0-0.conda\nlinux-64::app-1.1-0.conda"
    assert f'{"=" * 80}\nlinux-64\n{files}\n-    "lib"\n+    "lib <2.0a0"\n' in request
    assert "abipin wrote this, not the script" in request
    assert request.startswith("# Patch the requirements of `app`\n")
    assert "abipin read the repodata of linux-64" in request


@pytest.mark.parametrize(("timestamp", "mark"), [("1700000000000", "x"), ("4000000000000", " ")])
def test_the_checklist_ticks_only_what_was_established(project, timestamp, mark):
    (project / "rules/app.yaml").write_text(RULE.replace("1700000000000", timestamp))
    patch("propose", *INPUTS, *BREAKS)
    request = (project / "proposal/pull-request.md").read_text()
    assert f"* [{mark}] No package built in the future" in request
    assert "* [ ] `pre-commit run -a`" in request
    assert "* [ ] The output of `python recipe/show_diff.py`" in request


def test_propose_refuses_a_patch_that_fails(project):
    with pytest.raises(RefusedError, match="can still be installed"):
        patch("propose", *INPUTS, "--breaks", "app:lib >=2")
    assert not (project / "proposal").exists()


@not_on_windows("scripts/run is a shell script")
def test_the_script_hands_over_to_scripts_run(project):
    script = project / "gen_patch_json.py"
    script.write_bytes((ROOT / "scripts/gen_patch_json.py").read_bytes())
    # The real one would set up an environment inside the checkout.
    (project / "run").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m abipin "$@"\n')
    (project / "run").chmod(0o755)
    subprocess.run([sys.executable, "-S", script, *INPUTS], check=True)
    assert (
        read_instructions(project / "patch_instructions/linux-64/patch_instructions.json")
        == EXPECTED
    )
