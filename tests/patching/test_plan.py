import pytest

from abipin.channel.index import unpatched_repodata
from abipin.channel.repodata import no_instructions, only_named
from abipin.channel.verify import verify
from abipin.errors import NetworkError
from abipin.findings import exit_code
from abipin.sources import releases
from support.fake_channel import CONFIG, LOOSE, PACKED, milliseconds, uses
from support.packages import HOST, conda_build_recipe, rattler_build_recipe

BEFORE_BOUNDARY = ["lib >=1.0,<1.2a0", "lib-core <1.2a0"]
CAP_BY_NAME = "if: {name: app}\nthen:\n- replace_depends: {old: 'lib *', new: 'lib >=1.0,<%s'}\n"


def refuse(*arguments):
    raise NetworkError("no network")


def test_the_binary_decides_and_the_solver_agrees(fake_channel):
    fake_channel.publish()
    fake_channel.add("old", uses("1.1", "common"), info=rattler_build_recipe({"lib": "1.3"}))
    fake_channel.add("new", uses("1.2", "common"))
    fake_channel.add("picky", uses("1.2", "common", "rare"))
    fake_channel.add("pure", {"pure.py": b""}, info=rattler_build_recipe({"lib": "1.1"}))
    fake_channel.add(
        "other", uses("1.1", "common", module="numpy"), info=conda_build_recipe({"lib": "1.1"})
    )
    plan = fake_channel.plan()
    assert fake_channel.pins(plan) == {
        "old": BEFORE_BOUNDARY,
        "new": ["lib >=1.2,!=1.4,<2"],
        "picky": ["lib >=1.2,!=1.4,<1.6a0", "lib-core >=1.2,!=1.4,<1.6a0"],
        "pure": [LOOSE],
        "other": BEFORE_BOUNDARY,  # it may have compiled in what leaves no need behind
    }
    assert ("lib-core", "1.6") in next(v for k, v in plan.breaks.items() if "picky" in k)
    assert not plan.findings
    assert exit_code(verify(fake_channel.repodata, plan.instructions, (), plan.breaks)) == 0
    assert exit_code(verify(fake_channel.repodata, {}, (), plan.breaks)) == 1


def test_a_boundary_binds_all_that_was_compiled_with_the_provider(fake_channel):
    pin, with_it = "lib >=1.0,<1.4", conda_build_recipe({"lib": "1.1"})
    fake_channel.add("unchanged", uses("1.1", "stable"), pin, info=with_it)
    fake_channel.add("pure", {"pure.py": b""}, pin, info=with_it)
    foreign = uses("1.1", "common", module="numpy")
    fake_channel.add("without", foreign, pin, info=conda_build_recipe({"numpy": "2"}))
    assert fake_channel.pins() == {
        "unchanged": ["lib >=1.0,<1.2a0"],
        "pure": [pin],
        "without": [pin],
    }


def test_a_broken_release_is_a_hole_wherever_a_solver_could_pick_it(fake_channel):
    broken = '[lines.1.broken]\n"1.3" = "It hangs."\n'
    (fake_channel.root / "abipin.toml").write_text(f"{CONFIG}\n{broken}")
    pin = "lib >=1.2,<1.4"
    fake_channel.add("app", uses("1.2", "common"), pin)
    fake_channel.add("pure", {"pure.py": b""}, pin)
    plan = fake_channel.plan()
    assert "1.3 is listed as broken: It hangs" in plan.audit.judgements[0].reason
    assert fake_channel.pins(plan) == {"app": ["lib >=1.2,<1.3a0"], "pure": [pin]}
    fake_channel.publish()
    assert fake_channel.pins()["pure"] == ["lib >=1.2,<1.3a0"]


def test_a_cap_keeps_a_condition_and_makes_no_extra_mandatory(fake_channel):
    conditional = 'lib[version=">=1.0,<1.4",when="__cuda"]'
    fake_channel.add("when", uses("1.1", "common"), conditional)
    fake_channel.add("extra", uses("1.1", "common"), [], extra_depends={"gpu": ["lib <1.4"]})
    assert {each.file.split("/")[1][:4]: each.added for each in fake_channel.plan().diff} == {
        "extr": ("constrains: lib <1.2a0",),
        "when": ('depends: lib[version="<1.2a0",when="__cuda"]',),
    }


