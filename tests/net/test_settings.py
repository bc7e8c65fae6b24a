"""The user's conda settings, against what conda makes of them, and proxies for every client."""

import json
import os
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from abipin.building.conda import conda_build_program, plan_conda_build
from abipin.channel.index import index_channel
from abipin.channel.solve import Solver
from abipin.errors import AbipinError, NetworkError
from abipin.net.condarc import conda_settings
from abipin.net.once import fresh_settings
from abipin.net.proxies import proxy_variables
from abipin.packages.package import open_artifact
from abipin.progress import AbipinWarning
from abipin.sources.channels import channel_url, channel_urls, list_packages
from abipin.toolchain.environments import run_uv
from abipin.toolchain.micromamba import Micromamba
from support import abipin
from support.building import CELL
from support.packages import HOST, write_files
from support.publishing import make_conda, make_wheel
from support.servers import S3_KEYS
from support.services import KEY, Anaconda, Warehouse, answering, files_in

# Weakest first. Those of the whole system are left out, since a test may not write there.
PLACES = (
    *("root/.condarc", "root/condarc.d/a.yml", "root/condarc.d/b.yaml", "xdg/conda/condarc"),
    *("home/.config/conda/condarc.d/a.yml", "home/.conda/condarc", "home/.condarc"),
    *("prefix/.condarc", "chosen.yml"),
)
DEAD, OTHER = "http://127.0.0.1:1", "http://me:secret@127.0.0.1:2"
BY_CONDA = """
import json, sys
from conda.base.context import reset_context
from conda.models.channel import Channel
reset_context()
urls = {name: Channel(name).urls(True, ["noarch"]) for name in sys.argv[1:]}
print(json.dumps({name: [url.removesuffix("/noarch") for url in urls[name]] for name in urls}))
"""


@pytest.fixture
def user(demo, tmp_path, monkeypatch):
    """The folder of a user who has conda, and no settings yet."""
    for name in [name for name in os.environ if name.upper().startswith(("CONDA", "MAMBA"))]:
        monkeypatch.delenv(name)
    places = {"HOME": "home", "CONDA_EXE": "root/bin/conda", "XDG_CONFIG_HOME": "xdg"}
    for name, place in (places | {"CONDA_PREFIX": "prefix", "CONDARC": "chosen.yml"}).items():
        monkeypatch.setenv(name, str(tmp_path / place))
    monkeypatch.setenv("MY_TOKEN", "tk-0123456789abcdef")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")  # a missed setting reaches no server
    return write_files(tmp_path, {"chosen.yml": ""})


def write_every_file(folder):
    """Each file sets the channel of its own number, and those of all later ones."""
    for number, place in enumerate(PLACES):
        lines = (f"  c{each}: http://127.0.0.1:1/{number}" for each in range(number, len(PLACES)))
        write_files(folder, {place: "\n".join(("custom_channels:", *lines, ""))})
    more = {
        "root/condarc": "channel_alias: http://127.0.0.1:1/t/${MY_TOKEN} #!final\n"
        "default_channels: [http://127.0.0.1:1/main]\ncustom_multichannels: {both: [c1, 'http://127.0.0.1:1/url']}",
        "prefix/condarc": "channel_alias: http://127.0.0.1:2\ndefault_channels: [plain]\n"
        "custom_channels: {c0/label/rc: 'http://127.0.0.1:1/deep'}",
        "root/condarc.d/ignored.txt": "custom_channels: {plain: 'http://127.0.0.1:2'}",
    }
    write_files(folder, more)
    urls = {f"c{each}": [f"http://127.0.0.1:1/{each}/c{each}"] for each in range(len(PLACES))}
    urls["plain"] = ["http://127.0.0.1:1/t/tk-0123456789abcdef/plain"]
    urls["c0/label/rc"] = ["http://127.0.0.1:1/deep/c0/label/rc"]
    urls["c1/label/rc"] = [urls["c1"][0] + "/label/rc"]
    defaults = [*urls["plain"], "http://127.0.0.1:1/main"]
    both = [urls["plain"][0].replace("plain", "c1"), "http://127.0.0.1:1/url"]
    return urls | {"both": both, "defaults": defaults}


