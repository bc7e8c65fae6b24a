import socket

import pytest

from abipin.channel.index import index_channel
from abipin.channel.solve import Solution, Solver
from abipin.channel.verify import verify
from abipin.errors import AbipinError, NetworkError
from abipin.findings import exit_code
from support.packages import add_package, instructions_for, record, repodata_of

APP = "app-1.0-0.conda"
KEY = f"linux-64/{APP}"
LIBS = [record("lib", version) for version in ("1.0", "2.0")]
CHANNEL = {"linux-64": repodata_of(*LIBS, record("app", depends=["lib"]))}
BREAKS = {KEY: [("lib", "2.0")]}


def pin(*depends, subdir="linux-64"):
    return {subdir: instructions_for({APP: {"depends": list(depends)}})}


def outcome(findings):
    return [(finding.rule, finding.module) for finding in findings], exit_code(findings)


def test_a_right_patch_is_proved():
    assert outcome(verify(CHANNEL, pin("lib <2"), breaks=BREAKS)) == ([("patch-proved", KEY)], 0)


@pytest.mark.parametrize("instructions", [{}, pin("lib <3")])
def test_a_pair_that_breaks_fails_with_or_without_a_patch(instructions):
    assert outcome(verify(CHANNEL, instructions, breaks=BREAKS)) == ([("broken-pair", KEY)], 1)


@pytest.mark.parametrize("entry", ["lib <1", "lib >==1,,"])
def test_a_patch_that_leaves_no_candidate_fails(entry):
    assert outcome(verify(CHANNEL, pin(entry))) == ([("uninstallable", KEY)], 1)


def test_what_was_uninstallable_before_is_unknown():
    channel = {"linux-64": repodata_of(*LIBS, record("app", depends=["lib", "absent"]))}
    findings = verify(channel, pin("lib <2", "absent"), breaks=BREAKS)
    assert outcome(findings) == ([("unknown", KEY)], 2)
    assert "absent" in findings[0].cause


def test_a_file_that_is_not_listed_is_unknown():
    findings = verify(CHANNEL, {}, breaks={"linux-64/x.conda": [("lib", "2.0")]})
    assert outcome(findings) == ([("unknown", "linux-64/x.conda")], 2)


def test_an_open_pin_is_not_proved_by_a_release_that_is_missing_or_unsolvable():
    (finding,) = verify(CHANNEL, {}, breaks={KEY: [("lib", "3.0")]})
    assert (finding.rule, finding.severity) == ("broken-pair", "warning")
    stranded = record("lib", "2.0", depends=["absent"])
    channel = {"linux-64": repodata_of(LIBS[0], stranded, record("app", depends=["lib"]))}
    assert outcome(verify(channel, {}, breaks=BREAKS)) == ([("unknown", KEY)], 2)


def test_a_file_that_the_solver_cannot_see_is_unknown_and_a_stray_instruction_a_warning():
    misnamed = {"linux-64": {"packages.conda": {APP: record("other")}}}
    assert outcome(verify(misnamed, pin("lib"))) == ([("unknown", KEY)], 2)
    absent = {"linux-64": repodata_of(*LIBS)}
    assert outcome(verify(absent, pin("lib"))) == ([("patch-ignored", KEY)], 0)


def test_a_tar_bz2_file_is_solved_for_apart_from_its_twin():
    old = "app-1.0-0.tar.bz2"
    channel = {
        "linux-64": CHANNEL["linux-64"] | {"packages": {old: record("app", depends=["lib"])}}
    }
    findings = verify(channel, pin("lib <2"), breaks=BREAKS | {f"linux-64/{old}": BREAKS[KEY]})
    assert outcome(findings) == ([("patch-proved", KEY), ("broken-pair", f"linux-64/{old}")], 1)


def test_an_untouched_dependent_must_stay_installable():
    top = record("top", depends=["app", "lib >=2"])
    channel = {"linux-64": repodata_of(*LIBS, record("app", depends=["lib"]), top)}
    assert ("uninstallable", "linux-64/top-1.0-0.conda") in outcome(verify(channel, pin("lib <2")))[
        0
    ]


def test_removing_the_last_fitting_release_fails():
    removal = {"linux-64": instructions_for(remove=["lib-1.0-0.conda", "lib-2.0-0.conda"])}
    assert ("uninstallable", KEY) in outcome(verify(CHANNEL, removal))[0]


def test_other_channels_supply_releases_but_cannot_stand_in_for_the_patched_file(tmp_path):
    for each in (*LIBS, record("app", depends=["lib"])):
        add_package(tmp_path, each)
    index_channel(tmp_path)
    ours = {"linux-64": repodata_of(LIBS[0], record("app", depends=["lib"]))}
    assert outcome(verify(ours, {}, [tmp_path], BREAKS)) == ([("broken-pair", KEY)], 1)
    assert exit_code(verify(ours, pin("lib <2"), [tmp_path], BREAKS)) == 0
    assert exit_code(verify(ours, pin("lib <1"), [tmp_path], BREAKS)) == 1


