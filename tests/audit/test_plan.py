import pytest

from abipin.audit import releases
from abipin.channel.index import unpatched_repodata
from abipin.channel.verify import verify
from abipin.errors import NetworkError
from abipin.findings import exit_code
from abipin.patches.repodata import no_instructions
from audit_support import SUBDIR, conda_build_recipe, rattler_build_recipe
from audit_world import CONFIG, LOOSE, PACKED, milliseconds, uses

BEFORE_BOUNDARY = ["lib >=1.0,<1.2a0", "lib-core <1.2a0"]
CAP_BY_NAME = "if: {name: app}\nthen:\n- replace_depends: {old: 'lib *', new: 'lib >=1.0,<%s'}\n"


def refuse(*arguments):
    raise NetworkError("no network")


def test_the_binary_decides_and_the_solver_agrees(world):
    world.publish()
    world.add("old", uses("1.1", "common"), info=rattler_build_recipe({"lib": "1.3"}))
    world.add("new", uses("1.2", "common"))
    world.add("picky", uses("1.2", "common", "rare"))
    world.add("pure", {"pure.py": b""}, info=rattler_build_recipe({"lib": "1.1"}))
    world.add(
        "other", uses("1.1", "common", module="numpy"), info=conda_build_recipe({"lib": "1.1"})
    )
    plan = world.plan()
    assert world.pins(plan) == {
        "old": BEFORE_BOUNDARY,
        "new": ["lib >=1.2,!=1.4,<2"],
        "picky": ["lib >=1.2,!=1.4,<1.6a0", "lib-core >=1.2,!=1.4,<1.6a0"],
        "pure": [LOOSE],
        "other": [LOOSE],
    }
    assert ("lib-core", "1.6") in next(v for k, v in plan.breaks.items() if "picky" in k)
    assert not plan.findings
    assert exit_code(verify(world.repodata, plan.instructions, (), plan.breaks)) == 0
    assert exit_code(verify(world.repodata, {}, (), plan.breaks)) == 1


def test_a_boundary_spares_what_it_does_not_break(world):
    world.add(
        "app", uses("1.1", "stable"), "lib >=1.0,<1.4", info=conda_build_recipe({"lib": "1.1"})
    )
    assert not world.plan().diff


@pytest.mark.parametrize("recipe", [rattler_build_recipe, conda_build_recipe])
def test_the_host_environment_stands_in_for_a_binary_that_cannot_be_read(world, recipe):
    world.add("old", PACKED, info=recipe({"python": "3.10.4", "lib": "1.1"}))
    world.add("tight", PACKED, "lib >=1.0,<1.1", info=recipe({"lib": "1.0"}))
    world.add("new", PACKED, "lib >=1.0", info=recipe({"lib": "1.3"}))
    world.add("later-floor", PACKED, "lib >=1.3,<2", info=recipe({"lib": "1.3"}))
    world.add("next-line", PACKED, "lib >=2", info=recipe({"lib": "2.0"}))
    world.add("runtime-only", PACKED, info=recipe({"python": "3.10.4"}))
    plan = world.plan()
    assert world.pins(plan) == {
        "old": BEFORE_BOUNDARY,
        "tight": ["lib >=1.0,<1.1"],
        "new": ["lib >=1.2,<2.0a0", "lib-core >=1.2,<2.0a0"],
        "later-floor": ["lib >=1.3,<2"],
        "next-line": ["lib >=2"],
        "runtime-only": [LOOSE],
    }
    assert {rule.evidence for rule in plan.rules} == {"host"}
    assert [finding.rule for finding in plan.findings] == ["unknown"] * 6


def test_a_date_is_a_guess_that_yields_to_a_reviewed_rule(world):
    world.publish()
    world.add("early", PACKED, timestamp=milliseconds(2011) + 1)
    world.add("late", PACKED, timestamp=milliseconds(2013) + 1)
    world.add("app", PACKED, timestamp=milliseconds(2013) + 1)
    world.add_rules(CAP_BY_NAME % "1.3")
    plan = world.plan()
    assert world.pins(plan) == {
        "early": BEFORE_BOUNDARY,
        "late": ["lib >=1.2,<2"],
        "app": ["lib >=1.0,<1.3"],
    }
    assert ["GUESS" in rule.text for rule in plan.rules] == [True, True]


def test_a_boundary_caps_before_it_is_published(world):
    world.releases = {version: world.releases[version] for version in ("1.0", "1.1")}
    world.add("app", uses("1.1", "common"))
    assert world.pins() == {"app": ["lib >=1.0,<1.2a0"]}


def test_a_narrow_break_caps_only_its_users_before_it_is_published(world):
    narrow = (
        '[[breaks]]\nversion = "1.6"\nkind = "narrow"\nreason = "-"\nsymbols = ["lib.api.rare"]'
    )
    (world.root / "abipin.toml").write_text(f"{CONFIG}\n{narrow}")
    del world.releases["1.6"]
    world.add("user", uses("1.5", "rare"), "lib >=1.5,<2")
    world.add("bystander", uses("1.5", "common"), "lib >=1.5,<2")
    assert world.pins() == {
        "user": ["lib >=1.5,<1.6a0", "lib-core >=1.2,<1.6a0"],
        "bystander": ["lib >=1.5,<2"],
    }


