import json
import shlex
import subprocess
import sys
import venv

import pytest

from abipin.channel.index import index_channel
from abipin.platforms import host_python
from abipin.process import run_foreign
from abipin.toolchain.environments import throwaway_environment
from support import abipin, abipin_json, error_line
from support.packages import HOST, add_conda, build_wheel, distribution, write_files

pytestmark = pytest.mark.slow

SITE = f"lib/python{host_python()}/site-packages"


@pytest.fixture
def prefix(offline, tmp_path):
    venv.create(tmp_path / "my env", symlinks=True)
    return tmp_path / "my env"


def install(prefix, name, version, files, requires=()):
    write_files(prefix / SITE, distribution(name, version, files, requires))


def test_the_command_that_it_prints_fixes_the_environment(prefix, toy, tmp_path, monkeypatch):
    install(prefix, "toy", "2.0", toy["toy", "2.0"])
    install(prefix, "user", "1.0", toy["user", "1.0"], ["toy"])
    raised = run_foreign([prefix / "bin/python", "-c", "import user"], timeout=60).last_line
    without_index = abipin("doctor", prefix, expect=1).stdout
    assert raised in without_index
    assert "No fix was found" in without_index and "To fix it" not in without_index

    build_wheel(tmp_path / "wheels", "toy", "1.0", toy["toy", "1.0"])
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    [remedy] = abipin_json("doctor", prefix, expect=1)["remedies"]
    assert remedy["checked"]
    subprocess.run([sys.executable, "-m", *shlex.split(remedy["command"])], check=True)
    said = abipin("doctor", env={"VIRTUAL_ENV": prefix}, expect=0).stdout
    assert said.startswith("No break found") and "1 consumer and provider pair" in said


def test_conda_packages_get_a_conda_command(prefix, toy, tmp_path):
    channel = tmp_path / "channel"
    add_conda(channel, "toy-lib", "2.0", files=toy["toy", "2.0"])
    index_channel(channel)
    for name, version, files in (
        ("toy-lib", "1.0", toy["toy", "1.0"]),
        ("user", "2.0", toy["user", "2.0"]),
    ):
        write_files(prefix / SITE, files)
        record = {"name": name, "version": version, "files": [f"{SITE}/{path}" for path in files]}
        record["url"] = f"{channel.as_uri()}/{HOST}/{name}.conda"
        write_files(prefix / "conda-meta", {f"{name}.json": json.dumps(record).encode()})
    [remedy] = abipin_json("doctor", prefix, expect=1)["remedies"]
    assert shlex.split(remedy["command"]) == [
        "conda",
        "install",
        "--yes",
        "--prefix",
        str(prefix),
        *("-c", channel.as_uri()),
        "toy-lib==2.0",
    ]


def test_an_absent_provider_is_a_fault_only_if_it_is_required(prefix, toy):
    install(prefix, "user", "1.0", toy["user", "1.0"], ["toy; extra == 'fast'"])
    abipin("doctor", prefix, expect=0)
    install(prefix, "user", "1.0", toy["user", "1.0"], ["toy"])
    assert "No module named 'toy'" in abipin("doctor", prefix, expect=1).stdout


def test_what_cannot_be_read_or_imported_does_not_pass(prefix, toy):
    install(
        prefix, "toy", "1.0", toy["toy", "1.0"] | {"toy/__init__.py": b"raise OSError('no GPU')"}
    )
    install(prefix, "user", "1.0", toy["user", "1.0"])
    write_files(prefix / SITE, {"stray.so": b"damaged"})
    pairs = abipin_json("doctor", prefix, expect=2)["pairs"]
    assert [(pair["consumer"], pair["verdict"]) for pair in pairs] == [
        ("stray", "unknown"),
        ("user", "unknown"),
    ]
    text = abipin("doctor", prefix, "--package", "User", expect=2).stdout
    assert "no GPU" in text and "To settle it, run the tests of user." in text


def test_bad_input_gets_one_line(prefix, tmp_path):
    assert "has no Python" in error_line("doctor", tmp_path)
    assert "has no package" in error_line("doctor", prefix, "--package", "absent")


@pytest.mark.parametrize(("bindings", "code"), [("13.5.1", 0), ("13.4.4", 2), ("13.0.3", 1)])
def test_cuda_core_passes_only_where_it_imports(bindings, code):
    with throwaway_environment("3.11") as environment:
        environment.install(["cuda-core==1.3.1", f"cuda-bindings=={bindings}"])
        real = run_foreign([environment.python, "-c", "import cuda.core"], timeout=60)
        printed = abipin("doctor", environment.prefix, expect=code).stdout
    assert real.ok == (code == 0)
    # The fix stays in the installed major, and passes over what cuda-core would refuse.
    assert ("cuda-bindings==13.5." in printed) == (code != 0)
    assert "cuda-bindings==13.4" not in printed and "cuda-bindings==12" not in printed


def test_rmm_with_the_release_that_lost_its_functions():
    with throwaway_environment("3.10") as environment:
        environment.install(["rmm-cu12==24.12.0", "cuda-python==12.6.1"], dependencies=False)
        printed = abipin("doctor", environment.prefix, expect=1).stdout
    assert "module 'cuda.ccudart' has no attribute '__pyx_capi__'" in printed
    assert " cuda-python==12.6.0" in printed
