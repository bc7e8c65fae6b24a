"""Reading indexes. Where pip has a behaviour, it gets the same server and settings."""

import json
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version

from abipin.errors import AbipinError, NetworkError
from abipin.net import http
from abipin.progress import AbipinWarning
from abipin.sources.baseline import line_history
from abipin.sources.indexes import find_wheels
from abipin.sources.refs import Selection, resolve
from abipin.sources.releases import provider_releases
from abipin.toolchain.environments import run_uv
from support import abipin
from support.packages import HOST, write_files
from support.publishing import make_wheel
from support.servers import free_port
from support.services import answering, files_in

pytestmark = pytest.mark.filterwarnings("ignore::abipin.progress.AbipinWarning")

WHEEL = "lib-1.0-py3-none-any.whl"


@pytest.fixture
def served(demo, tmp_path, monkeypatch):
    """The user's only index, which has lib 1.0 and demo-bindings 1.0."""
    for name in ("PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    for name in ("lib", "demo-bindings"):
        wheel = make_wheel(tmp_path / "www" / name, name, "1.0", pure=name == "lib")
        write_files(wheel.parent, {"index.html": f'<a href="{wheel.name}">{wheel.name}</a>'})
    with answering(files_in(tmp_path / "www")) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        yield url


@pytest.fixture(params=[403, 503, "down"])
def bad_extra(served, request, monkeypatch):
    with answering(lambda _: (request.param, "")) as url:
        url = f"http://127.0.0.1:{free_port()}" if request.param == "down" else url
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", url.replace("//", "//me:hidden-password@"))
        yield url


def pip_takes(name):
    """The name of the file that pip would install, by the same variables."""
    command = [sys.executable, "-m", "pip", "install", "--dry-run", "--quiet", "--report", "-"]
    options = ["--retries", "0", "--no-cache-dir", "--disable-pip-version-check"]
    done = subprocess.run([*command, *options, name], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["install"][0]["download_info"]["url"].rpartition("/")[2]


def abipin_takes(name):
    return resolve(f"pypi:{name}==1.0", Selection()).path.name


@pytest.mark.slow
def test_pip_uv_and_abipin_pass_over_a_bad_extra_index(bad_extra, tmp_path, monkeypatch):
    monkeypatch.delenv("ABIPIN_OFFLINE")
    with pytest.warns(AbipinWarning, match=r"passing over an extra index: reading http://\*\*\*@"):
        assert abipin_takes("lib") == pip_takes("lib") == WHEEL
    install = ["pip", "install", "--python", sys.executable, "--target", tmp_path / "site", "lib"]
    run_uv(install, from_indexes=True).require("uv")
    assert (tmp_path / "site/lib.py").is_file()


def test_what_a_bad_extra_index_may_have_is_not_called_missing(demo, bad_extra, tmp_path):
    with pytest.raises(NetworkError):
        resolve("pypi:lib==2.0", Selection())
    history = line_history(demo.project, Version("1.1"), HOST)
    history.require_earlier(Version("1.1"))
    assert history.baseline(Version("1.1")) == Version("1.0") and history.unread

    (tmp_path / "www/demo-bindings/index.html").unlink()
    with pytest.raises(NetworkError):
        provider_releases(demo.project)
    with pytest.raises(
        NetworkError, match=r'no release before 1\.1 is listed, but.*first = "1\.1"'
    ):
        line_history(demo.project, Version("1.1"), HOST).require_earlier(Version("1.1"))
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace("[lines.1]", '[lines.1]\nfirst = "1.1"'))
    line_history(demo.project, Version("1.1rc1"), HOST).require_earlier(Version("1.1rc1"))


def test_a_bad_main_index_stops_it(served, bad_extra, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", bad_extra)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", served)
    with pytest.raises(NetworkError):
        find_wheels(["lib"])


def test_an_index_that_is_down_is_tried_for_one_project_only(served, monkeypatch):
    monkeypatch.delenv("ABIPIN_OFFLINE")
    asked = []
    with answering(lambda request: asked.append(request.path) or (503, "")) as url:
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", url)
        assert all(find_wheels([name]).unread for name in ("lib", "demo-bindings"))
    assert set(asked) == {"/lib/"}


@pytest.mark.slow
def test_the_gate_does_not_pass_with_an_unread_index_and_never_says_no_baseline(site, monkeypatch):
    wheel = next(site.wheels("1.0.1").iterdir())
    with answering(lambda request: (403, "")) as url:
        monkeypatch.setenv("PIP_FIND_LINKS", f"{site.wheels('1.0.0').as_uri()} {url}")
        done = abipin("gate", wheel, cwd=site.root, expect=2)
        assert "against 1.0.0" in done.stdout and "index-unread" in done.stdout
        assert done.stderr.count("abipin: warning: passing over an extra index") == 1
        monkeypatch.setenv("PIP_FIND_LINKS", f"{site.root.as_uri()} {url}")
        done = abipin("gate", wheel, cwd=site.root, expect=2)
        assert "HTTP 403" in done.stdout and "no-baseline" not in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "place"),
    [
        ("PIP_INDEX_URL", "{url}/based"),
        ("PIP_FIND_LINKS", "{folder}/links.html"),
        ("PIP_FIND_LINKS", f"{{folder}}/lib/{WHEEL}"),
        ("PIP_FIND_LINKS", f"{{url}}/lib/{WHEEL}"),
    ],
)
def test_every_place_that_pip_takes_a_wheel_from(served, tmp_path, monkeypatch, variable, place):
    pages = {"based/lib/index.html": f'<base href="{served}/lib/"><a href="{WHEEL}">x</a>'}
    write_files(tmp_path / "www", pages | {"links.html": f'<a href="lib/{WHEEL}">x</a>'})
    monkeypatch.setenv("PIP_INDEX_URL", f"{served}/nothing")
    monkeypatch.setenv(variable, place.format(url=served, folder=tmp_path / "www"))
    assert abipin_takes("lib") == pip_takes("lib") == WHEEL


