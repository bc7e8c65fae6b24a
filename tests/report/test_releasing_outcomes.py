"""Each outcome of a releasing command: its first line is the verdict, and its last what to do."""

import contextlib
import io
import json
import re
import shlex
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from packaging.version import Version

from abipin import cli
from abipin.channel.index import index_channel
from abipin.cli import options
from abipin.errors import AbipinError, NetworkError, RefusedError
from abipin.findings import unknown
from abipin.gates.run import GateResult
from abipin.manifest import Check
from abipin.pipeline.prepared import CheckResult, Prepared
from abipin.pipeline.rehearsal import Rehearsal
from abipin.platforms import Cell
from abipin.publish.backends.folder import FolderChannel, FolderIndex
from abipin.scaffold.workflows import WorkflowHome
from abipin.trials.outcomes import broke_as_declared
from support import STAGE_LINE, servers
from support.packages import HOST, write_files
from support.publishing import Neighbour, StubProject, make_conda
from support.site import BOUNDARY

DRY = "Run the same command without --dry-run to carry out this plan."
BROKEN = 'If 1.1 is broken, add "1.1" = "Crash" under [lines.1.broken] in abipin.toml. …'


@pytest.fixture
def says(monkeypatch):
    """Runs a command in this process, and compares its ends. A `…` stands for any text."""

    def run(command, code, first, last=None):
        options._loaded_project.cache_clear()
        monkeypatch.setattr(sys, "argv", ["abipin", *shlex.split(command)])
        monkeypatch.setattr(sys, "stdin", io.StringIO())
        both = io.StringIO()
        with contextlib.redirect_stdout(both), contextlib.redirect_stderr(both):
            found = cli._run()
        text = both.getvalue()
        lines = [line for line in text.splitlines() if not STAGE_LINE.match(line)]
        assert found == code, text
        for line, shown in ((lines[0], first), (lines[-1], last or first)):
            assert re.fullmatch(".*".join(map(re.escape, shown.split("…"))), line), text
        return text

    yield run
    options._loaded_project.cache_clear()


@pytest.fixture
def here(demo, monkeypatch):
    monkeypatch.chdir(demo.root)
    return demo


def test_advice_names_the_project_that_was_named(demo, says, tmp_path, monkeypatch):
    monkeypatch.setenv("ABIPIN_PROJECT", "")  # which --project sets
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    option = f"--project {shlex.quote(str(demo.root))}"
    says(f"publish {option}", 2, f"…nothing is staged; run `abipin {option} build VERSION`…")


def test_publish(here, says):
    says("publish", 2, "abipin: dist/staging: nothing is staged; run `abipin build VERSION` …")
    here.release("1.1")
    here.add_user()
    says("publish --patches-only --dry-run", 0, "Dry run: would publish the patch to dist/.", DRY)
    says("publish 1.1", 0, "Published the patch to dist/, which has demo 1.1 already.", "…==1.1")
    says("publish --patches-only", 0, "Nothing new to publish to dist/.", "No served pin changes.")
    here.stage("1.2")
    files = "demo 1.2 to dist/: 2 conda packages and 2 wheels."
    says("publish 1.2 --dry-run", 0, f"Dry run: would publish {files}", DRY)
    assert "user-1.0" not in says("publish 1.2", 0, f"Published {files}", "  micromamba create …")
    says("publish 1.2", 0, "Already published: demo 1.2 is in dist/.", "  micromamba create …")
    says("withdraw 1.2 --reason Crash", 0, "Withdrew …", "…")
    undo = "To put it back on offer, run: abipin withdraw 1.2 --undo"
    says("publish 1.2", 1, "Not published: demo 1.2 is withdrawn from dist/.", undo)
    assert '"action": "withdrawn"' in says("publish 1.2 --json", 1, "{", "}")
    says("publish 1.3", 2, "…has no file of demo 1.3; …another folder, name that with --out")
    here.configure("[destinations.site]\nfolder = 'www'")
    says("publish 1.2 --to site", 1, "abipin: …is withdrawn in dist…`abipin withdraw 1.2 --undo`")


