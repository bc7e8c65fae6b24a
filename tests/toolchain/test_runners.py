"""Programs of other platforms, run under qemu-user and Wine."""

import os
import socket
import time
import uuid
from pathlib import Path

import pytest

from abipin.errors import EmulatorError
from abipin.process import network_jail
from abipin.toolchain.environments import throwaway_environment
from abipin.toolchain.runners import can_run, runner_for
from support.emulators import EMULATED, emulator


@pytest.fixture(scope="module", params=EMULATED)
def environment(request):
    with throwaway_environment("3.12", emulator(request.param).platform) as made:
        yield made


def python(environment, code, timeout=60, env=None):
    return environment.runner.run([environment.python, "-I", "-c", code], timeout=timeout, env=env)


def processes_with(marker):
    """The live processes that have `marker` among their environment's values."""
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [path.parent.name] if marker.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.long
def test_it_is_the_platforms_python_with_its_own_packages_and_can_start_itself(environment):
    (environment.site_packages / "ünï.py").write_text("import ctypes, platform, ssl")
    inner = "import ünï; print(ünï.platform.machine())"
    done = python(
        environment, f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"
    )
    expected = {"linux-aarch64": "aarch64\n", "win-64": "AMD64\n"}[environment.runner.platform]
    assert done.stdout == expected, done.stderr


@pytest.mark.long
def test_an_exception_is_the_programs_and_a_crash_is_not(environment):
    done = python(environment, "raise ImportError('no driver')")
    assert (done.returncode, done.last_line) == (1, "ImportError: no driver")
    with pytest.raises(EmulatorError, match=f"under {environment.runner.emulator} a program"):
        python(environment, "import faulthandler; faulthandler._read_null()")


@pytest.mark.long
def test_the_sandbox_holds(environment, monkeypatch):
    if not network_jail():
        pytest.skip("this machine cannot take the network away")
    monkeypatch.setenv("DEPLOY_TOKEN", "hidden-value")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        code = f"import os, socket; print(os.environ); socket.create_connection({address}, 5)"
        done = python(environment, code)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert done.last_line.startswith("OSError")
    assert "HOME" in done.stdout and "hidden-value" not in done.stdout


@pytest.mark.long
@pytest.mark.parametrize("hangs", [False, True])
def test_nothing_outlives_a_run(environment, hangs):
    marker, runner = uuid.uuid4().hex, environment.runner
    child = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
    code = f"import subprocess, sys, time; {child}; time.sleep({600 * hangs})"
    limit = 6 / runner.slowdown if hangs else 60
    done = runner.attempt([environment.python, "-c", code], timeout=limit, env={"MARK": marker})
    assert (done.timed_out, runner.fault(done) is not None) == (hangs, hangs)
    for _ in range(100):  # a killed process takes a moment to go
        if not processes_with(marker):
            break
        time.sleep(0.1)
    assert processes_with(marker) == []


@pytest.mark.skipif(runner_for("noarch").platform != "linux-64", reason="emulators need linux-64")
@pytest.mark.parametrize(
    ("platform", "fix"),
    [
        ("win-64", "run `sudo apt-get install wine wine64`"),
        ("linux-aarch64", "run `sudo apt-get install qemu-user`"),
        ("osx-arm64", "use a machine of that platform"),
    ],
)
def test_a_missing_emulator_is_named_with_its_command(offline, monkeypatch, platform, fix):
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(EmulatorError) as raised:
        runner_for(platform)
    assert raised.value.fix == fix and not can_run(platform)


def test_emulation_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("ABIPIN_EMULATE", "0")
    assert can_run("noarch") and not can_run("win-arm64")
    assert sum(map(can_run, ("linux-64", *EMULATED))) <= 1
