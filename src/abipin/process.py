"""The one place that starts other programs."""

import contextlib
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from abipin.errors import AbipinError
from abipin.files import scratch_folder, write_atomic
from abipin.text import without_logins

Command = Sequence[str | Path]

LOG_TAIL_LINES = 30
MAX_OUTPUT_BYTES = 64 << 20

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL|API_?KEY|ACCESS_KEY", re.I)
# All that foreign code inherits. Windows' loader and Python's `platform` need the second row.
_HARMLESS_NAMES = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "CUDA_VISIBLE_DEVICES")
_HARMLESS_NAMES_WINDOWS = ("SYSTEMROOT", "WINDIR", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE")
_NETWORK_JAILS = (
    ("unshare", "--user", "--map-root-user", "--net"),
    ("unshare", "--net"),
    ("sandbox-exec", "-p", "(version 1)(allow default)(deny network*)"),
)

# Before Python 3.12, a thread can see these half-filled while another is the first to ask.
sysconfig.get_config_vars()

_running: set[subprocess.Popen[bytes]] = set()
_stopping = threading.Event()


@dataclass(frozen=True)
class Finished:
    command: tuple[str, ...]
    returncode: int
    stdout: str
    stderr: str
    timed_out: bool = False

    @property
    def ok(self) -> bool:
        """Whether the program exited with 0, in time."""
        return self.returncode == 0 and not self.timed_out

    @property
    def ending(self) -> str:
        """How the program ended, as a phrase."""
        if self.timed_out:
            return "ran past its time limit"
        if self.returncode < 0:
            return f"was killed by a signal ({signal.strsignal(-self.returncode)})"
        return f"exited with {self.returncode}"

    @property
    def last_line(self) -> str:
        """The last line that it printed, without secrets, or else how it ended."""
        lines = (self.stderr.strip() or self.stdout.strip()).splitlines()
        return redact(lines[-1].strip()) if lines else self.ending

    def log_tail(self) -> str:
        """The command and the end of what it printed, without secrets."""
        lines = self.stdout.splitlines()[-LOG_TAIL_LINES:]
        lines += self.stderr.splitlines()[-LOG_TAIL_LINES:]
        return redact("\n".join([f"$ {shlex.join(self.command)}", *lines]))

    def require(self, what: str) -> "Finished":
        """Raise unless the program succeeded; `what` names the job, as in "building x"."""
        if not self.ok:
            raise AbipinError(f"{what} failed: the command {self.ending}", detail=self.log_tail())
        return self


def is_secret(name: str) -> bool:
    """Whether an environment variable's name suggests a password or a token."""
    return bool(_SECRET_NAME.search(name))


def redact(text: str) -> str:
    """`text` without credentials in URLs or the values of secret environment variables."""
    for name, value in os.environ.items():
        if len(value) >= 8 and is_secret(name):
            text = text.replace(value, "***")
    return without_logins(text)


def environment_without_secrets() -> dict[str, str]:
    """The variables for a build, which runs foreign code but needs the user's settings."""
    return {name: value for name, value in os.environ.items() if not is_secret(name)}


def run(
    command: Command,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    interruptible: bool = True,
    log: Path | None = None,
) -> Finished:
    """Run a program quietly. Neither it nor its children outlive this call.

    One that cleans up is not `interruptible`, and so still runs under `stopping_children`.
    What it printed is kept in `log`, also after an interrupt.
    """
    words = tuple(map(str, command))
    # Files, not pipes: a grandchild that keeps a pipe open would hang the read.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        try:
            child = subprocess.Popen(
                words,
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        except OSError as error:
            cause = f"{words[0]}: cannot be started ({error.strerror})"
            raise AbipinError(cause, "is it installed?") from None
        if interruptible:
            _running.add(child)
        timed_out = False
        try:
            if not (_stopping.is_set() and interruptible):
                child.wait(timeout)
        except subprocess.TimeoutExpired:
            timed_out = True
        finally:
            _kill_tree(child)
            child.wait()
            _running.discard(child)
            done = Finished(words, child.returncode, _end_of(stdout), _end_of(stderr), timed_out)
            if log:
                write_atomic(log, redact(f"$ {' '.join(words)}\n{done.stdout}{done.stderr}"))
        if _stopping.is_set() and interruptible:
            raise KeyboardInterrupt  # so that no thread takes the kill for a result, and keeps it
        return done


def inherited_variables() -> dict[str, str]:
    """The variables of this process that foreign code gets."""
    names = (*_HARMLESS_NAMES, *_HARMLESS_NAMES_WINDOWS)
    return {name: os.environ[name] for name in names if name in os.environ}


def run_foreign(
    command: Command, *, timeout: float, env: Mapping[str, str] | None = None
) -> Finished:
    """Run code that we did not write: no tokens, an empty home, a time limit, no network."""
    with scratch_folder() as home:
        bare = inherited_variables()
        bare |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), str(home))
        return run(
            [*network_jail(), *command], cwd=home, env={**bare, **(env or {})}, timeout=timeout
        )


@functools.cache
def network_jail() -> tuple[str, ...]:
    """The command prefix that takes the network away, or nothing where the OS offers none."""
    for prefix in _NETWORK_JAILS:
        if shutil.which(prefix[0]) and run([*prefix, "true"], timeout=30).ok:
            return prefix
    return ()


def kill_children() -> None:
    """Stop the programs that any thread has running."""
    for child in list(_running):
        _kill_tree(child)


@contextlib.contextmanager
def stopping_children() -> Iterator[None]:
    """Interrupt the threads that run a program, or start one, while the block waits for them."""
    _stopping.set()
    try:
        kill_children()
        yield
    finally:
        _stopping.clear()


def _kill_tree(child: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        if child.poll() is None:
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def _end_of(stream: IO[bytes]) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - MAX_OUTPUT_BYTES))
    return stream.read().decode(errors="replace")
