"""Recipe tests and installs, on packages that need no compiler."""

import itertools
import json
import re
import socket
from dataclasses import replace

import pytest
from packaging.version import Version

from abipin.building.conda import plan_conda_build
from abipin.channel.index import index_channel
from abipin.config.load import load_project
from abipin.errors import AbipinError
from abipin.packages.package import open_artifact
from abipin.pipeline.trial_sources import install_options
from abipin.process import network_jail
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.toolchain.conda import create_environment
from abipin.trials.installs import (
    InstallOptions,
    MetapackageWaits,
    conda_environment,
    install_command,
)
from abipin.trials.packages import check_binaries, check_everywhere, check_exports
from abipin.trials.run import try_package
from support import provider
from support.building import CELL
from support.emulators import emulator
from support.packages import PURE, add_package, build_wheel, record, write_files

IMPORTS = '[lines.1.recipe]\nimports = ["tiny"]\n'


def wheel_of(folder, code="", name=provider.BINARIES, requires=()):
    headers = [f"Requires-Dist: {text}" for text in requires]
    files = {"tiny/__init__.py": code} if name == provider.BINARIES else {}
    return open_artifact(build_wheel(folder, name, "1.0.0", files, headers=headers, tag=PURE))


def packaged(build_project, *wheels, extra=""):
    project = build_project.configure(IMPORTS + extra).project
    return plan_conda_build(project, CELL, wheels, "rattler-build").run(build_project.dist / "log")


def tried(build_project, *packages):
    checks = try_package(build_project.project, packages, CELL.python, [])
    return {check.name: check for check in checks}


@pytest.mark.slow
def test_a_namesake_in_the_shared_cache_cannot_pass_for_a_broken_package(build_project, tmp_path):
    (good,) = packaged(build_project, wheel_of(tmp_path / "good"))
    (broken,) = packaged(
        build_project, wheel_of(tmp_path / "broken", "raise ImportError('broken')")
    )
    assert good.path.name == broken.path.name
    channel = tmp_path / "channel"
    (channel / CELL.platform).mkdir(parents=True)
    (channel / CELL.platform / good.path.name).write_bytes(good.path.read_bytes())
    index_channel(channel)
    create_environment(tmp_path / "downstream", [good.name], [channel, "conda-forge"])

    failed = tried(build_project, broken)["recipe tests"]
    assert failed.status == "failed"
    assert failed.detail.startswith("ImportError: broken\n$ ")


@pytest.mark.slow
def test_recipe_tests_get_no_token_and_no_network(build_project, tmp_path, monkeypatch):
    if not network_jail():
        pytest.skip("this system cannot take the network from a process")
    monkeypatch.setenv("UPLOAD_TOKEN", "not for packages")
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"""if True:
            import os, socket
            assert "UPLOAD_TOKEN" not in os.environ
            assert socket.socket().connect_ex({server.getsockname()!r}) != 0
        """
        checks = tried(build_project, *packaged(build_project, wheel_of(tmp_path, code)))
    assert checks["recipe tests"].status == "passed", checks["recipe tests"].detail
    assert checks["consumers"].status == "skipped"


def with_metapackage(folder, *requires):
    requires = [f"{provider.BINARIES}~=1.0.0", *requires]
    return [wheel_of(folder), wheel_of(folder, name=provider.NAME, requires=requires)]


