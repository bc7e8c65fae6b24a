"""A gate's verdict counts only for what it was made from, and a missing baseline is not none."""

import json

import pytest
from packaging.version import Version

from abipin.channel.index import index_channel
from abipin.config.load import load_project
from abipin.errors import NotFoundError
from abipin.publish.outdir import OutputDir
from abipin.sources.baseline import History
from support import ROOT, abipin
from support.packages import HOST, add_conda, build_wheel
from support.servers import file_server
from support.site import BOUNDARY

pytestmark = pytest.mark.portable


def test_a_file_that_was_gated_without_the_destination_is_gated_again(site):
    site.release("1.0.0")
    for version, code in (("1.1.0", 1), ("1.0.1", 0)):
        site.build(version, "--out", version)
        refusal = site.publish(version, "--out", version, expect=code).stderr
        assert ("signature-changed" in refusal) == bool(code)
    assert site.offered_wheels() == {"1.0.0", "1.0.1"}
    entries = json.loads((site.folder / "manifest.json").read_text())["entries"]
    assert [each["checks"][0]["basis"]["baseline"] for each in entries] == [None, "1.0.0"]


def test_a_release_candidate_that_came_after_the_gate_is_compared_too(site):
    site.release("1.0.0")
    site.build("1.0.2", "--to", "site", "--out", "early")
    site.release("1.0.1rc1")
    site.publish("1.0.2", "--out", "early")
    entries = json.loads((site.folder / "manifest.json").read_text())["entries"]
    assert entries[-1]["checks"][0]["basis"]["interim"] == ["1.0.1rc1"]


def test_withdrawn_and_early_conda_packages_are_in_the_history(site):
    for version in ("1.0.0", "1.0.1"):
        site.add_package(version)
    index_channel(site.channel)
    site.run("withdraw", "1.0.1", "--reason", "A test.", "--to", "site")
    label = OutputDir(site.folder).label
    add_conda(label, "toy", "1.0.2rc1", files=site.files("1.0.2"))
    index_channel(label)
    built = site.build("1.1.0", "--to", "site", expect=1)
    assert "against 1.0.0 and 1.0.1 and 1.0.2rc1" in built.stderr
    assert "cannot be compared" not in built.stdout + built.stderr


def test_a_break_that_is_no_longer_declared_is_refused(site):
    site.release("1.0.0")
    site.configure(BOUNDARY)
    site.build("1.1.0", "--to", "site")
    site.configure()
    assert "signature-changed" in site.publish("1.1.0", expect=1).stderr


def test_a_release_that_is_now_listed_as_broken_is_refused(site):
    site.build("1.0.1", "--to", "site")
    site.configure(line='broken = { "1.0.1" = "It crashes." }')
    assert "It crashes." in site.publish("1.0.1", expect=1).stderr


def test_a_local_trial_is_no_baseline_for_a_destination(site):
    site.release("1.0.0")
    site.build("1.1.0")
    site.run("publish", "1.1.0")
    assert "against 1.0.0" in site.build("1.1.1", "--to", "site", expect=1).stderr


def test_another_platforms_outdated_verdict_is_refused(site):
    site.build("1.0.0", "--to", "site")
    [record] = site.root.glob("dist/staging/**/*.manifest.json")
    record.write_text(
        record.read_text().replace(f'"platform": "{HOST}"', '"platform": "linux-ppc64le"')
    )
    site.configure(BOUNDARY)
    refusal = site.publish("1.0.0", expect=1).stderr
    assert "abipin.toml has changed" in refusal and "--to site` again on linux-ppc64le" in refusal


def test_the_destinations_channel_gives_the_baseline(site):
    site.add_package("1.0.0")
    index_channel(site.channel)
    assert "against 1.0.0" in site.build("1.1.0", "--to", "site", expect=1).stderr


@pytest.mark.parametrize("by_path", [False, True])
def test_a_conda_packages_own_channel_gives_the_baseline(site, by_path):
    _, package = map(site.add_package, ("1.0.0", "1.1.0"))
    index_channel(site.channel)
    ref = [package] if by_path else ["conda:toy=1.1.0", "--channel", site.channel]
    assert "signature-changed" in site.run("gate", *ref, expect=1).stdout


@pytest.mark.parametrize("answer", ["404", "a sign-in page"])
def test_an_index_that_lacks_a_known_release_gives_unknown(site, tmp_path, monkeypatch, answer):
    site.configure(line='first = "1.0.0"')
    (tmp_path / "served/toy").mkdir(parents=True)
    (tmp_path / "served/toy/index.html").write_text("<h1>Sign in</h1>")
    monkeypatch.delenv("PIP_NO_INDEX")
    with file_server(tmp_path / "served") as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/mistyped" if answer == "404" else url)
        printed = site.run("gate", *site.wheels("1.1.0").iterdir(), expect=2).stdout
        assert "toy 1.0.0 is known to exist" in printed
        site.run("gate", *site.wheels("1.0.0").iterdir())


@pytest.mark.parametrize("files", [{}, {"toy/__init__.py": ""}], ids=["empty", "pure"])
def test_a_provider_without_binaries_does_not_pass(site, tmp_path, files):
    wheel = build_wheel(tmp_path / "hollow", "toy", "1.0.0", files)
    assert "nothing was gated" in site.run("gate", wheel, expect=2).stdout
    site.run("release", "1.0.0", "--from", wheel.parent, "--to", "site", expect=2)
    assert not site.links()


def test_a_release_whose_wheels_were_recorded_is_known_to_exist(site):
    site.configure(f'[releases."1.0.0".cells]\n{HOST} = ["3.11"]')
    printed = site.run("gate", *site.wheels("1.1.0").iterdir(), expect=2).stdout
    assert "toy 1.0.0 is known to exist" in printed


@pytest.mark.parametrize("version", ["11.7.1", "12.6.0", "13.0.1"])
def test_no_built_in_line_starts_anew_for_want_of_an_index(version):
    with pytest.raises(NotFoundError, match="is known to exist"):
        History(load_project(ROOT), {}).require_earlier(Version(version))


@pytest.mark.parametrize(("boundary", "warned"), [("1.10.0", True), ("1.1.0", False)])
def test_a_boundary_that_looks_mistyped_is_warned_of(site, isolated_env, boundary, warned):
    build_wheel(isolated_env, "toy", "1.0.0", site.files("1.0.0"))
    site.configure(BOUNDARY.replace("1.1.0", boundary))
    for words in (("pins", "1.0.0"), ("gate", "pypi:toy==1.0.0")):
        printed = abipin(*words, cwd=site.root, expect=0).stdout
        assert (f"The boundary at {boundary} is no release" in printed) == warned


def test_a_withdrawn_release_is_the_baseline_where_there_is_no_other(site):
    site.build("1.0.0", "--to", "site")
    assert "1.0.0 was compared with nothing" in site.publish("1.0.0").stdout
    site.run("withdraw", "1.0.0", "--reason", "A test.", "--to", "site")
    assert "against 1.0.0" in site.build("1.1.0", "--to", "site", expect=1).stderr