@pytest.mark.parametrize("recipe", [rattler_build_recipe, conda_build_recipe])
def test_the_host_environment_stands_in_for_a_binary_that_cannot_be_read(fake_channel, recipe):
    fake_channel.add("old", PACKED, info=recipe({"python": "3.10.4", "lib": "1.1"}))
    fake_channel.add("tight", PACKED, "lib >=1.0,<1.1", info=recipe({"lib": "1.0"}))
    fake_channel.add("new", PACKED, "lib >=1.0", info=recipe({"lib": "1.3"}))
    fake_channel.add("later-floor", PACKED, "lib >=1.3,<2", info=recipe({"lib": "1.3"}))
    fake_channel.add("next-line", PACKED, "lib >=2", info=recipe({"lib": "2.0"}))
    fake_channel.add("runtime-only", PACKED, info=recipe({"python": "3.10.4"}))
    plan = fake_channel.plan()
    assert fake_channel.pins(plan) == {
        "old": BEFORE_BOUNDARY,
        "tight": ["lib >=1.0,<1.1"],
        "new": ["lib >=1.2,<2.0a0", "lib-core >=1.2,<2.0a0"],
        "later-floor": ["lib >=1.3,<2"],
        "next-line": ["lib >=2"],
        "runtime-only": [LOOSE],
    }
    assert {rule.evidence for rule in plan.rules} == {"host"}
    assert [finding.rule for finding in plan.findings] == ["unknown"] * 6


def test_a_date_is_a_guess_that_yields_to_a_reviewed_rule(fake_channel):
    fake_channel.publish()
    fake_channel.add("early", PACKED, timestamp=milliseconds(2011) + 1)
    fake_channel.add("late", PACKED, timestamp=milliseconds(2013) + 1)
    fake_channel.add("app", PACKED, timestamp=milliseconds(2013) + 1)
    fake_channel.add_rules(CAP_BY_NAME % "1.3")
    plan = fake_channel.plan()
    assert fake_channel.pins(plan) == {
        "early": BEFORE_BOUNDARY,
        "late": ["lib >=1.2,<2"],
        "app": ["lib >=1.0,<1.3"],
    }
    assert ["GUESS" in rule.text for rule in plan.rules] == [True, True]


def test_a_boundary_caps_before_it_is_published(fake_channel):
    fake_channel.releases = {version: fake_channel.releases[version] for version in ("1.0", "1.1")}
    fake_channel.add("app", uses("1.1", "common"))
    assert fake_channel.pins() == {"app": ["lib >=1.0,<1.2a0"]}


def test_a_narrow_break_caps_only_its_users_before_it_is_published(fake_channel):
    narrow = (
        '[[breaks]]\nversion = "1.6"\nkind = "narrow"\nreason = "-"\nsymbols = ["lib.api.rare"]'
    )
    (fake_channel.root / "abipin.toml").write_text(f"{CONFIG}\n{narrow}")
    del fake_channel.releases["1.6"]
    fake_channel.add("user", uses("1.5", "rare"), "lib >=1.5,<2")
    fake_channel.add("bystander", uses("1.5", "common"), "lib >=1.5,<2")
    assert fake_channel.pins() == {
        "user": ["lib >=1.5,<1.6a0", "lib-core >=1.2,<1.6a0"],
        "bystander": ["lib >=1.5,<2"],
    }


def test_the_pin_reaches_the_binaries(fake_channel):
    fake_channel.publish()
    fake_channel.add("direct", uses("1.5", "rare"), "lib-core >=1.5,<2")
    fake_channel.add("exact-meta", uses("1.5", "rare"), "lib ==1.5")
    fake_channel.add("meta-too-old", uses("1.6", "rare"), "lib ==1.5")
    fake_channel.add("optional", uses("1.1", "common"), [], constrains=[LOOSE])
    assert fake_channel.pins() == {
        "direct": ["lib-core >=1.5,<1.6a0"],
        "exact-meta": ["lib ==1.5", "lib-core >=1.2,<1.6a0"],
        "meta-too-old": ["lib ==1.5", "lib-core >=1.6,<2.0a0"],
        "optional": BEFORE_BOUNDARY,
    }


def test_other_lines_are_looked_at_only_while_they_can_matter(fake_channel):
    fake_channel.add("capped", uses("1.2", "common"), "lib >=1.2")
    fake_channel.add("crossing", uses("1.5", "common"), "lib >=1.5")
    fake_channel.add("sound", uses("1.5", "stable"), "lib >=1.5")
    plan = fake_channel.plan()
    last = {each.dependent.name: str(max(each.fits)) for each in plan.audit.judgements}
    assert last == {"capped": "1.6", "crossing": "2.0", "sound": "2.0"}
    assert {name: pins[0] for name, pins in fake_channel.pins(plan).items()} == {
        "capped": "lib >=1.2,!=1.4,<2.0a0",
        "crossing": "lib >=1.5,<2.0a0",
        "sound": "lib >=1.5",
    }


def test_a_release_that_cannot_be_imported_is_reported(fake_channel):
    fake_channel.save_snapshot("1.3", error="ImportError: no driver")
    fake_channel.add("app", uses("1.2", "common"), "lib >=1.2,<1.4")
    [finding] = fake_channel.plan().findings
    assert finding.rule == "unknown"
    assert "1.3" in finding.cause and "no driver" in finding.cause


