import contextlib
import hashlib
import http.server
import time
import zipfile

import pytest

from abipin.cache import cache_get, cache_put, cache_root
from abipin.errors import AbipinError, NetworkError
from abipin.net import http as fetching
from abipin.net.http import download
from abipin.packages import archives
from abipin.packages.package import open_artifact
from abipin.sources.refs import PackageRef, Selection, locate, parse_ref, resolve
from abipin.sources.releases import locate_release
from support import error_line
from support.cython import SUFFIX
from support.packages import build_wheel
from support.servers import file_server, free_port, serving

pytestmark = pytest.mark.usefixtures("isolated_env")

CONTENT = b"0123456789" * 1000
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(fetching, "RETRY_DELAYS", (0, 0, 0))


def answering(*script):
    """A handler that plays `script`, one step a request."""
    steps = iter(script)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            step = next(steps)
            self.send_response(step if isinstance(step, int) else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write({"cut": CONTENT[:50], "other": CONTENT[::-1]}.get(step, CONTENT))

        def log_message(self, *arguments):
            pass

    return serving(Handler)


@pytest.mark.parametrize(
    ("text", "ref"),
    [
        ("pypi:Cuda_Python==v11.7.1", PackageRef("pypi", "cuda-python", "11.7.1")),
        ("pypi:lib>=1,<2", PackageRef("pypi", "lib", versions=">=1,<2")),
        ("pypi:lib", PackageRef("pypi", "lib")),
        ("conda:rmm=22.08.00=py39_1", PackageRef("conda", "rmm", "22.08.00", build="py39_1")),
        ("conda:rmm>=22", PackageRef("conda", "rmm", versions=">=22")),
    ],
)
def test_refs(text, ref):
    assert parse_ref(text) == ref


def test_a_download_is_retried_and_then_cached():
    with answering(503, 429, "cut", "whole") as url:
        assert download(url, "f.whl", SHA256).read_bytes() == CONTENT
    assert download(url, "f.whl", SHA256).read_bytes() == CONTENT


def test_other_bytes_are_never_kept():
    with answering("other") as url, pytest.raises(AbipinError, match="sha256"):
        download(url, "f.whl", SHA256)
    assert not [
        path
        for path in (cache_root() / "downloads").rglob("*")
        if path.is_file() and path.stat().st_size
    ]


def test_damaged_cache_entries_heal():
    with answering("whole", "whole") as url:
        download(url, "f.whl", SHA256).write_bytes(b"rot")
        assert download(url, "f.whl", SHA256).read_bytes() == CONTENT
    cache_put("metadata", "key", "value")
    entry = cache_root() / "metadata/key"
    entry.write_bytes(entry.read_bytes().replace(b"value", b"valve"))
    assert cache_get("metadata", "key", str) is None


def test_no_connection_is_not_taken_for_no_such_package(monkeypatch):
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(NetworkError, match=r"failed 4 times \(no connection\)"):
        locate(parse_ref("pypi:lib==1.0"), Selection())


def test_pip_conf_names_the_index(tmp_path, monkeypatch):
    built = build_wheel(tmp_path / "simple/lib", "lib", "1.0", {f"lib{SUFFIX}": ""})
    monkeypatch.delenv("PIP_NO_INDEX")
    with file_server(tmp_path / "simple") as url:
        (tmp_path / "pip.conf").write_text(f"[global]\nindex_url = {url}\n")
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        monkeypatch.delenv("PIP_INDEX_URL", raising=False)
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", url)
        assert resolve("pypi:lib==1", Selection()).path.read_bytes() == built.read_bytes()
        assert "the nearest versions are 1.0" in error_line("inspect", "pypi:lib==1.1")


def test_a_metapackage_means_the_binaries_of_the_same_version(isolated_env):
    meta = build_wheel(isolated_env, "lib", "1.0", {}, ["lib-core~=1.0"], tag="py3-none-any")
    for version in ("1.0", "1.1"):
        build_wheel(isolated_env, "lib-core", version, {f"lib{SUFFIX}": ""})
    for ref in (meta, parse_ref("pypi:lib==1.0")):
        found = locate_release(ref, Selection())
        assert (found.name, found.version) == ("lib-core", "1.0")


def test_a_truncated_wheel_gives_one_line(tmp_path):
    built = build_wheel(tmp_path, "lib", "1.0", {f"lib{SUFFIX}": CONTENT})
    built.write_bytes(built.read_bytes()[:5000])
    assert f"{built}: truncated or damaged" in error_line("inspect", built)


@pytest.mark.parametrize("name", ["../out.py", "/abs.py", "a/../../out.py", "C:\\out.py", "..\\o"])
def test_no_member_lands_outside(name, tmp_path):
    built = build_wheel(tmp_path, "lib", "1.0", {name: ""})
    with pytest.raises(AbipinError, match="outside its folder"):
        archives.unpack_site(built, tmp_path / "a/b")
    assert not list(tmp_path.rglob("out.py"))


def test_a_bomb_is_refused_unread(tmp_path):
    built = build_wheel(tmp_path, "lib", "1.0", {})
    with zipfile.ZipFile(built, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(archives.RATIO_APPLIES_FROM_BYTES + 1))
    with pytest.raises(AbipinError, match="over the limit of 200 times"):
        open_artifact(built)


def test_too_many_members_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 5)
    with pytest.raises(AbipinError, match="5 members"):
        open_artifact(build_wheel(tmp_path, "lib", "1.0", dict.fromkeys("abcdef", "")))


def test_a_download_that_drips_is_given_up(monkeypatch):
    class Dripping(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response_only(200)
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                for _ in range(500):
                    self.wfile.write(b"x")
                    time.sleep(0.02)

    monkeypatch.setattr(fetching, "RATE_WINDOW_SECONDS", 0.2)
    with serving(Dripping) as url, pytest.raises(NetworkError, match="less than 1,000 bytes a"):
        download(url, "f.whl", SHA256)