def test_every_file_of_the_search_path_is_merged(user):
    expected = write_every_file(user)
    assert {name: channel_urls([name]) for name in expected} == expected


@pytest.fixture(scope="session")
def condas_python():
    return conda_build_program()[0]


@pytest.mark.slow
def test_conda_finds_the_same_channels(condas_python, user):
    expected = write_every_file(user)
    command = [condas_python, "-I", "-c", BY_CONDA, *expected]
    env = os.environ | {"CONDA_ROOT": str(user / "root")}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert json.loads(done.stdout or "null") == expected, done.stderr


def test_defaults_is_not_an_ordinary_name(user):
    with pytest.raises(AbipinError, match="list its channels under default_channels"):
        channel_url("defaults")
    for name in ("main", "r"):
        make_conda(user / name, "lib", {"main": "1", "r": "2"}[name])
        index_channel(user / name)
    write_files(user, {"chosen.yml": f"default_channels: [{user}/main, {user}/r]"})
    with fresh_settings():
        assert [file.version for file in list_packages("defaults", "lib", HOST)] == ["1", "2"]
        with pytest.raises(AbipinError, match="several channels"):
            channel_url("defaults")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: b\nchannel_alias: 'http://me:secret@host\n", r"chosen.yml:\d: not valid YAML"),
        ("- a", "not a YAML mapping"),
        ("custom_channels: [a]", r"Expected `object`.*custom_channels"),
        ("mirrored_channels: {a: b}", r"Expected `array`.*mirrored_channels"),
    ],
)
def test_a_bad_file_is_named(user, text, problem):
    write_files(user, {"chosen.yml": text})
    with pytest.raises(AbipinError, match=problem) as raised:
        conda_settings()
    assert "secret" not in str(raised.value)


@pytest.mark.slow
def test_a_trial_finds_the_channel_of_condas_root_with_its_token(user, monkeypatch):
    monkeypatch.delenv("ABIPIN_OFFLINE")
    for name in ("aliased", "custom"):
        make_conda(user / "www/t/tk-0123456789abcdef" / name, name, "1.0")
        index_channel(user / "www/t/tk-0123456789abcdef" / name)
    with answering(files_in(user / "www")) as url:
        base = url + "/t/${MY_TOKEN}"
        write_files(user, {"root/.condarc": f"channel_alias: {base}"})
        write_files(user, {"home/.condarc": f"custom_channels:\n  custom: {base}"})
        command = ["create", "-n", "a", "--override-channels", "-c", "aliased", "-c", "custom"]
        packages = Micromamba(user / "mamba", HOST).solve([*command, "aliased", "custom"])
    assert {each.name for each in packages} == {"aliased", "custom"}


def set_proxies(user, servers):
    """In conda's root, which no other program reads here."""
    write_files(user, {"root/.condarc": json.dumps({"proxy_servers": servers})})


@pytest.fixture(params=["pip", "conda", "by host"])
def proxied(user, request, monkeypatch):
    """By host, what answers behind the user's proxy. The hosts themselves do not exist."""
    hosts = {}
    for name in ("http_proxy", "HTTP_PROXY", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "")  # so that what abipin exports is undone
    monkeypatch.delenv("ABIPIN_OFFLINE")
    with answering(lambda asked: hosts[asked.headers["Host"].split(".")[0]](asked)) as url:
        if request.param == "pip":
            monkeypatch.setenv("PIP_PROXY", url)
        elif request.param == "conda":
            write_files(user, {"home/.condarc": f"proxy_servers: {{http: '{url}'}}"})
        else:
            names = ("channel", "pypi", "anaconda", "bucket")
            set_proxies(user, {f"http://{name}.invalid": url for name in names} | {"http": DEAD})
        yield hosts