def test_a_failed_build_is_told_without_pointing_to_its_log(here, says):
    failure = AbipinError("the compiler failed", "see its end below", detail="The log.")
    here.destination().out.record_refusal(Version("1.1"), Cell(HOST, "3.12"), failure)
    says("publish", 2, "…the last build failed: the compiler failed; mend that; then build again")


def test_status(here, says):
    says("status", 2, "abipin: no release is tagged, or published in dist/; name a version, …")
    here.release("1.0")
    says("status", 0, "All agree: in dist/, demo 1.0 is published.", "1.0 …")
    lags = "Lagging or different: demo 1.1 in dist/, in 2 of 2 rows, marked <-."
    says("status 1.1", 1, lags, "Run `abipin release 1.1`, …")
    here.stage("1.1")
    says("status 1.1", 1, lags, "Run `abipin publish 1.1` to send what is staged.")
    here.deploy("1.1")
    says("withdraw 1.1 --build 0 --reason Crash", 0, "Withdrew demo 1.1 build 0 from dist/.", "…")
    says("status", 1, lags, "1.1 is withdrawn on only one side. Run `abipin withdraw 1.1` …")
    says("withdraw 1.1 --reason Crash", 0, "Withdrew demo 1.1 from dist/.", BROKEN)
    now = "Users of line 1 now get 1.0, the newest release on offer there."
    says("status", 0, "All agree: in dist/, demo 1.1 is withdrawn.", now)
    here.configure('[lines.1.broken]\n"1.0" = "It hangs."')
    unfinished = "Unfinished: in dist/, demo 1.1 is withdrawn, with 1 thing to do."
    says("status", 1, unfinished, "…Run `abipin withdraw 1.0 --reason 'It hangs.'`, …")


def test_status_names_what_a_withdrawal_has_stranded(here, says, monkeypatch):
    make_conda(here.channel, "needy", "1.0", ["demo <1.2"])
    make_conda(here.channel, "easy", "1.0", ["demo"])
    make_conda(here.channel, "hopeless", "1.0", ["demo <1.2", "absent"])
    here.add_user()  # whose pin admits 1.2 only without the patch
    here.release("1.1", "1.2")
    says("withdraw 1.1 --reason Crash --yes", 0, "Withdrew …", "…")
    first = "Stranded: in dist/, demo 1.1 is withdrawn, and 2 dependents cannot be installed."
    text = says("status 1.1", 0, first, "…or run `abipin withdraw 1.1 --undo`.")
    assert re.findall(r"^stranded  .*/(\w+)-1.0", text, re.M) == ["needy", "user"]
    assert len(json.loads(says("status 1.1 --json", 0, "{", "}"))["stranded"]["1.1"]) == 2
    with monkeypatch.context() as patched:
        patched.setattr("abipin.publish.withdraw.verify", Mock(side_effect=NetworkError("down")))
        says("status 1.1", 0, "Partly checked: …", "The dependents were not checked: down")
    says("withdraw 1.1 --undo", 0, "Restored …", "…")
    says("withdraw 1.1 --undo", 0, "Nothing to undo: …", "No served pin changes.")


def test_a_withdrawn_release_needs_no_tag(here, says, monkeypatch):
    monkeypatch.setattr("abipin.publish.status._all_tags", lambda project: ["v1.0"])
    here.release("1.0", "1.1")
    says("status", 1, "Lagging …", "Create the tag v1.1, or fetch the tags.")
    says("withdraw 1.1 --reason Crash", 0, "Withdrew …", "…")
    says("status", 0, "Nothing to do: … is withdrawn. A withdrawn release needs no tag.", "Users …")


def test_status_of_a_closed_index_and_a_lagging_channel(here, says, monkeypatch):
    monkeypatch.setattr(FolderIndex, "why_closed", lambda *_: "it is archived")
    here.stage("1.1")
    says("status 1.1", 1, "Lagging …", "…Release a new version, or add --allow closed to …")
    says(
        "publish --allow closed", 0, "Published demo 1.1 to dist/: 2 conda packages.", "Not sent …"
    )
    lacks = "its index lacks 2 of 2 files, and takes no more."
    says("status", 0, f"Incomplete: in dist/, demo 1.1 is published, but {lacks}", "1.1 …closed…")
    monkeypatch.setattr(FolderChannel, "holdings", FolderChannel.listing)
    monkeypatch.setattr(FolderChannel, "listing", lambda *_: [])
    wait = "To wait for the channel's CDN, run `abipin status 1.1 --wait 3600`."
    assert "pending" in says("status 1.1", 1, "Lagging …", wait)