@pytest.mark.parametrize(
    ("subdir", "system"),
    [("win-64", "__win"), ("osx-arm64", "__osx >=11"), ("linux-aarch64", "__glibc >=2.28,<3.0.a0")],
)
def test_other_platforms_have_their_virtual_packages(subdir, system):
    channel = {
        subdir: repodata_of(*({**lib, "subdir": subdir, "depends": [system]} for lib in LIBS)),
        "noarch": repodata_of(record("app", depends=["lib"], subdir="noarch")),
    }
    breaks = {f"noarch/{APP}": [("lib", "2.0")]}
    assert exit_code(verify(channel, pin("lib <2", subdir="noarch"), breaks=breaks)) == 0
    assert exit_code(verify(channel, {}, breaks=breaks)) == 1


@pytest.mark.parametrize(
    "need",
    ["__cuda_arch >=7.5", "__cuda_arch 8.6.*", "__cuda >=11,<12", "__archspec 1.* x86_64_v3",
     "__archspec * zen*", "__glibc <2.28"],
)  # fmt: skip
def test_a_file_that_some_machine_can_install_is_proved(need):
    channel = {"linux-64": repodata_of(*LIBS, record("app", depends=["lib", need]))}
    assert exit_code(verify(channel, pin("lib <2", need), breaks=BREAKS)) == 0
    assert exit_code(verify(channel, {}, breaks=BREAKS)) == 1


def test_no_machine_has_two_cpus_or_another_system():
    for needs in (["__archspec * zen3", "__archspec * skylake"], ["__win"]):
        channel = {"linux-64": repodata_of(*LIBS, record("app", depends=["lib", *needs]))}
        assert exit_code(verify(channel, pin("lib <2", *needs))) == 2


@pytest.mark.parametrize("condition", ["__cuda", "__win"])
def test_a_conditional_dependency_is_capped_under_its_condition(condition):
    needed, capped = (f'lib[version="{each}",when="{condition}"]' for each in (">=1", "<2"))
    channel = {"linux-64": repodata_of(*LIBS, record("app", depends=[needed]))}
    assert exit_code(verify(channel, {}, breaks=BREAKS)) == 1
    assert exit_code(verify(channel, pin(needed, capped), breaks=BREAKS)) == 0
    assert outcome(verify(channel, pin(needed, "lib <2"))) == ([("made-mandatory", KEY)], 1)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"constrains": ["lib <2"]}, "patch-proved"),
        ({"constrains": ["lib <1"]}, "uninstallable"),
        ({"depends": ["lib <2"]}, "made-mandatory"),
        ({"license": "MIT"}, "broken-pair"),
    ],
)
def test_an_extra_is_capped_by_a_constraint_and_stays_installable(change, rule):
    channel = {"linux-64": repodata_of(*LIBS, record("app", extra_depends={"gpu": ["lib >=1"]}))}
    found = verify(channel, {"linux-64": instructions_for({APP: change})}, breaks=BREAKS)
    assert [each.rule for each in found] == [rule]


def test_a_removal_may_not_take_away_what_an_extra_needs():
    channel = {"linux-64": repodata_of(*LIBS, record("app", extra_depends={"gpu": ["lib >=2"]}))}
    removal = {"linux-64": instructions_for(remove=["lib-2.0-0.conda"])}
    assert ("uninstallable", KEY) in outcome(verify(channel, removal))[0]


def test_unsolvable_is_a_result_and_unreachable_an_error(tmp_path):
    index_channel(tmp_path)
    solution = Solver([tmp_path]).solve(["absent"], "linux-64")
    assert not solution.solved
    assert "absent" in solution.conflict
    with pytest.raises(AbipinError, match="cannot solve"):
        Solver([tmp_path]).solve(["a >=,"], "linux-64")
    with pytest.raises(NetworkError):
        Solver([tmp_path / "nowhere"]).solve(["absent"], "linux-64")


@pytest.mark.slow  # waits for the retries
def test_a_server_that_refuses_is_an_error():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(NetworkError):
            Solver([f"http://127.0.0.1:{deaf.getsockname()[1]}/c"]).solve(["absent"], "linux-64")


def test_of_many_dependents_those_with_no_other_choice_are_still_solved_for(monkeypatch):
    monkeypatch.setattr("abipin.channel.verify.MAX_FREE_DEPENDENTS", 2)
    free = [record("free", str(number), ["app"]) for number in range(5)]
    bound = [record("middle", depends=["app <2"]), record("top", depends=["middle", "lib >=2"])]
    apps = [record("app", version, ["lib"]) for version in ("1.0", "2.0")]
    channel = {"linux-64": repodata_of(*LIBS, *apps, *free, *bound)}
    lost = [("patch-proved", KEY), ("uninstallable", "linux-64/top-1.0-0.conda")]
    assert outcome(verify(channel, pin("lib <2"))) == (lost, 1)
    sampled = verify(channel, pin("lib <2"), exhaustive=False)
    assert outcome(sampled) == ([lost[0], ("not-solved", None), lost[1]], 1)
    assert "3 were solved for, and 4 were not" in sampled[1].cause


def test_a_version_that_the_request_rules_out_is_not_called_missing():
    conflict = """\
└─ abi 3.9 would require
   └─ python 3.9.*, for which no candidates were found.
├─ (A) python 3.11.* can be installed with any of the following options:
The conflict comes from these requested packages:
└─ abi 3.9.* conflicts with python 3.11.*"""
    assert Solution(conflict=conflict).first_cause == "abi 3.9.* conflicts with python 3.11.*"
    lacking = conflict.replace("python 3.9.*", "zlib 9.*")
    assert Solution(conflict=lacking).first_cause.startswith("zlib 9.*, for which")