@pytest.mark.slow
def test_rattler_and_micromamba_use_the_proxy(user, proxied):
    make_conda(user / "www/c", "lib", "1.0")
    index_channel(user / "www/c")
    proxied["channel"] = files_in(user / "www")
    url = "http://channel.invalid/c"
    code = "import pathlib, os; from abipin.toolchain.conda import create_environment as create\n"
    code += f"create(pathlib.Path('env').absolute(), ['lib'], [{url!r}]); os._exit(0)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert Path("env/share/lib.txt").read_text() == "1.0"
    command = ["create", "-n", "a", "--override-channels", "-c", url, "lib"]
    assert [each.name for each in Micromamba(user / "mamba", HOST).solve(command)] == ["lib"]


@pytest.mark.slow
def test_twine_rattler_build_and_boto3_use_the_proxy(demo, proxied):
    pypi = proxied["pypi"] = Warehouse()
    anaconda = proxied["anaconda"] = Anaconda("http://anaconda.invalid")
    proxied["bucket"] = lambda request: (200, "<ListBucketResult></ListBucketResult>")
    demo.configure(
        "[destinations.bucket]\nchannel = {kind = 's3', name = 'b', url = 'http://bucket.invalid'}\n"
        "[destinations.there.index]\n"
        "url = 'http://pypi.invalid/legacy/'\nread_url = 'http://pypi.invalid/simple'"
    )
    demo.configure(anaconda.table("there"))
    demo.stage("1.1")
    keys = {"TWINE_PASSWORD": KEY, "ANACONDA_API_KEY": KEY, **S3_KEYS}
    abipin("publish", "--to", "there", cwd=demo.root, env=keys, expect=0)
    assert len(pypi.files) == len(anaconda.files) == 2
    assert demo.destination("bucket").listing(demo.destination("bucket").channel) == []


@pytest.mark.slow
def test_uv_uses_the_proxy(user, proxied, monkeypatch):
    wheel = make_wheel(user / "www", "lib", "1.0", pure=True)
    write_files(user, {"www/index.html": f'<a href="{wheel.name}">{wheel.name}</a>'})
    proxied["pypi"] = files_in(user / "www")
    monkeypatch.setenv("PIP_FIND_LINKS", "http://pypi.invalid/")
    install = ["pip", "install", "--python", sys.executable, "--target", "site", "lib"]
    run_uv(install, from_indexes=True).require("uv")


def build_from(url, demo, builder):
    """Build from an empty channel, which fails for want of Python once that has been read."""
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace("[]", f"['{url}']"))
    wheel = open_artifact(make_wheel(demo.root, "demo-bindings", "1.1"))
    with pytest.raises(AbipinError, match=f"{builder} for .* failed"):
        plan_conda_build(demo.project, CELL, [wheel], builder).run(demo.root / "build.log")


@pytest.fixture
def empty_channel(condas_python, monkeypatch):
    """An answer that keeps the paths that it is asked for."""

    def answer(request):
        answer.paths.append(request.path)
        return (200, {"packages": {}}) if request.path.endswith("/repodata.json") else (404, "")

    answer.paths = []
    program = [condas_python, "-m", "conda", "build"]
    monkeypatch.setattr("abipin.building.conda.conda_build_program", lambda: program)
    return answer


@pytest.mark.slow
@pytest.mark.parametrize("builder", ["rattler-build", "conda-build"])
@pytest.mark.parametrize("proxied", ["by host"], indirect=True)
def test_a_builder_uses_the_proxy(demo, proxied, empty_channel, builder):
    proxied["channel"] = empty_channel
    build_from("http://channel.invalid/c", demo, builder)
    assert "/c/noarch/repodata.json" in empty_channel.paths


