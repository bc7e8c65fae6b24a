import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from abipin.files import replacing
from abipin.process import network_jail, redact, run, run_foreign
from support import abipin_json
from support.packages import build_wheel
from support.servers import file_server, wait_for


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"


def test_an_imported_provider_sees_no_token_no_home_and_no_network(isolated_env, tmp_path):
    with file_server(tmp_path) as url:
        code = f"""\
import os, urllib.request
try:
    urllib.request.urlopen({url!r}, timeout=5)
    network = "open"
except OSError:
    network = "closed"
raise ValueError(os.environ.get("MY_TOKEN"), os.listdir(os.path.expanduser("~")), network)
"""
        built = build_wheel(isolated_env, "nosy", "1.0", {"nosy.py": code})
        snapshot = abipin_json("inspect", built, env={"MY_TOKEN": "dummy-token"}, expect=2)
    assert snapshot["modules"]["nosy"]["error"] == "ValueError: (None, [], 'closed')"


def test_the_os_takes_the_network_from_native_code_too(tmp_path):
    if not network_jail():
        pytest.skip("this system lets no user take a process's network away")
    with file_server(tmp_path) as url:
        command = [sys.executable, "-c", f"import urllib.request as r; r.urlopen({url!r})"]
        assert run(command).ok
        assert not run_foreign(command, timeout=30).ok


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")
def test_a_time_limit_ends_grandchildren_too():
    done = run(["sh", "-c", "sleep 60 & echo $!; wait"], timeout=0.5)
    assert done.timed_out
    wait_for(lambda: not is_running(int(done.stdout)))


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_child(stop, isolated_env, tmp_path):
    marker = tmp_path / "pid"
    code = f"import os, time\nopen({str(marker)!r}, 'w').write(str(os.getpid()))\ntime.sleep(60)"
    command = [
        sys.executable,
        "-m",
        "abipin",
        "inspect",
        build_wheel(isolated_env, "slow", "1", {"slow.py": code}),
    ]
    # A shell that runs the tests in the background would otherwise hand down an ignored SIGINT.
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        wait_for(lambda: marker.exists() and marker.read_text())
        child.send_signal(stop)
        assert child.communicate(timeout=30)[1].strip().startswith("abipin: interrupted")
    assert child.returncode == 130
    assert not is_running(int(marker.read_text()))


def test_a_full_disk_leaves_the_old_file_and_names_it(tmp_path):
    target = tmp_path / "kept"
    target.write_text("old")
    with pytest.raises(OSError) as raised, replacing(target) as stream:
        stream.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert raised.value.filename == str(target)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kept", "old")]


def test_secrets_are_taken_out_of_messages(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "dummy-value")
    assert redact("dummy-value at http://me:pw@localhost/x") == "*** at http://***@localhost/x"


def test_a_build_that_is_stopped_leaves_its_log(tmp_path):
    marker, log = tmp_path / "started", tmp_path / "logs/build.log"
    code = f"""\
from pathlib import Path
from abipin.building.store import run_logged
step = ["sh", "-c", "echo half$((1 + 1))way; touch {marker}; sleep 60"]
run_logged("building", step, Path({str(log)!r}), {{}})
"""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        wait_for(marker.exists)
        child.send_signal(signal.SIGINT)
    assert "half2way" in log.read_text()


def test_pythons_build_settings_are_read_before_any_thread_can_race_for_them():
    code = "import abipin.process, sysconfig; print(sysconfig._CONFIG_VARS is not None)"
    assert run([sys.executable, "-c", code]).stdout.strip() == "True"
