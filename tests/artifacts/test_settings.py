"""The user's conda settings, against what conda makes of them, and proxies for every client."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from abipin.artifacts.channels import channel_url, channel_urls, list_packages
from abipin.artifacts.condarc import conda_settings
from abipin.building.conda import conda_build_program
from abipin.channel.index import index_channel
from abipin.errors import AbipinError
from abipin.toolchain.micromamba import Micromamba
from support import abipin
from support.packages import HOST, write_files
from support.publishing import make_conda
from support.servers import S3_KEYS
from support.services import KEY, Anaconda, Warehouse, answering, files_in

# Weakest first. Those of the whole system are left out, since a test may not write there.
PLACES = (
    *("root/.condarc", "root/condarc.d/a.yml", "root/condarc.d/b.yaml", "xdg/conda/condarc"),
    *("home/.config/conda/condarc.d/a.yml", "home/.conda/condarc", "home/.condarc"),
    *("prefix/.condarc", "chosen.yml"),
)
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
    assert [file.version for file in list_packages("defaults", "lib", HOST)] == ["1", "2"]
    with pytest.raises(AbipinError, match="several channels"):
        channel_url("defaults")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("a: b\nchannel_alias: 'http://me:secret@host\n", r"chosen.yml:\d: not valid YAML"),
        ("- a", "not a YAML mapping"),
        ("custom_channels: [a]", "custom_channels is not a mapping"),
        ("mirrored_channels: {a: b}", "an entry of mirrored_channels is not a list"),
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


@pytest.fixture(params=["pip", "conda"])
def proxied(user, request, monkeypatch):
    """By host, what answers behind the user's proxy. The hosts themselves do not exist."""
    hosts = {}
    for name in ("http_proxy", "HTTP_PROXY", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.setenv(name, "")  # so that what abipin exports is undone
    monkeypatch.delenv("ABIPIN_OFFLINE")
    with answering(lambda asked: hosts[asked.headers["Host"].split(".")[0]](asked)) as url:
        if request.param == "pip":
            monkeypatch.setenv("PIP_PROXY", url)
        else:
            write_files(user, {"home/.condarc": f"proxy_servers: {{http: '{url}'}}"})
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
