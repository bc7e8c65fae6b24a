"""A boundary that a destination was published with binds there, in every checkout and release."""

import pytest
from packaging.version import Version

from abipin.errors import RefusedError
from abipin.publish.withdraw import WithdrawalRequest
from abipin.report.published import commit_advice
from support import abipin, abipin_json, error_line
from support.packages import HOST
from support.publishing import CONFIG, solved
from support.site import BOUNDARY, LOOSE

UNDECLARED = CONFIG.partition("[[breaks]]")[0]
BROKEN = '[lines.1.broken]\n"1.1" = "It crashes."'


def check_out(demo, config):
    (demo.root / "abipin.toml").write_text(config)


def left(demo, *words, expect):
    return abipin_json(*words, cwd=demo.root, expect=expect)["left"]


def test_status_fails_until_an_earlier_release_exports_the_boundary(demo):
    check_out(demo, UNDECLARED)
    demo.release("1.1")
    check_out(demo, CONFIG)
    demo.stage("1.2")
    [said] = left(demo, "publish", "1.2", expect=0)
    assert said.startswith("1.1 still exports") and said.endswith("Run `abipin repair 1.2`.")
    assert left(demo, "status", "1.2", expect=1) == [said]
    check_out(demo, UNDECLARED)
    shown = abipin("status", cwd=demo.root, expect=1).stdout
    assert "lacks that boundary" in shown and "All agree" not in shown
    check_out(demo, CONFIG)
    demo.stage("1.1", number=1)
    demo.deploy("1.1")
    assert left(demo, "status", expect=0) == []


def test_an_older_checkout_publishes_no_promise_across_a_served_boundary(demo):
    demo.release("1.2")
    check_out(demo, UNDECLARED)
    demo.stage("1.1")
    for _ in range(2):
        with pytest.raises(RefusedError, match=r"across the boundary at 1\.2"):
            demo.deploy("1.1")
        assert "it still binds" in demo.deploy(None).notes[0]
    [note] = demo.deploy(None, dry_run=True, allow=["lifting"]).notes
    assert "would lose its break at 1.2" in note
    assert demo.deploy("1.1", allow=["lifting"]).published
    assert not demo.deploy(None).notes


def test_only_what_the_project_has_is_to_be_committed(tmp_path):
    assert "recipe/" not in commit_advice(tmp_path / "abipin.toml")
    (tmp_path / "recipe").mkdir()
    assert "recipe/" in commit_advice(tmp_path / "abipin.toml")


def test_repair_loosens_no_promise_unless_told(demo):
    demo.release("1.1")
    check_out(demo, CONFIG.replace('version = "1.2"', 'version = "1.3"'))
    words = ("repair", "1.3", "--dry-run")
    assert abipin_json(*words, cwd=demo.root, expect=0)["rebuilds"] == []
    [rebuild] = abipin_json(*words, "--allow=lifting", cwd=demo.root, expect=0)["rebuilds"]
    assert rebuild["run_exports"] == ["demo-bindings >=1.1,<1.3a0"]


def test_a_broken_release_is_withdrawn_listed_and_not_restored(demo):
    demo.release("1.0", "1.1", "1.1.1")
    check_out(demo, CONFIG + BROKEN)
    assert "1.1 is listed as broken" in left(demo, "status", expect=1)[0]
    check_out(demo, CONFIG)
    assert "Say why" in error_line("withdraw", "1.1", "--reason", "TODO", cwd=demo.root)
    shown = abipin("withdraw", "1.1", "--reason", "It crashes.", cwd=demo.root, expect=0).stdout
    assert 'add "1.1" = "It crashes." under [lines.1.broken]' in shown
    check_out(demo, CONFIG + BROKEN)
    assert left(demo, "status", expect=0) == []
    refused = abipin("withdraw", "1.1", "--undo", cwd=demo.root, expect=1).stderr
    assert "lists 1.1 as broken" in refused and not solved(demo.channel, "demo ==1.1")


def test_status_fails_while_a_withdrawal_of_an_earlier_release_is_half_done(demo):
    demo.release("1.0", "1.1")
    demo.destination().update_manifest(WithdrawalRequest(Version("1.0"), "Bad.").applied_to)
    assert "1.0 is withdrawn, and is still on offer" in left(demo, "status", expect=1)[0]
    abipin("withdraw", "1.0", "--reason", "Bad.", cwd=demo.root, expect=0)
    assert left(demo, "status", expect=0) == []


def test_undo_serves_the_caps_before_it_restores_a_file(demo):
    demo.release("1.1", "1.2")
    abipin("withdraw", "1.2", "--reason", "It crashes.", cwd=demo.root, expect=0)
    demo.add_user()
    rule = (demo.root / "patches/user.yaml").rename(demo.root / "later.yaml")
    demo.deploy(None)
    rule.rename(demo.root / "patches/user.yaml")
    restored = abipin_json("withdraw", "1.2", "--undo", cwd=demo.root, expect=0)
    assert [each["file"] for each in restored["served_changes"]] == [f"{HOST}/user-1.0-h_0.conda"]
    assert solved(demo.channel, "demo")["demo"] == "1.2"
    assert solved(demo.channel, "user")["demo-bindings"] == "1.1"


@pytest.mark.portable
def test_an_older_checkout_caps_a_new_dependent_at_a_boundary_that_shows_no_change(site):
    site.add_package("1.0.0"), site.add_package("1.0.1")
    site.configure(BOUNDARY.replace("1.1.0", "1.0.1"))
    site.publish("--patches-only")
    site.configure()
    site.add_dependent(host=True)
    site.publish("--patches-only")
    assert site.pin() == ["toy >=1.0,<1.0.1a0"]
    site.publish("--patches-only", "--allow=lifting")
    assert site.pin() == [LOOSE]