def test_a_destination_of_the_built_in_project_is_announced_first(demo, says, monkeypatch):
    demo.configure("[destinations.site]\nfolder = 'www'")
    monkeypatch.setattr("abipin.config.load.builtin_root", lambda: demo.root)
    monkeypatch.setattr("abipin.config.load.find_project", lambda folder: None)
    monkeypatch.chdir(demo.root)
    first = "abipin: warning: no abipin.toml is here or above, so --to site is … built-in demo …"
    says("status --to site", 2, first, "abipin: no release is tagged, …check --out and --to")


def test_a_line_can_be_shortened_to_what_is_built(here, says):
    config = here.root / "abipin.toml"
    here.configure("[destinations.site]\nfolder = 'www'")
    short = config.read_text()
    config.write_text(short.replace("platforms = [", 'platforms = ["win-arm64", '))
    here.stage("1.1")
    says("publish --to site", 1, "…shorten the pythons and platforms of line 1 in abipin.toml; …")
    config.write_text(short)
    says("publish --to site", 0, "Published …", "…")


@pytest.fixture
def built(here, monkeypatch):
    """What `release 1.1` finds in place of building. Its files are staged."""
    here.stage("1.1")
    snapshot = SimpleNamespace(emulator=None)
    prepared = Prepared(
        [GateResult("demo", "1.1", "3.12", HOST, "", None, None, (), None, snapshot)]
    )
    monkeypatch.setattr("abipin.pipeline.release.prepare", lambda *_: prepared)
    return prepared