def test_the_pin_reaches_the_binaries(world):
    world.publish()
    world.add("direct", uses("1.5", "rare"), "lib-core >=1.5,<2")
    world.add("exact-meta", uses("1.5", "rare"), "lib ==1.5")
    world.add("meta-too-old", uses("1.6", "rare"), "lib ==1.5")
    world.add("optional", uses("1.1", "common"), [], constrains=[LOOSE])
    assert world.pins() == {
        "direct": ["lib-core >=1.5,<1.6a0"],
        "exact-meta": ["lib ==1.5", "lib-core >=1.2,<1.6a0"],
        "meta-too-old": ["lib ==1.5", "lib-core >=1.6,<2.0a0"],
        "optional": BEFORE_BOUNDARY,
    }


def test_other_lines_are_looked_at_only_while_they_can_matter(world):
    world.add("capped", uses("1.2", "common"), "lib >=1.2")
    world.add("crossing", uses("1.5", "common"), "lib >=1.5")
    world.add("sound", uses("1.5", "stable"), "lib >=1.5")
    plan = world.plan()
    last = {each.dependent.name: str(each.cells[-1].version) for each in plan.audit.judgements}
    assert last == {"capped": "1.6", "crossing": "2.0", "sound": "2.0"}
    assert {name: pins[0] for name, pins in world.pins(plan).items()} == {
        "capped": "lib >=1.2,!=1.4,<2.0a0",
        "crossing": "lib >=1.5,<2.0a0",
        "sound": "lib >=1.5",
    }


def test_a_release_that_cannot_be_imported_is_reported(world):
    world.save_snapshot("1.3", error="ImportError: no driver")
    world.add("app", uses("1.2", "common"), "lib >=1.2,<1.4")
    [finding] = world.plan().findings
    assert finding.rule == "unknown"
    assert "1.3" in finding.cause and "no driver" in finding.cause


def test_another_platform_is_confined_by_signatures_and_never_called_ok(world):
    world.add("app", uses("1.2", "common"), subdir="linux-s390x")
    plan = world.plan()
    assert world.pins(plan) == {"app": ["lib >=1.2,!=1.4,<2"]}
    assert {cell.verdict for cell in plan.audit.judgements[0].cells} == {"fails", "unknown"}
    world.releases["saved"] = world.save_snapshot("1.3", "linux-s390x")
    assert [*map(str, world.plan().audit.judgements[0].versions("ok"))] == ["1.3"]


def test_a_dependent_that_nothing_fits_is_not_made_uninstallable(world):
    world.add("app", uses("1.1", "common"), "lib >=1.2,<2")
    plan = world.plan()
    assert not plan.diff and not plan.breaks
    assert [(each.rule, each.severity) for each in plan.findings] == [
        ("no-release-fits", "warning")
    ]


def test_evidence_exempts_a_file_from_a_rule_that_it_contradicts(world):
    world.add_rules(CAP_BY_NAME % "1.2")
    world.add("app", uses("1.1", "common"), build="0")
    wronged = world.add("app", uses("1.2", "common"), build="1")
    by_host = world.add("app", PACKED, build="2", info=conda_build_recipe({"lib": "1.3"}))
    world.add("app", {"pure.py": b""}, build="3")
    plan = world.plan()
    assert [(each.file, each.rule) for each in plan.exemptions] == [
        (f"{SUBDIR}/{path.name}", "reviewed.yaml:1") for path in (wronged, by_host)
    ]
    assert [each.added[0] for each in plan.diff] == [
        "depends: lib >=1.0,<1.2",
        "depends: lib >=1.2,!=1.4,<2",
        "depends: lib >=1.2,<2",
        "depends: lib >=1.0,<1.2",
    ]


def test_one_bad_package_stops_nothing(world):
    world.add("app", uses("1.1", "common"))
    cut, gone = world.add("cut", PACKED), world.add("gone", PACKED)
    world.add("odd", uses("1.1", "common"), "lib >>=1")
    repodata = unpatched_repodata(world.channel)
    cut.write_bytes(cut.read_bytes()[:100])
    gone.unlink()
    plan = world.plan(repodata)
    assert [each.verdict for each in plan.audit.judgements] == ["fails", *["unknown"] * 3]
    assert len(plan.diff) == 1


def test_evidence_out_of_reach_gives_no_weaker_patch(world):
    world.add("app", uses("1.1", "common"))
    with pytest.raises(NetworkError, match="cannot be planned"):
        world.plan(locate=refuse)


def test_a_second_run_fetches_no_dependent(world):
    world.add("app", uses("1.1", "common"))
    assert world.plan() == world.plan(locate=refuse)


def test_without_compiled_dependents_no_index_is_needed(world, monkeypatch):
    monkeypatch.setattr(releases, "list_wheels", refuse)
    world.publish()
    assert world.plan(locate=refuse).instructions == dict.fromkeys(
        world.repodata, no_instructions()
    )
    world.add("pure", {"pure.py": b""})
    assert [each.verdict for each in world.plan().audit.judgements] == ["ok"]


def test_what_a_neighbour_in_the_namespace_provides_is_not_missing(world):
    world.add(
        "friend", uses("1.2", "common", module="lib.extra"), pin=["lib >=1.2,<1.4", "lib-extra"]
    )
    [judgement] = world.plan().audit.judgements
    assert {cell.verdict for cell in judgement.cells} == {"ok"}