@pytest.mark.parametrize(
    ("page", "problem"),
    [
        ('<meta name="pypi:repository-version" content="2.0">', "version 2.0 of the simple API"),
        ('{"meta": {"api-version": "2.0"}}', "version 2.0 of the simple API"),
        ('<meta name="pypi:project-status" content="quarantined">', "quarantined"),
        ('{"files": [], "project-status": {"status": "quarantined"}}', "quarantined"),
    ],
)
def test_a_page_that_hides_the_releases_is_not_taken_for_none(served, tmp_path, page, problem):
    write_files(tmp_path / "www", {"lib/index.html": page})
    with pytest.raises(AbipinError, match=problem):
        find_wheels(["lib"])


@pytest.mark.parametrize("form", ['"{}"', "{}  # our mirror"])
def test_a_url_that_pip_conf_misspells_is_not_an_empty_index(served, tmp_path, monkeypatch, form):
    write_files(tmp_path, {"pip.conf": f"[global]\nindex-url = {form.format(served)}\n"})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.delenv("PIP_INDEX_URL")
    with pytest.raises(AbipinError, match="quotes around it or a comment"):
        find_wheels(["lib"])


@pytest.mark.slow
def test_a_login_in_the_url_comes_before_netrc(served, tmp_path, monkeypatch):
    def private(request):
        return files_in(tmp_path / "www")(request) if request.login == "me:a@b" else (401, "")

    write_files(tmp_path, {"netrc": "machine 127.0.0.1 login someone password else\n"})
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with answering(private) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url.replace("//", "//me:a%40b@"))
        assert abipin_takes("lib") == pip_takes("lib") == WHEEL


@pytest.mark.slow
def test_a_client_certificate_is_presented(served, tmp_path, monkeypatch):
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("me.invalid").private_key_and_cert_chain_pem.write_to_path("me.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    for name in ("PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    with answering(files_in(tmp_path / "www"), context) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        with pytest.raises(NetworkError):
            abipin_takes("lib")
        monkeypatch.setenv("PIP_CLIENT_CERT", str(Path("me.pem").absolute()))
        assert abipin_takes("lib") == pip_takes("lib") == WHEEL
        install = ["pip", "install", "--python", sys.executable, "--target", "site", "lib"]
        monkeypatch.delenv("ABIPIN_OFFLINE")
        run_uv(install, from_indexes=True).require("uv")
    monkeypatch.setenv("PIP_CLIENT_CERT", os.devnull + ".pem")
    with pytest.raises(AbipinError, match="no such client certificate"):
        http.request_options(url)