@pytest.fixture
def online(user, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.setenv(name, "")
        monkeypatch.setenv(name.upper(), "")
    monkeypatch.delenv("ABIPIN_OFFLINE")
    return user


def test_only_the_host_with_a_proxy_goes_through_it(online, monkeypatch):
    set_proxies(online, {"https://a.corp.invalid": DEAD})
    monkeypatch.setenv("no_proxy", ".corp.invalid, kept.invalid")
    found = proxy_variables("uv", ["https://a.corp.invalid/c", "https://b.invalid", "file:///c"])
    assert (found["https_proxy"], found["HTTPS_PROXY"]) == (DEAD, DEAD)
    assert found["no_proxy"] == "b.invalid,kept.invalid,localhost,127.0.0.1,::1"
    assert not proxy_variables("uv", ["file:///c", "https://127.0.0.1/c"])
    with pytest.warns(AbipinWarning, match="uv will not use the proxy for https://a.corp.invalid"):
        assert not proxy_variables("uv", ["https://b.invalid"])


@pytest.mark.parametrize("more", [{"https": OTHER}, {"https://b.invalid": OTHER}, {}])
def test_proxies_that_a_program_cannot_take_together_are_refused(online, more):
    set_proxies(online, {"https://a.b.invalid": DEAD} | more)
    with pytest.raises(AbipinError, match=r"solver cannot use one proxy for a\.b") as raised:
        Solver(["https://a.b.invalid/c", "https://b.invalid/c"])
    assert "secret" not in str(raised.value)


def test_a_proxy_that_is_no_url_is_not_quoted(online):
    set_proxies(online, {"https://a.invalid": "http://me:secret@127.0.0.1:port"})
    with pytest.raises(AbipinError, match="a proxy's URL is not valid") as raised:
        Solver(["https://a.invalid/c"])
    assert "secret" not in str(raised.value)


@pytest.fixture
def asking(online, monkeypatch):
    """TLS for a server that asks for the certificate in the user's conda settings."""
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    authority.issue_cert("me.invalid").private_key_and_cert_chain_pem.write_to_path("me.pem")
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED
    authority.configure_trust(context)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    for name in ("PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.setenv(name, str(online / "ca.pem"))
    write_files(online, {"root/.condarc": f"client_ssl_cert: {online / 'me.pem'}"})
    return context


@pytest.mark.slow
def test_conda_build_uv_and_boto3_present_condas_certificate(
    demo, user, asking, empty_channel, monkeypatch
):
    with answering(empty_channel, asking) as url:
        build_from(f"{url}/c", demo, "conda-build")
    assert "/c/noarch/repodata.json" in empty_channel.paths
    wheel = make_wheel(user / "www", "lib", "1.0", pure=True)
    with answering(files_in(user / "www"), asking) as url:
        install = ["pip", "install", "--python", sys.executable, "--target", "site"]
        run_uv([*install, f"{url}/{wheel.name}"], from_indexes=True).require("uv")
    with answering(lambda request: (200, "<ListBucketResult></ListBucketResult>"), asking) as url:
        demo.configure(f"[destinations.b]\nchannel = {{kind = 's3', name = 'b', url = '{url}'}}")
        assert demo.destination("b").listing(demo.destination("b").channel) == []


@pytest.mark.slow
def test_a_program_that_takes_no_certificate_says_so(demo, user, asking, empty_channel):
    def explained(program):
        return pytest.warns(AbipinWarning, match=f"{program} cannot present your client cert")

    with answering(empty_channel, asking) as url:
        with explained("the solver"), pytest.raises(NetworkError):
            Solver([f"{url}/c"]).solve(["lib"], HOST)
        with explained("micromamba"), pytest.raises(NetworkError):
            command = ["create", "-n", "a", "--override-channels", "-c", f"{url}/c", "lib"]
            Micromamba(user / "mamba", HOST).run(command)
        with explained("rattler-build"):
            build_from(f"{url}/c", demo, "rattler-build")
        assert not empty_channel.paths
        assert list_packages(f"{url}/c", "lib", HOST) == []
