"""Recipe tests and installs, on packages that need no compiler."""

import socket

import pytest

import provider_support as provider
from abipin.artifacts.artifact import open_artifact
from abipin.artifacts.history import History
from abipin.build.conda import plan_conda_build
from abipin.channel.index import index_channel
from abipin.errors import AbipinError
from abipin.process import network_jail
from abipin.toolchain.conda import create_environment
from abipin.trials.contents import check_binaries
from abipin.trials.run import try_package
from build_support import CELL

IMPORTS = '[lines.1.recipe]\nimports = ["tiny"]\n'


def wheel_of(folder, code="", name=provider.BINARIES, requires=()):
    headers = [f"Requires-Dist: {text}" for text in requires]
    files = {"tiny/__init__.py": code} if name == provider.BINARIES else {}
    return open_artifact(provider.write_wheel(folder, name, "1.0.0", headers=headers, files=files))


def packaged(workshop, *wheels):
    project = workshop.configure(IMPORTS).project
    return plan_conda_build(project, CELL, wheels, "rattler-build").run(workshop.dist / "log")


def tried(workshop, *packages):
    history = History(workshop.project, {})
    checks = try_package(packages, CELL.python, history, [], lambda activity: None)
    return {check.name: check for check in checks}


@pytest.mark.slow
def test_a_namesake_in_the_shared_cache_cannot_pass_for_a_broken_package(workshop, tmp_path):
    (good,) = packaged(workshop, wheel_of(tmp_path / "good"))
    (broken,) = packaged(workshop, wheel_of(tmp_path / "broken", "raise ImportError('broken')"))
    assert good.path.name == broken.path.name
    channel = tmp_path / "channel"
    (channel / CELL.platform).mkdir(parents=True)
    (channel / CELL.platform / good.path.name).write_bytes(good.path.read_bytes())
    index_channel(channel)
    create_environment(tmp_path / "downstream", [good.name], [channel, "conda-forge"])

    failed = tried(workshop, broken)["recipe tests"]
    assert failed.status == "failed"
    assert failed.detail.startswith("ImportError: broken\n$ ")


@pytest.mark.slow
def test_recipe_tests_get_no_token_and_no_network(workshop, tmp_path, monkeypatch):
    if not network_jail():
        pytest.skip("this system cannot take the network from a process")
    monkeypatch.setenv("UPLOAD_TOKEN", "not for packages")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""if True:
            import os, socket
            assert "UPLOAD_TOKEN" not in os.environ
            assert socket.socket().connect_ex({server.getsockname()!r}) != 0
        """
        checks = tried(workshop, *packaged(workshop, wheel_of(tmp_path, code)))
    assert checks["recipe tests"].status == "passed", checks["recipe tests"].detail
    assert checks["consumers"].status == "skipped"


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "conda"])
def test_a_metapackage_that_the_channel_cannot_serve_is_a_warning(workshop, tmp_path, kind):
    requires = [f"{provider.BINARIES}~=1.0.0", "packaging>=9999"]
    packages = [wheel_of(tmp_path), wheel_of(tmp_path, name=provider.NAME, requires=requires)]
    packages = packaged(workshop, *packages) if kind == "conda" else packages
    (check,) = tried(workshop, *packages).values()
    assert check.status == "warning" and "packaging" in check.detail
    assert any("9999" in text for text in packages[1].requires)


@pytest.mark.slow
def test_binaries_that_cannot_be_installed_do_not_pass(workshop, tmp_path):
    with pytest.raises(AbipinError, match="cannot be installed, so it cannot be tried"):
        tried(workshop, wheel_of(tmp_path, requires=["packaging>=9999"]))


def test_a_changed_binary_is_noticed(own_cache, tmp_path):
    def with_binary(data):
        files = {"tiny/core.so": data}
        return open_artifact(provider.write_wheel(tmp_path / data, "tiny", "1", files=files))

    assert check_binaries(with_binary("a"), with_binary("a"))[0].status == "passed"
    assert (
        "tiny/core.so is not as in" in check_binaries(with_binary("a"), with_binary("b"))[0].detail
    )
