"""Recipe tests and installs, on packages that need no compiler."""

import socket

import pytest

import provider_support as provider
from abipin.artifacts.artifact import open_artifact
from abipin.build.conda import plan_conda_build
from abipin.channel.index import index_channel
from abipin.errors import AbipinError
from abipin.process import network_jail
from abipin.toolchain.conda import create_environment
from abipin.trials.contents import check_binaries
from abipin.trials.exports import check_exports
from abipin.trials.run import try_package
from build_support import CELL
from channel_support import add_package, record

IMPORTS = '[lines.1.recipe]\nimports = ["tiny"]\n'


def wheel_of(folder, code="", name=provider.BINARIES, requires=()):
    headers = [f"Requires-Dist: {text}" for text in requires]
    files = {"tiny/__init__.py": code} if name == provider.BINARIES else {}
    return open_artifact(provider.write_wheel(folder, name, "1.0.0", headers=headers, files=files))


def packaged(workshop, *wheels, extra=""):
    project = workshop.configure(IMPORTS + extra).project
    return plan_conda_build(project, CELL, wheels, "rattler-build").run(workshop.dist / "log")


def tried(workshop, *packages):
    checks = try_package(workshop.project, packages, CELL.python, [])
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


USES_A_LIBRARY = """
[smoke_test]
libraries = ["{0}*"]
code = "import ctypes; ctypes.CDLL('{0}')"
"""


@pytest.mark.slow
def test_the_smoke_test_passes_only_with_the_lines_run_requirements(workshop, tmp_path):
    smoke = USES_A_LIBRARY.format("libsnappy.so.1")
    checks = tried(
        workshop, *packaged(workshop, wheel_of(tmp_path), extra=f'run = ["snappy"]{smoke}')
    )
    assert {check.status for check in checks.values()} == {"passed", "skipped"}
    assert "with its own libsnappy.so.1" in checks["smoke test"].detail
    checks = tried(workshop, *packaged(workshop, wheel_of(tmp_path), extra=smoke))
    assert checks["smoke test"].status == "failed"


@pytest.mark.slow
def test_a_library_of_the_machine_does_not_pass_for_the_environments(workshop, tmp_path):
    check = tried(workshop.configure(USES_A_LIBRARY.format("libm.so.6")), wheel_of(tmp_path))
    assert check["smoke test"].status == "failed"
    assert "which its environment does not hold" in check["smoke test"].detail


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "conda"])
def test_a_library_that_is_not_to_be_had_is_a_warning_and_no_pass(workshop, tmp_path, kind):
    smoke, package = '\n[smoke_test]\ncode = "import tiny"\n', wheel_of(tmp_path)
    if kind == "conda":
        [package] = packaged(workshop, package, extra=f'run = ["snappy >=9999"]{smoke}')
    else:
        workshop.configure(f'library_wheels = ["packaging>=9999"]{smoke}')
    checks = tried(workshop, package)
    assert (checks["installs"].status, checks["smoke test"].status) == ("warning", "warning")
    assert "9999" in checks["installs"].detail
    if kind == "conda":
        assert checks["exports solve"].status == "warning"
        assert checks["recipe tests"].status == "passed"


def test_an_export_that_cannot_be_installed_fails(own_cache, tmp_path):
    def exporting(**kinds):
        channel = tmp_path / str(len(str(kinds)))
        path = add_package(channel, record("lib", subdir=CELL.platform), run_exports=kinds)
        index_channel(channel)
        return check_exports([open_artifact(path)], [channel], is_installable=True)

    assert exporting(weak=["lib >=1.0"], weak_constrains=["meta >=1.0"]).status == "passed"
    failed = exporting(weak=["lib >=1.0", "meta >=1.0"])
    assert failed.status == "failed"
    assert "meta >=1.0" in failed.detail.partition("cannot be installed")[2]
