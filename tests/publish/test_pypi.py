"""Publishing to a stand-in for PyPI."""

import hashlib
import sys
import tomllib
from datetime import UTC, datetime

import keyring
import pytest
from packaging.version import Version

from abipin.errors import AbipinError, NetworkError, RefusedError
from abipin.packages.package import open_artifact
from abipin.publish.backends import trusted
from abipin.publish.outdir import OutputDir
from abipin.publish.status import release_status
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.toolchain.environments import run_uv
from support import ROOT, abipin
from support.packages import PLATFORM_TAG, build_wheel
from support.publishing import PASSED
from support.services import KEY, Anaconda, Warehouse, error_page

# In place of pypi-attestations, which would go to Sigstore. It fails the first time.
SIGNER = """
import hashlib, json, pathlib, sys
verb, wheel = sys.argv[1:]
tried = pathlib.Path(__file__).with_name("tried")
if verb != "sign" or not tried.exists():
    tried.touch()
    sys.exit("the transparency log is down")
digest = hashlib.sha256(pathlib.Path(wheel).read_bytes()).hexdigest()
pathlib.Path(wheel + ".publish.attestation").write_text(json.dumps({"version": 1, "of": digest}))
"""


@pytest.fixture
def pypi(demo, monkeypatch):
    with Warehouse().running() as pypi:
        addresses = f"url = '{pypi.url}/legacy/'\nread_url = '{pypi.url}/simple'"
        demo.configure(f"[destinations.there.index]\n{addresses}")
        monkeypatch.setenv("TWINE_PASSWORD", KEY)
        yield pypi


@pytest.fixture
def in_a_job(pypi, tmp_path, monkeypatch):
    """As on GitHub Actions with `id-token: write`."""
    monkeypatch.delenv("TWINE_PASSWORD")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{pypi.url}/github")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "dummy-request-token")
    (tmp_path / "signer").mkdir()
    (tmp_path / "signer/stand_in_signer.py").write_text(SIGNER)
    monkeypatch.setattr(trusted, "SIGNER", "stand_in_signer")
    monkeypatch.syspath_prepend(tmp_path / "signer")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "signer"))


def stage_another_python(demo):
    wheel = build_wheel(demo.root, "demo-bindings", "1.1", tag=f"cp39-cp39-{PLATFORM_TAG}")
    return OutputDir(demo.out).stage(open_artifact(wheel), PASSED).entry.filename


def test_a_file_is_added_to_a_release_for_14_days_and_then_refused_in_the_plan(demo, pypi):
    demo.release("1.1", to="there")
    late = stage_another_python(demo)
    pypi.age(13.9)
    assert [each.filename for each in demo.deploy("1.1", "there", dry_run=True).published] == [late]
    pypi.age(0.2)
    pypi.seen.clear()
    for dry_run in (True, False):
        with pytest.raises(RefusedError, match=f"not take {late}.*14 days.*--allow closed"):
            demo.deploy("1.1", "there", dry_run=dry_run)
    assert not pypi.writes
    assert len(demo.release("1.1.1", to="there").published) == 2


def test_an_sdist_starts_the_14_days_too(demo, pypi):
    pypi.files["demo-1.1.tar.gz"] = b"", datetime(2020, 1, 2, tzinfo=UTC)
    with pytest.raises(RefusedError, match=r"demo 1\.1 is from 2020-01-02"):
        demo.release("1.1", to="there")


def test_an_archived_project_is_refused_in_the_plan(demo, pypi):
    demo.release("1.1", to="there")
    pypi.status = "archived"
    demo.stage("1.1.1")
    with pytest.raises(RefusedError, match="demo is archived"):
        demo.deploy("1.1.1", "there", dry_run=True)


@pytest.mark.slow
def test_the_conda_side_goes_out_when_the_index_is_closed(demo, pypi, monkeypatch):
    pypi.files["demo_bindings-1.1.tar.gz"] = b"", datetime(2020, 1, 2, tzinfo=UTC)
    monkeypatch.setenv("ANACONDA_API_KEY", KEY)
    with Anaconda().running() as anaconda:
        demo.configure(anaconda.table("there"))
        demo.stage("1.1")
        done = abipin("publish", "--to", "there", "--allow", "closed", cwd=demo.root, expect=0)
        assert "Not sent to" in done.stdout and "pip install" not in done.stdout
        assert len(anaconda.files) == 2 and not pypi.writes
        anaconda.clone()
        rows = release_status(demo.destination("there"), Version("1.1"))
    assert [(row.package, row.index, row.channel, row.ok) for row in rows] == [
        ("demo-bindings", "closed", "published", True),
        ("demo", "missing", "published", False),
        ("demo-bindings", "published", None, True),  # the sdist that closed the release
    ]


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (
            error_page(400, "File too large. Limit is 100 MB. See &#x27;help&#x27;"),
            "100 MB. See 'help'",
        ),
        ((400, {"errors": [{"status": 400, "message": "No such layout"}]}), "No such layout"),
        ((413, "Over the quota\n"), "Over the quota"),
        ((400, f"Bad token {KEY}"), "Bad token ***"),
    ],
)
def test_the_reason_for_a_refusal_is_shown(demo, pypi, answer, shown):
    pypi.faults["POST /legacy"] = [answer]
    with pytest.raises(NetworkError) as refused:
        demo.release("1.1", to="there")
    assert f"{shown}); act on the server's reason" in str(refused.value)
    assert len(pypi.writes) == 1