@pytest.mark.slow
def test_a_metapackage_installs_once_its_destination_has_the_requirement(build_project, tmp_path):
    wheels = with_metapackage(tmp_path, "abipin-sibling>=1")
    packages = packaged(build_project, *wheels)
    out = OutputDir(tmp_path / "with a space")

    def tried_there(files):
        options = install_options(Destination(build_project.project, out), files)
        return try_package(build_project.project, files, CELL.python, [], options=options)[0]

    with pytest.raises(AbipinError, match=r"cannot be installed.*abipin-sibling") as refused:
        tried_there(wheels)
    assert not isinstance(refused.value, MetapackageWaits)
    with pytest.raises(MetapackageWaits, match="abipin-sibling"):
        tried_there(packages)

    add_package(out.channel, record("abipin-sibling", subdir=CELL.platform))
    index_channel(out.channel)
    sibling = build_wheel(out.simple / "abipin-sibling", "abipin-sibling", "1.0", {}, tag=PURE)
    sibling.with_name("index.html").write_text(f'<a href="{sibling.name}">{sibling.name}</a>')
    assert tried_there(wheels).status == tried_there(packages).status == "passed"


@pytest.mark.slow
def test_a_metapackage_does_not_wait_for_what_its_recipe_got_wrong(build_project, tmp_path):
    extra = 'metapackage_run = ["zlib >=999"]'
    packages = packaged(build_project, *with_metapackage(tmp_path), extra=extra)
    with pytest.raises(AbipinError, match=r"cannot be installed, so it cannot be tried.*999"):
        tried(build_project, *packages)


@pytest.mark.slow
def test_binaries_that_cannot_be_installed_do_not_pass(build_project, tmp_path):
    with pytest.raises(AbipinError, match="cannot be installed, so it cannot be tried"):
        tried(build_project, wheel_of(tmp_path, requires=["packaging>=9999"]))


def test_a_changed_binary_is_noticed(tmp_path):
    def with_binary(data):
        files = {"tiny/core.so": data}
        return open_artifact(build_wheel(tmp_path / data, "tiny", "1", files, tag=PURE))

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
def test_the_smoke_test_passes_only_with_the_lines_run_requirements(build_project, tmp_path):
    smoke = USES_A_LIBRARY.format("libsnappy.so.1")
    checks = tried(
        build_project,
        *packaged(build_project, wheel_of(tmp_path), extra=f'run = ["snappy"]{smoke}'),
    )
    assert {check.status for check in checks.values()} == {"passed", "skipped"}
    assert "with its own libsnappy.so.1" in checks["smoke test"].detail
    checks = tried(build_project, *packaged(build_project, wheel_of(tmp_path), extra=smoke))
    assert checks["smoke test"].status == "failed"


@pytest.mark.slow
def test_a_failed_smoke_test_refuses_the_release(site):
    site.configure(USES_A_LIBRARY.format("libabsent.so.1"))
    refused = site.run("build", "1.0.0", "--from", site.wheels("1.0.0"), "--kind=wheel", expect=1)
    assert re.search(r"failed 'smoke test': .*libabsent", refused.stderr)
    site.publish("1.0.0", expect=2)
    assert not site.offered_wheels()


@pytest.mark.slow
def test_a_library_of_the_machine_does_not_pass_for_the_environments(build_project, tmp_path):
    check = tried(build_project.configure(USES_A_LIBRARY.format("libm.so.6")), wheel_of(tmp_path))
    assert check["smoke test"].status == "failed"
    assert "which its environment does not hold" in check["smoke test"].detail


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wheel", "conda"])
def test_a_library_that_is_not_to_be_had_stops_the_release(build_project, tmp_path, kind):
    package = wheel_of(tmp_path)
    if kind == "conda":
        [package] = packaged(build_project, package, extra='run = ["zlib >=9999"]')
    else:
        build_project.configure('library_wheels = ["packaging>=9999"]')
    with pytest.raises(AbipinError, match=r"cannot be installed, so it cannot be tried.*9999"):
        tried(build_project, package)


def test_the_printed_pip_command_has_what_a_release_needs_and_does_not_declare():
    def command(version):
        return install_command(load_project(), Version(version), "wheel", "url", ["cuda-python"])

    assert 'pywin32; sys_platform == "win32"' in command("11.7.1")
    assert not any("pywin32" in word for word in command("11.8.7"))


