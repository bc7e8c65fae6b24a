"""A password in every place that takes a URL appears in no output and in no file."""

import contextlib
import http.server

import pytest

from abipin.cache import cache_root
from abipin.channel.index import index_channel
from abipin.text import without_logins
from support import abipin, error_line
from support.packages import write_files
from support.servers import file_server, serving

SECRET = "S3CRETpw-0123456789abcdef"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"https://me:{SECRET}@host/c", "https://***@host/c"),
        (f"https://me@work:{SECRET}@host/c", "https://***@host/c"),
        (f"https:/me:{SECRET}@host/c", "https:/***@host/c"),  # taken for a path
        (f"https://host/t/{SECRET}/c", "https://host/t/***/c"),
        (
            f"https://h/f?a=1&X-Amz-Signature={SECRET}&b=2",
            "https://h/f?a=1&X-Amz-Signature=***&b=2",
        ),
        (f"https://h/f?sig={SECRET}: damaged", "https://h/f?sig=*** damaged"),
        ("https://host/t/short/@scope?design=1", "https://host/t/short/@scope?design=1"),
    ],
)
def test_what_is_taken_out_of_a_url(url, shown):
    assert without_logins(url) == shown


@pytest.mark.parametrize("character", "/# ")
def test_a_url_whose_password_is_not_encoded_is_not_quoted(offline, character):
    url = f"http://me:{SECRET}{character}x@127.0.0.1:1/c"
    line = error_line("audit", "--provider", "toy", "--channel", url)
    assert "percent-encode" in line and SECRET not in line


class Redirecting(http.server.BaseHTTPRequestHandler):
    """Lists a wheel, and redirects to a signed URL that has other bytes."""

    def do_GET(self):
        is_file = self.path.endswith(".whl")
        self.send_response(302 if is_file else 200)
        self.send_header("Location", f"/blob?X-Amz-Signature={SECRET}")
        self.end_headers()
        self.wfile.write(b'<a href="toy-1.0.0-py3-none-any.whl#sha256=%s">x</a>' % (b"0" * 64))

    def log_message(self, *arguments):
        pass


def commands(site, channel, gone, signing):
    """Each command's words, its variables, and the project's tables."""
    wheel = next(site.wheels("1.0.0").iterdir())
    own = ["--provider", "toy", "--channel"]
    for url in (channel, gone):
        yield ["audit", *own, url, "--html", "audit.html"], {}, ""
        yield ["audit", *own, url, "--json"], {}, ""
        yield ["patch", "derive", *own, url, "--output", "derived.yaml"], {}, ""
        yield ["patch", "generate", "--channel", url], {}, ""
        yield ["patch", "verify", "--channel", url, "--with-channel", gone], {}, ""
        yield ["check", "conda:user=1", "--channel", url, "--against", wheel], {}, ""
        yield ["pins", "1.0.0", "--channel", url, "--json"], {}, ""
    for variable in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS"):
        yield ["inspect", "pypi:toy==1.0.0", "--json"], {variable: gone}, ""
    # Loopback is never proxied, so the index has a name that only the proxy is asked for.
    proxied = {"PIP_INDEX_URL": "http://index.invalid", "ABIPIN_OFFLINE": "0"}
    write_files(site.root.parent, {"condarc": f"proxy_servers: {{http: '{gone}'}}"})
    for setting in (
        {"PIP_PROXY": gone},
        {"http_proxy": gone},
        {"CONDARC": site.root.parent / "condarc"},
    ):
        yield ["inspect", "pypi:toy==1.0.0", "--json"], proxied | setting, ""
    yield ["needs", "pypi:toy==1.0.0"], {"PIP_INDEX_URL": signing}, ""
    yield ["needs", "conda:toy=1", "--channel", "x"], {"CONDA_CHANNEL_ALIAS": gone}, ""
    yield ["bump", "1.0.0", "--source", f"{gone}/toy.tar.gz"], {}, ""
    yield ["status"], {}, f'[tags]\nrepository = "{gone}"'
    yield ["status"], {}, f'[destinations.a]\nindex = {{ url = "{gone}", read_url = "{gone}" }}'
    yield ["bump", "1.0.0"], {}, f'[build]\nsource_url = "{gone}/{{version}}.tar.gz"'


@pytest.mark.long
@pytest.mark.parametrize("place", ["login", "token"])
def test_no_secret_is_printed_or_written(site, tmp_path, monkeypatch, place):
    served = tmp_path / "served"
    folder = served / "t" / SECRET / "c" if place == "token" else served / "c"
    missing, damaged = (site.add_dependent(name, channel=folder) for name in ("user", "other"))
    index_channel(folder)
    missing.unlink(), damaged.write_bytes(b"other bytes")
    site.build("1.0.0")
    site.run("publish", "1.0.0")
    monkeypatch.delenv("PIP_NO_INDEX")
    with contextlib.ExitStack() as stack:
        url, signing = (
            stack.enter_context(file_server(served)),
            stack.enter_context(serving(Redirecting)),
        )
        monkeypatch.setenv("PIP_INDEX_URL", url)
        base = f"{url}/t/{SECRET}" if place == "token" else url.replace("//", f"//me:{SECRET}@")
        printed = []
        for words, env, tables in commands(site, f"{base}/c", f"{base}/gone", signing):
            site.configure(tables)
            printed.append(abipin(*words, cwd=site.root, env=env))
        site.configure()
        config = (site.root / "abipin.toml").read_text().replace("[]", f'["{base}/c"]')
        write_files(site.root, {"abipin.toml": config})
        monkeypatch.delenv("ABIPIN_OFFLINE")
        for form in ((), ("--json",)):
            printed.append(
                abipin("release", "1.0.0", "--from", site.wheels("1.0.0"), *form, cwd=site.root)
            )
    (site.root / "abipin.toml").unlink()
    assert sum(done.returncode == 2 for done in printed) > 20
    assert [done.args for done in printed if SECRET in done.stdout + done.stderr] == []
    files = [path for top in (site.root, cache_root()) for path in top.rglob("*") if path.is_file()]
    assert {"audit.html", "report.html"} <= {path.name for path in files}
    assert [path for path in files if SECRET.encode() in path.read_bytes()] == []
