"""A withdrawn release and a pre-release have made promises too, for what they added."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from packaging.version import Version

from abipin.config.load import parse_project
from abipin.contracts.cython.model import Module
from abipin.gates.run import gate
from abipin.packages.snapshot import encode_snapshot, local_release
from abipin.sources.baseline import Published
from abipin.sources.refs import Selection
from support.cython import snapshot

CONFIG = '[provider]\nname = "shapes"\n[lines.1]\n'
F, F_LONG = {"f": "int ()"}, {"f": "long ()"}
G, G_LONG = F | {"g": "int ()"}, F | {"g": "long ()"}
NO_C_API, NO_IMPORT = Module(True), Module(True, error="ImportError: no libshapes")


@pytest.fixture
def gated(offline, tmp_path):
    """Gates the last release, given as `version: capsules`. A `!` marks a withdrawn one."""

    def run(releases, config="", recorded=()):
        files = []
        for name, offered in releases.items():
            core = offered if isinstance(offered, Module) else Module(True, offered)
            path = tmp_path / f"shapes-{name.strip('!')}.json"
            path.write_bytes(encode_snapshot(snapshot({"core": core}, name.strip("!"))))
            files.append(replace(local_release(path), yanked="!" in name))
        project = parse_project(CONFIG + config, Path("abipin.toml"))
        published = Published(files[:-1], [Version(each) for each in recorded])
        return gate(path, Selection(project=project), published=published)

    return run


def grave(result):
    found = (each for each in result.findings if each.severity != "info" and not each.accepted)
    return [(each.rule, each.symbol, each.baseline) for each in found]


def narrow(version, symbol):
    return f'[[breaks]]\nversion="{version}"\nkind="narrow"\nsymbols=["{symbol}"]\nreason="Meant."'


@pytest.mark.parametrize(
    ("interim", "candidate"),
    [
        ("1.1!", "1.2"),
        ("1.1!", "1.1.post1"),
        ("1.1rc1", "1.1"),
        ("1.1rc1", "1.1rc2"),
        ("1.1rc1", "1.2"),
        ("1.1.dev3", "1.1"),
    ],
)
def test_what_it_added_is_kept_or_declared(gated, interim, candidate):
    assert grave(gated({"1.0": F, interim: G, candidate: G})) == []
    for offered, rule in ((G_LONG, "signature-changed"), (F, "function-removed")):
        releases = {"1.0": F, interim: G, candidate: offered}
        refused = gated(releases)
        assert grave(refused) == [(rule, "g", interim.strip("!"))] and refused.exit_code == 1
        assert grave(gated(releases, refused.advice.replace("SAY WHY", "Meant."))) == []


def test_one_that_is_listed_as_broken_counts(gated):
    result = gated({"1.0": F, "1.1": G, "1.2": F}, 'broken = { "1.1" = "It crashes." }')
    assert grave(result) == [("function-removed", "g", "1.1")]


def test_the_candidate_of_a_lines_first_release_counts(gated):
    result = gated({"1.0rc1": G, "1.0": F}, 'first = "1.0"')
    assert grave(result) == [("function-removed", "g", "1.0rc1")]


@pytest.mark.parametrize(
    ("releases", "expected"),
    [
        ({"1.1!": F_LONG, "1.2": F}, [("break-undone", None, "1.1")]),
        ({"1.1rc1": G, "1.1rc2": G_LONG, "1.1": G}, [("break-undone", None, "1.1rc2")]),
        ({"1.1!": NO_C_API, "1.2": F}, []),
        ({"1.1!": NO_IMPORT, "1.2": F}, []),
    ],
)
def test_what_it_broke_may_be_mended(gated, releases, expected):
    result = gated({"1.0": F} | releases)
    assert (grave(result), result.exit_code) == (expected, 0)


def test_what_it_broke_is_still_a_break_for_the_baseline(gated):
    assert grave(gated({"1.0": F, "1.1!": F_LONG, "1.2": F_LONG})) == [
        ("signature-changed", "f", "1.0")
    ]


def test_a_change_is_reported_once_and_one_entry_accepts_it(gated):
    releases = {"1.0": F, "1.1rc1": G, "1.1rc2": G, "1.2": F_LONG}
    refused = gated(releases)
    assert grave(refused) == [
        ("signature-changed", "f", "1.0"),
        ("function-removed", "g", "1.1rc2"),
    ]
    assert grave(gated(releases, refused.advice.replace("SAY WHY", "Meant."))) == []


def test_a_break_that_was_declared_before_the_candidate_does_not_cover_its_consumers(gated):
    result = gated({"1.0": F, "1.1rc1": F, "1.1": F_LONG}, narrow("1.1", "core.f"))
    assert grave(result) == [("signature-changed", "f", "1.1rc1")]


def test_a_promise_that_ends_at_a_boundary_is_not_compared(gated):
    boundary = '[[breaks]]\nversion = "1.2"\nkind = "boundary"\nreason = "Meant."'
    assert gated({"1.0": F, "1.1!": G, "1.2": F}, boundary).interim == ()


def test_only_the_latest_development_release_is_compared(gated):
    releases = {"1.0": F, "1.1.dev1": G, "1.1.dev2": F, "1.1a1": F, "1.1": F}
    assert gated(releases).interim == ("1.1.dev2", "1.1a1")


def test_one_whose_files_are_gone_is_unknown_until_that_is_accepted(gated):
    refused = gated({"1.0": F, "1.2": F}, recorded=["1.1"])
    assert refused.exit_code == 2
    keys = refused.findings[0].fix.partition(" with ")[2].rstrip(".").replace(" and ", "\n")
    entry = f'[[accepted]]\nversions = "==1.2"\nreason = "Nobody used it."\n{keys}'
    assert gated({"1.0": F, "1.2": F}, entry, recorded=["1.1"]).exit_code == 0
