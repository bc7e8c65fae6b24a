"""A release that cannot be published is refused before its wheels are looked at."""

import pytest
from packaging.version import Version

from abipin.pipeline.cell import BuildOptions, CellRun
from abipin.pipeline.readiness import Publishing
from abipin.pipeline.release import release
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from support.packages import HOST
from support.services import KEY, Warehouse


class Started(Exception):
    """The first cell was reached."""


@pytest.fixture
def refusal(demo, monkeypatch):
    """Releases 1.1, and returns why that was refused at once, or None if the work started."""

    def start(*arguments, **options):
        raise Started

    def run(to, pythons=(), **publishing):
        demo.build("1.1")
        try:
            asked = (Version("1.1"), demo.root / "built", pythons, BuildOptions())
            return str(release(demo.destination(to), *asked, Publishing(**publishing)).refusal)
        except Started:
            return None

    monkeypatch.setattr(CellRun, "run", start)
    demo.configure('[destinations.site]\nfolder = "site"')
    return run


def set_in_line(demo, text):
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace("[lines.1]", f"[lines.1]\n{text}"))


def test_missing_cells_unless_waived_or_local(demo, refusal):
    set_in_line(demo, 'pythons = ["3.11", "3.12"]')
    assert f"lacks demo-bindings {HOST} 3.12 (wheel)" in refusal("site", pythons=["3.11"])
    assert refusal("site", pythons=["3.11"], allow=["incomplete"]) is None
    assert refusal("site", pythons=["all"]) is None
    assert refusal(None, pythons=["3.11"]) is None


def test_cells_that_are_staged_or_published_count(demo, refusal):
    set_in_line(demo, 'pythons = ["3.11", "3.12"]')
    demo.stage("1.1")
    assert refusal("site", pythons=["3.11"]) is None
    demo.deploy("1.1", "site")
    demo.out = demo.root / "another"
    assert refusal("site", pythons=["3.11"]) is None


@pytest.mark.parametrize("where", ["site", None])
def test_a_version_that_is_withdrawn_there_or_here(demo, refusal, where):
    demo.release("1.1", to=where)
    withdraw(demo.destination(where), WithdrawalRequest(Version("1.1"), "It crashes"))
    undo = "--undo --to site" if where else "--undo --out"
    assert refusal("site").startswith("demo 1.1 is withdrawn") and undo in refusal("site")


def test_a_version_that_is_listed_as_broken(demo, refusal):
    set_in_line(demo, 'broken = { "1.1" = "It crashes" }')
    assert "lists 1.1 as broken" in refusal("site")


def test_a_missing_login_or_a_closed_index_only_where_there_is_something_to_send(
    demo, refusal, monkeypatch
):
    with Warehouse().running() as pypi:
        addresses = f"url = '{pypi.url}/legacy/'\nread_url = '{pypi.url}/simple'"
        demo.configure(f"[destinations.there.index]\n{addresses}")
        assert "TWINE_PASSWORD is not set" in refusal("there")
        assert refusal("there", dry_run=True) is None
        monkeypatch.setenv("TWINE_PASSWORD", KEY)
        demo.release("1.0", to="there")
        pypi.status = "archived"
        assert "is archived" in refusal("there")
        assert refusal("there", allow=["closed"]) is None
        pypi.status = "active"
        demo.release("1.1", to="there")
        monkeypatch.delenv("TWINE_PASSWORD")
        assert refusal("there") is None
