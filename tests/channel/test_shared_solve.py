"""Files with the same requirements share a proof, which says what their own would."""

import random
from collections import Counter

import pytest

from abipin.channel import solve
from abipin.channel.verify import verify
from support.packages import filename_of, instructions_for, record, repodata_of

NAMES, VERSIONS = ("a", "b", "c", "lib"), ("1", "2", "3")


def random_case(seed):
    """A small channel with cycles, constraints, twins and noarch files, a patch, and breaks."""
    chance = random.Random(seed)

    def entries(most):
        names = chance.sample((*NAMES, *NAMES, "absent"), chance.randint(0, most))
        return [name + chance.choice(("", "", " <3", " >=2", " 1")) for name in names]

    usual = [entries(2) for _ in range(3)]
    repodata = {subdir: repodata_of() for subdir in ("linux-64", "noarch")}
    changes, breaks = {subdir: {} for subdir in repodata}, {}
    for name in NAMES:
        subdir = chance.choice(("linux-64", "linux-64", "noarch"))
        for version in VERSIONS:
            for ending in (".conda", ".tar.bz2")[: chance.choice((1, 1, 1, 2))]:
                depends = [] if name == "lib" and chance.random() < 0.7 else chance.choice(usual)
                each = record(name, version, depends, subdir=subdir, constrains=entries(1))
                filename = filename_of(each, ending)
                repodata[subdir]["packages" + ".conda" * (ending == ".conda")][filename] = each
                if chance.random() < 0.4:
                    changes[subdir][filename] = {"depends": [*depends, *entries(1)]}
                if chance.random() < 0.3:
                    breaks[f"{subdir}/{filename}"] = [("lib", chance.choice(VERSIONS))]
    return repodata, {name: instructions_for(each) for name, each in changes.items()}, (), breaks


def test_a_shared_proof_finds_what_each_files_own_does():
    rules = Counter()
    for seed in range(25):
        shared, own = (
            [(f.rule, f.severity, f.module, f.new) for f in verify(*random_case(seed), shares=each)]
            for each in (True, False)
        )
        assert shared == own, seed
        rules.update(rule for rule, *_ in own)
    assert min(rules[each] for each in ("patch-proved", "broken-pair", "uninstallable", "unknown"))


def many_alike(pin):
    apps = [record(f"app{number}", depends=["lib"]) for number in range(50)]
    repodata = {"linux-64": repodata_of(record("lib", "1"), record("lib", "2"), *apps)}
    patch = instructions_for({filename_of(each): {"depends": [pin]} for each in apps})
    breaks = {f"linux-64/{filename_of(each)}": [("lib", "2")] for each in apps}
    return repodata, {"linux-64": patch}, (), breaks


def test_fifty_files_need_two_solves(monkeypatch):
    calls, real = [], solve.rattler.solve
    monkeypatch.setattr(solve.rattler, "solve", lambda *a, **k: calls.append(a) or real(*a, **k))
    assert [each.rule for each in verify(*many_alike("lib <2"))] == ["patch-proved"] * 50
    assert len(calls) == 2


def test_a_shared_conflict_names_each_file():
    assert verify(*many_alike("lib <1")) == verify(*many_alike("lib <1"), shares=False)


@pytest.mark.parametrize("shares", [True, False])
def test_a_solve_that_runs_out_of_time_proves_nothing(monkeypatch, shares):
    monkeypatch.setattr(solve, "SOLVE_TIMEOUT", 1e-6)
    findings = verify(*many_alike("lib <2"), shares=shares)
    assert {each.rule for each in findings} == {"unknown"}
    assert "ran past its limit of 0 s for app0" in findings[0].cause


def test_the_channel_is_solved_in_only_where_earlier_solutions_do_not_do(monkeypatch):
    pins = {"a": "lib >=1", "b": "lib >=1.5", "c": "lib <2", "d": "lib <1.5", "e": "lib <1"}
    apps = [record(name, depends=["lib"]) for name in pins]
    repodata = {"linux-64": repodata_of(record("lib", "1"), record("lib", "2"), *apps)}
    patch = {filename_of(each): {"depends": [pins[each["name"]]]} for each in apps}
    whole, real = [], solve.rattler.solve

    def counting(*arguments, **options):
        whole.append(options["additional_packages"] is None)
        return real(*arguments, **options)

    monkeypatch.setattr(solve.rattler, "solve", counting)
    findings = verify(repodata, {"linux-64": instructions_for(patch)})
    assert [each.rule for each in findings] == [*["patch-proved"] * 4, "uninstallable"]
    assert sum(whole) == 4  # for a, for c, and for e after and before