def test_an_export_that_cannot_be_installed_fails(tmp_path):
    def exporting(**kinds):
        channel = tmp_path / str(len(str(kinds)))
        path = add_package(channel, record("lib", subdir=CELL.platform), run_exports=kinds)
        index_channel(channel)
        return check_exports([open_artifact(path)], [channel])

    assert exporting(weak=["lib >=1.0"], weak_constrains=["meta >=1.0"]).status == "passed"
    failed = exporting(weak=["lib >=1.0", "meta >=1.0"])
    assert failed.status == "failed"
    assert "meta >=1.0" in failed.detail.partition("cannot be installed")[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "is_tried"),
    [('"only-here"', True), ('"only-here", "zlib >=999"', False), ('"nowhere"', False)],
)
def test_an_emulated_platform_is_spared_only_the_libraries_that_a_mirror_has_elsewhere(
    build_project, tmp_path, run, is_tried
):
    emulator("linux-aarch64")
    mirror = tmp_path / "mirror"
    add_package(mirror, record("only-here", subdir=CELL.platform))
    index_channel(mirror)
    project = build_project.configure(f"[lines.1.recipe]\nrun = [{run}]").project
    channels = (mirror.as_uri(), *project.provider.channels)
    project = replace(project, provider=replace(project.provider, channels=channels))
    depends = [f"python {CELL.python}.*", *json.loads(f"[{run}]")]
    index = record(provider.BINARIES, "1.0.0", depends, subdir="linux-aarch64")
    package = open_artifact(add_package(tmp_path / "built", index))
    if is_tried:
        installs = try_package(project, [package], CELL.python, [])[0]
        assert installs.status == "warning" and "without only-here" in installs.detail
    else:
        with pytest.raises(AbipinError, match="cannot be installed, so it cannot be tried"):
            try_package(project, [package], CELL.python, [])


@pytest.mark.parametrize(
    ("requires", "pythons", "status", "said"),
    [
        ("anywhere", ["3.11", "3.12"], "passed", "in 4 cells"),
        ("for-windows", ["3.12"], "failed", "were found for for-windows"),
        ("for-new", ["3.12", "3.11"], "failed", "on linux-64, Python 3.11"),
        ("anywhere", ["3.9", "3.10"], "warning", "for linux-64, Python 3.10; win-64, Python 3.10,"),
    ],
)
def test_a_noarch_package_is_solved_for_in_every_cell(tmp_path, requires, pythons, status, said):
    channel, platforms = tmp_path / "channel", ["linux-64", "win-64"]
    for platform, python in itertools.product(platforms, ("3.11", "3.12")):
        add_package(channel, record("python", f"{python}.1", build="0_cpython", subdir=platform))
    add_package(channel, record("anywhere", subdir="noarch"))
    add_package(channel, record("for-new", depends=["python >=3.12"], subdir="noarch"))
    add_package(channel, record("for-windows", subdir="win-64"))
    index_channel(channel)
    settings = f'[provider]\nname = "lib"\nchannels = ["{channel.as_uri()}"]\n'
    settings += f"[lines.1]\npythons = {pythons}\nplatforms = {platforms}"
    project = load_project(write_files(tmp_path, {"abipin.toml": settings}))
    own = record("lib", depends=["python >=3.10", requires], subdir="noarch")
    [check] = check_everywhere(project, open_artifact(add_package(tmp_path / "own", own)), None)
    assert check.status == status and said in check.detail


@pytest.mark.slow
def test_an_environment_vouches_only_for_specs_that_admit_its_own_package(build_project, tmp_path):
    (package,) = packaged(build_project, wheel_of(tmp_path))
    with conda_environment(build_project.project, [package], InstallOptions()) as environment:
        assert environment.meets([f"{package.name} >=1.0.0,<2"])
        for spec in (f"{package.name} >=1.1", f"{package.name} 1.0.0 other", "python"):
            assert not environment.meets([package.name, spec])
