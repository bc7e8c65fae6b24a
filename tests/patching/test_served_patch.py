"""What a channel serves is not lost without a word: caps, withdrawals, and other people's data."""

import json
import os

import pytest

from abipin.channel.index import index_channel
from support.packages import HOST, add_conda, instructions_for, write_files
from support.site import ACCEPTED, LOOSE

CAPPED = "toy >=1.0,<1.1.0a0"
RULE = """\
if: {name: pure, timestamp_lt: %d}
then:
  - replace_depends: {old: "toy >=1.0,<2", new: "toy >=1.0,<1.0.1a0"}
"""

pytestmark = pytest.mark.portable


def changes(site, *options):
    printed = site.publish("--patches-only", "--json", *options).stdout
    found = json.loads(printed)["served_changes"]
    return [(each["action"], each["removed"], each["added"]) for each in found]


@pytest.fixture
def capped(site):
    """A dependent that is capped on the evidence of its binary alone."""
    site.configure(ACCEPTED)
    site.add_dependent()
    site.add_package("1.0.0"), site.add_package("1.1.0")
    site.publish("--patches-only")
    assert site.pin() == [CAPPED]
    return site


@pytest.fixture
def ruled(site):
    """A dependent that is capped by a reviewed rule alone."""
    site.add_package("1.0.0")
    add_conda(site.channel, "pure", "1", [LOOSE])
    write_files(site.root, {"patches/pure.yaml": RULE % 1700000000000})
    site.publish("--patches-only")
    assert site.pin("pure") == ["toy >=1.0,<1.0.1a0"]
    return site


def test_a_cap_stays_while_the_provider_does_not_import(capped):
    capped.no_library.touch()
    for _ in range(2):
        capped.lose_cache()
        assert "keeps its served pin" in capped.publish("--patches-only").stdout
        assert capped.pin() == [CAPPED]
    assert changes(capped, "--allow", "unproved") == []
    lifted = changes(capped, "--allow", "lifting")
    assert lifted == [("repinned", [f"depends: {CAPPED}"], [f"depends: {LOOSE}"])]


def test_a_cap_stays_when_the_release_that_breaks_it_is_no_longer_listed(capped):
    next(capped.channel.glob("*/toy-1.1.0-*")).unlink()
    assert changes(capped) == [("removed", [], [])]
    assert capped.pin() == [CAPPED]


def test_a_cap_whose_rule_is_gone_stays_until_a_person_lifts_it(ruled):
    (ruled.root / "patches/pure.yaml").unlink()
    for _ in range(2):
        assert "lift the pin with --allow lifting" in ruled.publish("--patches-only").stdout
        assert ruled.pin("pure") == ["toy >=1.0,<1.0.1a0"]
    shown = ruled.publish("--patches-only", "--dry-run", "--allow=lifting").stdout
    assert "- depends: toy >=1.0,<1.0.1a0" in shown.partition("Against what is served now")[2]
    assert ruled.pin("pure") != [LOOSE]
    assert len(changes(ruled, "--allow=lifting")) == 1 and ruled.pin("pure") == [LOOSE]
    assert changes(ruled) == []


def test_a_rule_with_a_lint_error_stops_a_publish(ruled):
    write_files(ruled.root, {"patches/pure.yaml": RULE % 1700000000})
    refusal = ruled.publish("--patches-only", "--allow=lint", expect=2).stderr
    assert "pure.yaml:1: timestamp_lt is in milli" in refusal
    write_files(ruled.root, {"patches/pure.yaml": RULE % 10**12 + "note: x\n"})
    assert "unknown key 'note'" in ruled.publish("--patches-only", expect=1).stderr
    assert ruled.pin("pure") != [LOOSE]
    assert len(changes(ruled, "--allow=lint", "--allow=lifting")) == 1


def test_a_patch_that_cannot_be_proved_stops_a_publish(ruled):
    add_conda(ruled.channel, "pure", "2", [LOOSE, "absent"])
    assert "could not be proved" in ruled.publish("--patches-only", expect=2).stderr
    assert ("pure", "2") not in ruled.records()
    ruled.publish("--patches-only", "--allow", "unproved")


def test_the_first_publish_keeps_what_the_folder_had(site):
    site.add_foreign_data()
    site.release("1.0.0")
    site.assert_foreign_data_is_whole()
    site.assert_foreign_links_are_whole()
    assert not [*site.channel.glob("channeldata.json"), *site.channel.glob("*/index.html")]


def test_a_foreign_change_to_a_dependent_outlives_abipins_own(site):
    site.add_package("1.0.0")
    add_conda(site.channel, "lib", "1")
    pure = add_conda(site.channel, "pure", "1", [LOOSE, "lib"]).name
    index_channel(site.channel, {HOST: instructions_for({pure: {"depends": [LOOSE, "lib <2"]}})})
    write_files(site.root, {"patches/pure.yaml": RULE % 1700000000000})
    site.publish("--patches-only")
    assert site.pin("pure") == ["toy >=1.0,<1.0.1a0", "lib <2"]
    (site.root / "patches/pure.yaml").unlink()
    site.publish("--patches-only", "--allow=lifting")
    assert site.pin("pure") == [LOOSE, "lib <2"]


def test_a_lost_manifest_undoes_no_withdrawal_and_unlists_no_wheel(site):
    site.add_package("1.0.1")
    site.release("1.0.0", "1.0.1")
    site.run("withdraw", "1.0.1", "--reason", "It crashes.", "--to", "site")
    (site.folder / "manifest.json").unlink()
    site.release("1.0.2")
    site.publish("1.0.1", expect=1)
    assert site.offered_wheels() == {"1.0.0", "1.0.2"} and len(site.links()) == 3
    assert ("toy", "1.0.1") not in site.records()
    site.run("withdraw", "1.0.1", "--undo", "--to", "site")
    assert "1.0.1" in site.offered_wheels() and ("toy", "1.0.1") in site.records()


def test_a_withdrawal_waits_for_no_new_file_and_lists_none(capped):
    capped.add_dependent("late")
    (capped.channel / HOST / "copying-1-0.conda").write_bytes(b"PK\x03\x04")
    capped.run("withdraw", "1.0.0", "--reason", "It crashes.", "--to", "site", "--yes")
    assert set(capped.records()) == {("toy", "1.1.0"), ("user", "1")}


def test_a_reason_that_is_not_utf8_gets_one_line(capped):
    reason = os.fsdecode(b"caf\xe9")
    done = capped.run("withdraw", "1.1.0", "--reason", reason, "--to", "site", expect=2)
    assert "--reason is not printable UTF-8" in done.stderr and ("toy", "1.1.0") in capped.records()


def test_a_new_dependent_is_not_listed_while_the_provider_does_not_import(capped):
    capped.add_dependent("late")
    capped.no_library.touch()
    capped.lose_cache()
    assert "could not be proved for" in capped.publish("--patches-only", expect=2).stderr
    assert ("late", "1") not in capped.records()


def test_a_module_in_an_egg_is_capped(site):
    files = {f"user-1-py3.egg/{path}": data for path, data in site.toy["user", "1.0"].items()}
    add_conda(site.channel, "user", "1", [LOOSE], files)
    site.add_package("1.0.0")
    site.add_package("1.1.0")
    site.publish("--patches-only")
    assert site.pin() == ["toy >=1.0,<1.1.0a0"]
