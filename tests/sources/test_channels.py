"""Reading channels. abipin's listing, its solver and micromamba get the same server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from abipin.auditing.targets import channel_target
from abipin.building.conda import conda_build_program
from abipin.channel.index import index_channel
from abipin.channel.repodata import read_repodata, records_of, scan_repodata
from abipin.channel.sources import channel_files
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.progress import AbipinWarning
from abipin.sources.channels import list_packages
from abipin.sources.refs import PackageRef, Selection, locate
from abipin.sources.repodata_v3 import plain_spec
from abipin.toolchain.conda import create_environment
from abipin.toolchain.micromamba import Micromamba
from support import abipin
from support.packages import HOST, add_package, instructions_for, record, write_files
from support.publishing import make_conda, micromamba_installs, solved
from support.services import answering, files_in

USER = "user-1.0-h_0"
BOTH = {"user": "1.0", "demo-bindings": "1.1"}
CAP = {HOST: instructions_for({f"{USER}.conda": {"depends": ["demo-bindings >=1,<1.1a0"]}})}


@pytest.fixture
def channel(demo, tmp_path, monkeypatch):
    """A folder with only repodata.json, as some indexers leave it."""
    monkeypatch.delenv("ABIPIN_OFFLINE")
    folder = tmp_path / "www/c"
    for version in ("1.0", "1.1"):
        make_conda(folder, "demo-bindings", version)
    make_conda(folder, "user", "1.0", ["demo-bindings >=1,<2"])
    index_channel(folder)
    for path in (*folder.glob("*/*.json"), *folder.glob("*/*.zst")):
        if path.name != "repodata.json":
            path.unlink()
    return folder


def served(channel):
    return json.loads((channel / HOST / "repodata.json").read_text())


def serve(channel, repodata):
    write_files(channel / HOST, {"repodata.json": json.dumps(repodata)})


def assert_all_read(demo, url, micromamba, tmp_path):
    [file] = list_packages(url, "user", HOST)
    assert file.fetch().name == "user"
    target = channel_target(demo.project, url, [HOST], unpatched=True)
    assert [(each.filename, each.location) for each in target.dependents] == [
        (file.filename, file.url)
    ]
    assert create_environment(tmp_path / "env", ["user"], [url]) == BOTH
    assert micromamba_installs(micromamba, url, "user", tmp_path / "mamba") == BOTH


@pytest.mark.slow
def test_a_403_for_what_a_bucket_lacks(demo, channel, micromamba, tmp_path):
    def as_a_bucket(request):
        answer = files_in(channel.parent)(request)
        return (403, "") if answer[0] == 404 else answer

    with answering(as_a_bucket) as url:
        assert_all_read(demo, f"{url}/c", micromamba, tmp_path)
        audit = ("audit", "--channel", f"{url}/c")
        assert "name the ones to read" in abipin(*audit, cwd=demo.root, expect=2).stderr
        assert "user" in abipin(*audit, "--platform", HOST, cwd=demo.root).stdout


def forbidding(channel, part, status=403):
    served = files_in(channel.parent)
    return answering(lambda request: (status, "") if part in request.path else served(request))


@pytest.fixture
def with_noarch(channel):
    make_conda(channel, "pure", "1.0", subdir="noarch")
    index_channel(channel)
    return channel


@pytest.fixture(scope="session")
def conda():
    return conda_build_program()[:-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("subdir", "going_on"), [("absent", {"conda", "mamba"}), (HOST, {"mamba"}), ("noarch", set())]
)
def test_only_micromamba_goes_on_after_a_403_and_only_for_a_platform(
    conda, micromamba, with_noarch, tmp_path, subdir, going_on
):
    env = os.environ | {"HOME": str(tmp_path), "CONDA_PKGS_DIRS": str(tmp_path / "pkgs")}
    env["MAMBA_ROOT_PREFIX"] = str(tmp_path / "mamba")
    with forbidding(with_noarch, f"/{subdir}/") as url:
        create = ["create", "-yp", "./e", "--dry-run", "--override-channels", "-c", f"{url}/c"]
        for name, program in {"conda": conda, "mamba": [micromamba]}.items():
            done = subprocess.run([*program, *create, "pure"], env=env, capture_output=True)
            assert (done.returncode == 0) == (name in going_on), done.stderr
            assert name in going_on or b"403" in done.stderr


@pytest.mark.parametrize(("subdir", "status"), [("noarch", 403), (HOST, 403), (HOST, 401)])
def test_a_refusal_of_repodata_is_never_taken_for_its_absence(with_noarch, subdir, status):
    with forbidding(with_noarch, f"/{subdir}/", status) as url:
        for name in ("user", "pure"):
            with pytest.raises(NetworkError, match=f"{subdir}/repodata.json was refused"):
                list_packages(f"{url}/c", name, HOST)
        with pytest.raises(
            NetworkError, match=f"{subdir}/repodata.json was refused .HTTP {status}"
        ):
            channel_files(f"{url}/c")


def test_a_forbidden_channel_of_pre_releases_does_not_stop_a_build(demo, channel):
    with forbidding(channel, "-rc") as url:
        demo.configure(
            f"[destinations.p]\nchannel = {{kind = 'prefix', name = 'c', url = '{url}'}}"
        )
        with pytest.warns(AbipinWarning, match="the channel of pre-releases"):
            assert len(demo.destination("p").published().entries) == 2
        demo.stage("1.1.1rc1")
        with pytest.raises(NetworkError, match="403"):
            demo.deploy("1.1.1rc1", "p", dry_run=True)


@pytest.mark.slow
def test_build_to_goes_on_with_a_warning(build_project, tmp_path):
    (tmp_path / "www/c").mkdir(parents=True)
    index_channel(tmp_path / "www/c")
    with forbidding(tmp_path / "www/c", "-rc") as url:
        build_project.configure(
            f"[destinations.p]\nchannel = {{kind = 'prefix', name = 'c', url = '{url}'}}"
        )
        source = ("--from", build_project.source("1.0.0"), "--native")
        done = build_project.run("build", "1.0.0", *source, "--kind", "wheel", "--to", "p")
    assert "passing over the channel of pre-releases" in done.stderr


@pytest.mark.slow
def test_packages_at_a_base_url(demo, channel, micromamba, tmp_path):
    with answering(files_in(channel.parent)) as url:
        (channel.parent / "pool").mkdir()
        for package in channel.glob("*/*.conda"):
            shutil.move(package, channel.parent / "pool")
        serve(
            channel, served(channel) | {"info": {"base_url": f"{url}/pool"}, "repodata_version": 2}
        )
        assert_all_read(demo, f"{url}/c", micromamba, tmp_path)


@pytest.mark.parametrize(
    ("base_url", "expected"),
    [("../../pool/", "{login}/pool"), ("{url}/pool", "{login}/pool"), ("http://b/p", "http://b/p")],
)
def test_a_login_follows_a_base_url_only_on_its_own_server(demo, channel, base_url, expected):
    with answering(files_in(channel.parent)) as url:
        login = url.replace("//", "//me:password@")
        serve(channel, served(channel) | {"info": {"base_url": base_url.format(url=url)}})
        [file] = list_packages(f"{login}/c", "user", HOST)
    assert file.url == f"{expected.format(login=login)}/{USER}.conda"


def test_a_destination_finds_its_packages_at_a_base_url(demo, channel):
    with answering(files_in(channel.parent)) as url:
        serve(channel, served(channel) | {"info": {"base_url": "/pool"}})
        demo.configure(
            f"[destinations.p]\nchannel = {{kind = 'prefix', name = 'c', url = '{url}'}}"
        )
        there = demo.destination("p").channel
        there.unpatched([HOST])
    assert there.locate(HOST, "a.conda") == f"{url}/pool/a.conda"


@pytest.mark.slow
def test_a_login_in_netrc(demo, channel, micromamba, tmp_path, monkeypatch):
    def private(request):
        return files_in(channel.parent)(request) if request.login == "me:secret" else (401, "")

    write_files(tmp_path / "mamba", {".netrc": "machine 127.0.0.1 login me password secret\n"})
    with answering(private) as url:
        with pytest.raises(NetworkError, match="401"):
            list_packages(f"{url}/c", "user", HOST)
        monkeypatch.setenv("HOME", str(tmp_path / "mamba"))
        assert_all_read(demo, f"{url}/c", micromamba, tmp_path)
        monkeypatch.setenv("PATH", str(Path(micromamba).parent), prepend=os.pathsep)
        trial = Micromamba(tmp_path / "trial", HOST)
        assert trial.run(["create", "-n", "t", "--override-channels", "-c", f"{url}/c", "user"]).ok


@pytest.fixture
def with_v3(channel):
    repodata = served(channel)
    user = repodata["packages.conda"].pop(f"{USER}.conda")
    user["depends"] = ['demo-bindings[version=">=1,<2"]']
    repodata["info"]["repodata_revisions"] = {"v3": {"n_packages": 1, "message": "Upgrade"}}
    serve(channel, repodata | {"v3": {"conda": {USER: user}, "tar.bz2": {}, "whl": {}}})
    return channel


def test_a_dependent_under_v3_is_listed_and_audited_as_the_solver_sees_it(demo, with_v3):
    assert solved(with_v3, "user") == BOTH
    assert [file.filename for file in list_packages(with_v3, "user", HOST)] == [f"{USER}.conda"]
    [user] = channel_target(demo.project, str(with_v3), [], unpatched=True).dependents
    assert user.requires == ("demo-bindings >=1,<2",)
    assert f"{USER}.conda" in dict(records_of(scan_repodata(with_v3 / HOST / "repodata.json")))


def test_a_record_under_v3_is_patched_and_stays_there(with_v3):
    index_channel(with_v3, CAP)
    repodata = served(with_v3)
    assert f"{USER}.conda" not in repodata["packages.conda"]
    assert repodata["v3"]["conda"][USER]["depends"] == ['demo-bindings[version=">=1,<1.1a0"]']
    assert solved(with_v3, "user")["demo-bindings"] == "1.0"
    assert not index_channel(with_v3)
    index_channel(with_v3, {HOST: instructions_for(remove=[f"{USER}.conda"])})
    revision = served(with_v3)["info"]["repodata_revisions"]["v3"]
    assert (revision["n_packages"], revision["message"]) == (0, "Upgrade")


@pytest.mark.parametrize(
    ("entry", "plain"),
    [
        ("a[version=2]", "a 2"),
        ("""python_abi[version="3.12.*", build='*_cp312']""", "python_abi 3.12.* *_cp312"),
        ("a[build=py*]", "a * py*"),
        ('a[version=">=1",when=__unix]', 'a[version=">=1",when=__unix]'),
        ("a[version=2,build_number=0]", "a[version=2,build_number=0]"),
    ],
)
def test_a_spec_is_respelt_only_if_nothing_is_lost(entry, plain):
    assert plain_spec(entry) == plain


@pytest.mark.parametrize("text", ["", "{}", '{"info": {"subdir": "noarch"}}'])
def test_repodata_may_be_empty(demo, channel, text):
    path = write_files(channel / "noarch", {"repodata.json": text}) / "repodata.json"
    assert not [*records_of(read_repodata(path)), *records_of(scan_repodata(path))]
    assert len(list_packages(channel, "user", HOST)) == 1
    assert len(channel_target(demo.project, str(channel), [], unpatched=True).dependents) == 1
    assert not text or solved(channel, "user") == BOTH  # rattler takes no file of no bytes


def test_a_compressed_file_of_no_bytes_is_cut_off(tmp_path):
    with pytest.raises(AbipinError, match="truncated"):
        read_repodata(write_files(tmp_path, {"r.json.zst": ""}) / "r.json.zst")


def test_the_time_of_indexing_is_set_once(channel, tmp_path):
    def times():
        return {name: each.get("indexed_timestamp") for name, each in records_of(served(channel))}

    repodata = served(channel)
    del repodata["packages.conda"]["demo-bindings-1.0-h_0.conda"]["indexed_timestamp"]
    repodata["packages.conda"][f"{USER}.conda"]["indexed_timestamp"] = 12345  # another indexer's
    serve(channel, repodata)
    before = times()
    newcomer = make_conda(channel, "other", "1.0")
    index_channel(channel, {HOST: instructions_for(remove=[f"{USER}.conda"])})
    before[newcomer.name] = times()[newcomer.name]
    assert before[newcomer.name] > before["demo-bindings-1.1-h_0.conda"]
    for package in channel.glob("*/*.conda"):
        package.touch()
    index_channel(channel, CAP)
    assert times() == before


def test_a_noarch_package_fits_only_the_pythons_that_it_requires(tmp_path):
    add_package(tmp_path, record("pure", depends=["python >=3.10.2,<3.13"], subdir="noarch"))
    index_channel(tmp_path)
    [file] = list_packages(str(tmp_path), "pure", HOST)
    pythons = ("3.9", "3.10", "3.12", "3.13t", None)
    assert [each for each in pythons if file.fits(HOST, each)] == ["3.10", "3.12", None]
    with pytest.raises(NotFoundError, match=r"use a Python >=3\.10\.2,<3\.13"):
        locate(PackageRef("conda", "pure", "1.0"), Selection("3.9", channels=(str(tmp_path),)))