@pytest.mark.parametrize(("error", "code"), [(NetworkError, 2), (RefusedError, 1)])
def test_an_upload_that_fails_midway(error, code, built, says, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(FolderChannel, "store", Mock(side_effect=error("it broke", "try again")))
        first = "Could not finish publishing demo 1.1 to dist/. Some of its files may be there."
        says("release 1.1", code, first, "abipin: it broke; try again")
    says("release 1.1", 0, "Published demo 1.1 to dist/: 2 conda packages and 1 wheel.", "Report …")


def test_the_summary_explains_a_rehearsal_and_a_declared_failure(built, says):
    built.rehearsal = Rehearsal("passed", "user built against 1.0", "demo >=1,<2", "demo <1.1")
    checks = [broke_as_declared(name, "demo.f", "TypeError: f") for name in ("a", "b")]
    checks.append(Check("c", "skipped", "no device"))
    built.outcomes = [CheckResult(Cell(HOST, "3.12"), "demo.whl", each) for each in checks]
    text = says("release 1.1", 0, "Published …", "Report …")
    assert "as if it had a pin on the whole line: demo >=1,<2 becomes demo <1.1\n" in text
    assert "; 2 broke as declared (demo.f); 1 skipped (c: no device)\n" in text


def test_a_checkout_that_git_cannot_read_is_refused_before_the_build(tmp_path, says, monkeypatch):
    monkeypatch.chdir(Neighbour(tmp_path / "other", "").root)
    write_files(Path("source"), {"setup.py": "", ".git": "gitdir: gone"})
    monkeypatch.setattr("abipin.pipeline.prepare.check_wheel_builds", None)
    reason = "git cannot list its files for the sdist (fatal: not a git repository…); mend that, …"
    says("build 1.0.0 --from source --native", 2, f"abipin: …{reason}")


def test_withdraw(here, says):
    make_conda(here.channel, "needy", "1.0", ["demo"])
    here.release("1.0", "1.1")
    says("withdraw 1.3 --reason Crash", 2, "abipin: dist/ has no demo 1.3; check the version, …")
    withdraw = "withdraw 1.1 --reason Crash"
    says(f"{withdraw} --dry-run", 0, "Dry run: would withdraw demo 1.1 from dist/.", DRY)
    assert "now get 1.0," in says(withdraw, 0, "Withdrew demo 1.1 from dist/.", BROKEN)
    already = "Already withdrawn: demo 1.1 is not on offer in dist/."
    assert ".whl" not in says(withdraw, 0, already, BROKEN)
    assert 'was "Crash", and is now "Leak"' in says("withdraw 1.1 --reason Leak", 0, already, "…")
    refusal = (
        "abipin: nothing was withdrawn, since 1 dependent cannot be installed without demo 1.0"
    )
    says("withdraw 1.0 --reason Crash", 1, "These could no longer be installed:", f"{refusal}; …")
    assert "now get nothing" in says("withdraw 1.0 --reason Crash --yes", 0, "Withdrew …", "…")
    says("withdraw 1.1 --undo", 0, "Restored demo 1.1 to dist/.", "restore …")
    says("withdraw 1.1 --undo", 0, "Nothing to undo: demo 1.1 is on offer in dist/.", "…")


def test_an_undo_by_another_name_does_not_claim_to_restore(here, says):
    here.release("1.1")
    says("withdraw 1.1 --build 0 --reason Crash", 0, "Withdrew …", "…")
    says(
        "withdraw 1.1 --build h_0 --undo", 2, "abipin: 1.1 was withdrawn with --build 0, not h_0; …"
    )


def test_repair(here, says):
    says("repair 1.2", 2, "abipin: dist/ has no release to repair; check --out and --to")
    here.release("1.1", "1.2")
    here.add_user()
    what = "the pins in dist/ for the break at demo 1.2, with a new patch."
    says("repair 1.2 --dry-run", 0, f"Dry run: would repair {what}", DRY)
    says("repair 1.2", 0, f"Repaired {what}", "…+ depends: demo-bindings >=1,<1.2a0")
    nothing = "Nothing to repair in dist/ for the break at demo 1.2."
    assert "user-1.0" not in says("repair 1.2", 0, nothing, "No served pin changes.")


def test_what_is_left_to_a_channels_owners(here, says, tmp_path):
    theirs = StubProject(tmp_path / "theirs")
    theirs.release("1.1", "1.2")
    here.add_user(theirs.channel)
    index_channel(theirs.channel)
    with servers.file_server(theirs.out) as url:
        channel = f"kind = 'feedstock'\nname = 'forge'\nread_url = '{url}/channel'"
        here.configure(f"[destinations.forge.channel]\n{channel}")
        ask = "The channel does not serve the patch for 1 file. Ask its owners to apply …patches."
        says("publish --patches-only --to forge", 0, "Not served yet: …channel of forge.", ask)
        says("repair 1.2 --to forge", 1, "Could not finish repairing the pins in forge …", ask)
        withdraw = "withdraw 1.2 --reason Crash --to forge"
        says(f"{withdraw} --dry-run", 0, "Dry run: … from forge, and leave steps to you.", DRY)
        first = "Not finished: to withdraw demo 1.2 from forge, take the step below."
        text = says(withdraw, 0, first, "Then confirm with: abipin status 1.2 --to forge")
        assert "will then get 1.1," in text
        last = "1.2 is withdrawn, and is still on offer. Run `abipin withdraw 1.2 --reason Crash …"
        says("status 1.2 --to forge", 1, "Lagging or different: demo 1.2 in forge, …", last)


@pytest.mark.filterwarnings("ignore:the draft has no source archive")
def test_a_draft_names_only_the_patches_that_its_release_caused(here, says):
    def notes(version):
        wrote = f"Wrote the draft of demo {version} to dist/draft/, and uploaded nothing."
        says(f"draft {version}", 0, wrote, f"…run: gh release create v{version} …")
        return (here.out / "draft/notes.md").read_text()

    says("draft 1.2", 2, "abipin: dist/staging: has no file of demo 1.2; run `abipin build 1.2` …")
    here.release("1.1")
    here.add_user()
    here.release("1.2", "1.3")
    assert "user-1.0" in notes("1.2") and "user-1.0" not in notes("1.3")


def test_bump_matrix_and_cibuildwheel(here, says):
    says("bump --check", 0, "Nothing is out of date: the project has no recipe/. …")
    bump = "bump 1.2 --build-number 1"
    says(bump, 0, "Set the build number of demo 1.2 to 1.", "…commit…Then release 1.2 again.")
    says(bump, 0, "Nothing changed: demo 1.2 has the build number 1 already.")
    says("matrix", 2, "abipin: …: line 1 has no cell; give the line its pythons and platforms")
    config = here.root / "abipin.toml"
    config.write_text(config.read_text().replace("platforms =", 'pythons = ["3.12"]\nplatforms ='))
    says("matrix", 0, "line  platform…", f"1     {HOST}…")
    says("matrix --python 3.9", 2, "abipin: …: line 1 has no cell with --python 3.9; list …")
    config.write_text(config.read_text().replace(HOST, "linux-64"))
    settings = "# cibuildwheel's settings for demo 1.2 on linux-64, Python 3.12."
    command = "# cibuildwheel --only cp312-manylinux_x86_64 …"
    says("cibuildwheel 1.2 --platform linux-64 --python 3.12", 0, settings, command)
    lacking = "abipin: warning: linux-64, Python 3.13 is not a cell of line 1 in abipin.toml; …"
    says("cibuildwheel 1.2 --platform linux-64 --python 3.13", 0, lacking, "# cibuildwheel …")


@pytest.mark.parametrize("kind", ["--provider lib --line 1", "--consumer --name user"])
def test_the_command_that_init_prints_fills_in_the_workflows(kind, offline, says, monkeypatch):
    monkeypatch.setattr("abipin.cli.init.installed_home", WorkflowHome)
    folder = Path("my lib")
    write_files(folder, {"setup.py": ""})
    text = says(f"init 'my lib' {kind}", 0, "Wrote …workflow… in my lib…workflows.", "…")
    says(f"init 'my lib' {kind}", 0, "Already written: …", "…")
    command = re.search(r"for you: abipin (.*) OWNER/REPOSITORY@COMMIT$", text, re.M)[1]
    assert "OWNER" not in says(f"{command} me/abipin@v1", 0, "Wrote …", "…")
    for workflow in folder.glob(".github/workflows/*"):
        assert not re.search("OWNER|COMMIT", workflow.read_text())
    says(f"{command} me/abipin@v2", 2, "abipin: …exists already, with other content; move it, …")


def test_a_gate_that_could_not_look_has_a_cause_and_a_fix(tmp_path):
    blind = (unknown(None, "It is packed.", "Unpack it."),)
    snapshot = SimpleNamespace(emulator=None)
    result = GateResult("toy", "1", "3.12", HOST, "", None, None, blind, None, snapshot)
    with pytest.raises(AbipinError, match=r"could not be gated: It is packed; unpack it$"):
        Prepared().add_gate(Cell(HOST, "3.12"), "toy.whl", result, tmp_path)


@pytest.mark.slow
def test_a_refusal_is_told_by_build_release_publish_and_status(site, says, monkeypatch):
    monkeypatch.chdir(site.root)
    old, new = (f"--from {shlex.quote(str(site.wheels(each)))}" for each in ("1.0.0", "1.1.0"))
    built = "Built toy 1.0.0 into dist/staging/: 1 wheel."
    says(f"build 1.0.0 {old} --kind wheel", 0, built, "To publish…run: abipin publish 1.0.0")
    says("publish", 0, "Published toy 1.0.0 to dist/: 1 wheel.", "  pip install …")
    why = "toy 1.1.0 against 1.0.0 …: signature-changed in toy.api.twice; fix that, …"
    says(f"build 1.1.0 {new}", 1, "Refused toy 1.1.0, and staged nothing.", f"abipin: {why}")
    refused = "Refused toy 1.1.0, and published nothing to dist/."
    text = says(f"release 1.1.0 {new}", 1, refused, f"abipin: {why}")
    assert "\nPins" not in text and "Fails" not in text and "\nIn the gates of toy" in text
    says("publish 1.1.0", 2, f"abipin: …since the last build failed: {why}; then build again")
    says("status 1.1.0", 1, "Lagging …", f"The last build of 1.1.0 failed: {why}")
    site.configure(BOUNDARY)
    says(f"build 1.1.0 {new} --kind wheel", 0, "Built toy 1.1.0 …", "…abipin publish 1.1.0")
    assert not list(site.root.glob("dist/logs/*-stopped.log"))