def test_another_platform_is_confined_by_signatures_and_never_called_ok(fake_channel):
    fake_channel.add("app", uses("1.2", "common"), subdir="linux-s390x")
    plan = fake_channel.plan()
    assert fake_channel.pins(plan) == {"app": ["lib >=1.2,!=1.4,<2"]}
    assert {fit.verdict for fit in plan.audit.judgements[0].fits.values()} == {"fails", "unknown"}
    fake_channel.releases["saved"] = fake_channel.save_snapshot("1.3", "linux-s390x")
    assert [*map(str, fake_channel.plan().audit.judgements[0].versions("ok"))] == ["1.3"]


def test_a_dependent_that_nothing_fits_is_not_made_uninstallable(fake_channel):
    fake_channel.add("app", uses("1.1", "common"), "lib >=1.2,<2")
    plan = fake_channel.plan()
    assert not plan.diff and not plan.breaks
    assert [(each.rule, each.severity) for each in plan.findings] == [
        ("no-release-fits", "warning")
    ]


def test_evidence_exempts_a_file_from_a_rule_that_it_contradicts(fake_channel):
    fake_channel.add_rules(CAP_BY_NAME % "1.2")
    fake_channel.add("app", uses("1.1", "common"), build="0")
    wronged = fake_channel.add("app", uses("1.2", "common"), build="1")
    by_host = fake_channel.add("app", PACKED, build="2", info=conda_build_recipe({"lib": "1.3"}))
    fake_channel.add("app", {"pure.py": b""}, build="3")
    plan = fake_channel.plan()
    assert [(each.file, each.rule) for each in plan.exemptions] == [
        (f"{HOST}/{path.name}", "reviewed.yaml:1") for path in (wronged, by_host)
    ]
    assert [each.added[0] for each in plan.diff] == [
        "depends: lib >=1.0,<1.2",
        "depends: lib >=1.2,!=1.4,<2",
        "depends: lib >=1.2,<2",
        "depends: lib >=1.0,<1.2",
    ]


def test_one_bad_package_stops_nothing(fake_channel):
    fake_channel.add("app", uses("1.1", "common"))
    cut, gone = fake_channel.add("cut", PACKED), fake_channel.add("gone", PACKED)
    fake_channel.add("odd", uses("1.1", "common"), "lib >>=1")
    repodata = unpatched_repodata(fake_channel.channel)
    cut.write_bytes(cut.read_bytes()[:100])
    gone.unlink()
    plan = fake_channel.plan(repodata)
    assert [each.verdict for each in plan.audit.judgements] == ["fails", *["unknown"] * 3]
    assert len(plan.diff) == 1


def test_evidence_out_of_reach_gives_no_weaker_patch(fake_channel):
    fake_channel.add("app", uses("1.1", "common"))
    with pytest.raises(NetworkError, match="cannot be planned"):
        fake_channel.plan(locate=refuse)


def test_a_second_run_fetches_no_dependent(fake_channel):
    fake_channel.add("app", uses("1.1", "common"))
    assert fake_channel.plan() == fake_channel.plan(locate=refuse)


def test_without_compiled_dependents_no_index_is_needed(fake_channel, monkeypatch):
    monkeypatch.setattr(releases, "find_wheels", refuse)
    fake_channel.publish()
    assert fake_channel.plan(locate=refuse).instructions == dict.fromkeys(
        fake_channel.repodata, no_instructions()
    )
    fake_channel.add("pure", {"pure.py": b""})
    assert [each.verdict for each in fake_channel.plan().audit.judgements] == ["ok"]


def test_what_a_neighbour_in_the_namespace_provides_is_not_missing(fake_channel):
    fake_channel.add(
        "friend", uses("1.2", "common", module="lib.extra"), pin=["lib >=1.2,<1.4", "lib-extra"]
    )
    [judgement] = fake_channel.plan().audit.judgements
    assert {fit.verdict for fit in judgement.fits.values()} == {"ok"}


def test_files_that_are_judged_together_get_what_each_would_alone(fake_channel):
    kinds = [("1.0", "common"), ("1.2", "common"), ("1.2", "rare"), ("1.0", "stable")]
    for number, (version, symbol) in enumerate(kinds * 3):
        pin = ("lib >=1.0,<2", "lib")[number >= 8]
        fake_channel.add(f"user{number}", uses(version, symbol), pin)
    together = fake_channel.plan().audit.judgements
    repodata = fake_channel.repodata
    for judgement in together:
        own = {
            name: only_named(each, [judgement.dependent.name]) for name, each in repodata.items()
        }
        assert fake_channel.plan(own).audit.judgements == (judgement,)
    assert len({each.limits for each in together}) > 3