def test_other_bytes_that_a_lagging_page_hid_are_no_reason_to_withdraw(demo, pypi):
    wheel = demo.stage("1.1")[0].entry.filename
    pypi.files[wheel] = b"an earlier build", datetime.now(UTC)
    pypi.faults["GET /simple/demo-bindings/"] = [(404, "")]
    with pytest.raises(RefusedError, match=r"with other bytes.*raise the build number"):
        demo.deploy("1.1", "there")


def test_minting_is_retried_and_one_token_serves_every_file(demo, pypi, in_a_job, monkeypatch):
    monkeypatch.setattr(keyring, "get_password", lambda *_: "from-the-keyring")
    demo.configure("attestations = false")
    pypi.faults["GET /_/oidc/audience"] = [(503, "")]
    pypi.faults["GET /github"] = [(500, "")]
    pypi.faults["POST /_/oidc/mint-token"] = [(502, "<html>"), (200, "cut off")]
    demo.release("1.1", to="there")
    assert not any(pypi.faults.values()) and not pypi.attestations
    assert [each.login for each in pypi.seen if each.path == "/legacy/"] == [
        "__token__:pypi-minted-0"
    ] * 2


def test_a_token_is_minted_again_as_it_ages(pypi, in_a_job, monkeypatch):
    monkeypatch.setattr(trusted, "RENEW_AFTER_SECONDS", 0)
    token = trusted.MintedToken(f"{pypi.url}/legacy/")
    assert [token.current(), token.current()] == ["pypi-minted-0", "pypi-minted-1"]


def test_an_unknown_publisher_is_told_once_before_any_upload(demo, pypi, in_a_job, monkeypatch):
    monkeypatch.setattr(trusted.oidc, "detect_credential", lambda audience: "another-identity")
    with pytest.raises(NetworkError, match=r"no corresponding publisher.*trusted publisher"):
        demo.release("1.1", to="there")
    assert pypi.writes == ["/_/oidc/mint-token"]


def test_outside_a_job_no_identity_is_looked_for(demo, pypi, in_a_job, monkeypatch):
    monkeypatch.delenv("GITHUB_ACTIONS")
    monkeypatch.setattr(trusted.oidc, "detect_credential", lambda _: sys.exit("it was asked"))
    with pytest.raises(AbipinError, match="TWINE_PASSWORD is not set"):
        demo.release("1.1", to="there")


def test_each_wheel_that_is_sent_has_its_attestation(demo, pypi, in_a_job):
    pypi.faults["POST /legacy"] = [(503, "")]
    demo.release("1.1", to="there")
    assert len(pypi.files) == 2
    assert pypi.attestations == {
        name: [{"version": 1, "of": hashlib.sha256(data).hexdigest()}]
        for name, (data, _) in pypi.files.items()
    }


def test_a_password_sends_no_attestation(demo, pypi, in_a_job, monkeypatch):
    monkeypatch.setenv("TWINE_PASSWORD", KEY)
    demo.release("1.1", to="there")
    assert len(pypi.files) == 2 and not pypi.attestations and not pypi.minted


def test_without_the_signer_nothing_is_written(demo, pypi, in_a_job, monkeypatch):
    monkeypatch.setattr(trusted, "SIGNER", "not_installed")
    with pytest.raises(AbipinError, match=r"abipin\[attest\]"):
        demo.release("1.1", to="there")
    assert not pypi.writes


def test_yanking_one_wheel_says_that_it_takes_the_release(demo, pypi):
    first = demo.stage("1.1")[0].entry.filename
    second = stage_another_python(demo)
    demo.deploy("1.1", "there")
    request = WithdrawalRequest(Version("1.1"), "It crashes", second)
    assert withdraw(demo.destination("there"), request, dry_run=True).along == (first,)
    [step] = withdraw(demo.destination("there"), request).steps
    assert step.endswith("That takes the whole release, with its 2 files.")


@pytest.fixture(scope="session")
def oldest_twine(tmp_path_factory):
    """A folder with the oldest twine that pyproject.toml admits."""
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [floor] = [each.replace(">=", "==") for each in needs if each.startswith("twine>=")]
    folder = tmp_path_factory.mktemp("twine")
    install = ["pip", "install", "--python", sys.executable, "--no-deps", "--target", folder, floor]
    run_uv(install, from_indexes=True).require(f"installing {floor}")
    return folder


@pytest.mark.slow
def test_the_oldest_twine_uploads_a_wheel_with_its_licence(oldest_twine, demo, pypi):
    """Before 6.1, twine sent no License-Expression."""
    _, *others = demo.build("1.1")
    wheel = build_wheel(demo.root, "demo-bindings", "1.1", headers=["License-Expression: MIT"])
    for path in (wheel, *others):
        OutputDir(demo.out).stage(open_artifact(path), PASSED)
    abipin("publish", "--to", "there", cwd=demo.root, env={"PYTHONPATH": oldest_twine}, expect=0)
    first = next(each for each in pypi.seen if each.method == "POST")
    [installed] = oldest_twine.glob("twine-*.dist-info")
    assert f"twine/{installed.stem.removeprefix('twine-')}" in first.headers["User-Agent"]
    assert first.form["license_expression"].get_content() == "MIT"
