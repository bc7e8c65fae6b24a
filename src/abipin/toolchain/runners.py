"""Running a program for a platform: natively, under qemu-user, or under Wine."""

import functools
import io
import os
import re
import shlex
import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from abipin.cache import cache_key, cache_root, cached_folder
from abipin.errors import AbipinError, EmulatorError
from abipin.files import scratch_folder, write_atomic
from abipin.platforms import NOARCH, host_platform
from abipin.process import Command, Finished, network_jail, run, run_foreign
from abipin.toolchain.conda import python_in, tool_environment

Variables = Mapping[str, str]

# The C library that emulated Linux programs get, and so the newest manylinux that they may be.
GLIBC = "2.39"

_PREFIX_TIMEOUT = 600
# Python cannot use a Unix file as a stream under Wine, so both go through pipes. Stopping the
# server ends whatever the program has left running, which would hold those pipes open.
_UNDER_WINE = """set -o pipefail
{ { "${@:2}"; status=$?; "$1" -k; exit $status; } 2>&1 >&3 | cat >&2; } 3>&1 | cat"""
# Wine's C runtime lacks functions that NumPy calls, so one that comes with the program goes first.
# Without wineboot no service starts, which halves the time of a run. Without WMI, Python 3.12's
# `platform` takes its fallback; with it, it calls a function that Wine 8 lacks.
_WINE_OVERRIDES = "ucrtbase=n,b;wineboot.exe,winedbg.exe,wbemprox,mscoree,mshtml=d"
_WINE_FAULTS = re.compile(
    r"^(?:wine|wineserver|wine client error): ?(.+?)(?: at address.*|, aborting)?\r?$"
    r"|err:module:\w+ (Library (?:(?:api|ext)-ms-[\w-]+|bcryptprimitives)\.dll)",
    re.M | re.I,
)


@dataclass(frozen=True)
class Runner:
    """Runs foreign code for one platform, in the sandbox. This class is for the machine's own."""

    platform: str
    emulator: str | None = None  # its name and version

    slowdown: ClassVar[int] = 1  # what time limits are multiplied by

    def run(self, command: Command, *, timeout: float, env: Variables | None = None) -> Finished:
        """Run a program. Raises if it fails in a way that the emulator may be to blame for."""
        done = self.attempt(command, timeout=timeout, env=env)
        if not done.ok and (fault := self.fault(done)):
            raise self.error(fault, done)
        return done

    def attempt(
        self, command: Command, *, timeout: float, env: Variables | None = None
    ) -> Finished:
        """As `run`, for a caller that asks for the `fault` itself."""
        return run_foreign(command, timeout=timeout * self.slowdown, env=env)

    def fault(self, done: Finished) -> str | None:
        """What went wrong in a run that says nothing of the program, as a phrase."""
        return None

    def error(self, fault: str, done: Finished) -> EmulatorError:
        """The error for a fault of the emulator, which says nothing of the program."""
        cause = f"under {self.emulator} a program {fault}, which may be the emulator's fault"
        return EmulatorError(cause, f"run it on a {self.platform} machine", detail=done.log_tail())

    def python_of(self, prefix: Path) -> Path:
        """The Python of a conda environment that was made from this machine, ready to be run."""
        return python_in(prefix, self.platform)


class EmulatedRunner(Runner, ABC):
    @abstractmethod
    def virtual_python(self, base: Path, prefix: Path) -> None:
        """Give the virtual environment `prefix` the Python of the conda environment `base`."""


@dataclass(frozen=True, kw_only=True)
class Qemu(EmulatedRunner):
    """A Python is started by a script in its place, so that it can start itself, as pip does."""

    program: Path
    sysroot: Path

    slowdown = 10

    def attempt(
        self, command: Command, *, timeout: float, env: Variables | None = None
    ) -> Finished:
        start: Command = (
            [self.program, "-L", self.sysroot] if self._is_emulated(Path(command[0])) else []
        )
        return super().attempt([*start, *command], timeout=timeout, env=env)

    def fault(self, done: Finished) -> str | None:
        # qemu reports its own crash and the program's alike. A shell adds 128 to a signal.
        if done.timed_out or done.returncode < 0:
            return done.ending
        said = re.search(r"^qemu[\w-]*: (.+)", done.stderr, re.M)
        return f"was stopped ({said[1]})" if said else None

    def python_of(self, prefix: Path) -> Path:
        python = super().python_of(prefix)
        if self._is_emulated(real := python.resolve()):
            self._write_starter(real, real.rename(real.with_name(f".{real.name}")))
        return python

    def virtual_python(self, base: Path, prefix: Path) -> None:
        self._write_starter(prefix / "bin/python", python_in(base, self.platform))
        (prefix / "pyvenv.cfg").write_text(f"home = {base / 'bin'}\n", encoding="utf-8")

    def _write_starter(self, script: Path, python: Path) -> None:
        qemu = shlex.join(map(str, (self.program, "-L", self.sysroot)))
        write_atomic(script, f'#!/bin/sh\nexec {qemu} -0 "$0" {shlex.quote(str(python))} "$@"\n')
        script.chmod(0o755)

    def _is_emulated(self, program: Path) -> bool:
        """Whether it is an ELF file for AArch64, and not a script or one of this machine's."""
        if not program.is_absolute() or not program.is_file():
            return False
        with program.open("rb") as stream:
            header = stream.read(20)
        return header[:4] == b"\x7fELF" and header[18:] == b"\xb7\0"


@dataclass(frozen=True, kw_only=True)
class Wine(EmulatedRunner):
    """Each run has a Wine prefix and a server of its own.

    The server opens a program's sockets for it, so it has to start inside the same sandbox.
    """

    program: Path
    server: Path

    slowdown = 3

    def attempt(
        self, command: Command, *, timeout: float, env: Variables | None = None
    ) -> Finished:
        variables = {"WINEDLLOVERRIDES": _WINE_OVERRIDES, **(env or {})}
        if folders := variables.pop("PATH", None):
            variables["WINEPATH"] = ";".join(
                windows_path(Path(each)) for each in folders.split(os.pathsep)
            )
        template = cached_folder("tools", cache_key(self.emulator, self.program), self._boot)
        with scratch_folder() as prefix:
            for registry in template.glob("*.reg"):
                shutil.copyfile(registry, prefix / registry.name)
            (prefix / ".update-timestamp").write_text("disable\n")
            for link, target in (
                ("drive_c/windows", template / "windows"),
                ("dosdevices/c:", prefix / "drive_c"),
                ("dosdevices/z:", "/"),
            ):
                (prefix / link).parent.mkdir(exist_ok=True)
                (prefix / link).symlink_to(target)
            return self._in_prefix(prefix, command, timeout * self.slowdown, variables)

    def fault(self, done: Finished) -> str | None:
        if done.timed_out or done.returncode < 0 or done.returncode > 128:
            return done.ending
        if said := _WINE_FAULTS.search(done.stderr):
            return f"was stopped ({said[1]})" if said[1] else f"lacked the Windows {said[2]}"
        return None

    def python_of(self, prefix: Path) -> Path:
        # micromamba lays noarch packages out for Linux, and their `lib` would hide `Lib`.
        for site in prefix.glob("lib/python*/site-packages"):
            shutil.copytree(site, prefix / "Lib/site-packages", dirs_exist_ok=True)
        shutil.rmtree(prefix / "lib", ignore_errors=True)
        python = super().python_of(prefix)
        launcher = prefix / "Lib/site-packages/pip/_vendor/distlib/t64.exe"
        if launcher.is_file():
            for script in prefix.glob("bin/*"):
                if script.is_file() and re.match(rb"#!(.*\n)?.*python", script.read_bytes()):
                    write_atomic(
                        prefix / f"Scripts/{script.name}.exe", _as_program(script, launcher, python)
                    )
                    script.unlink()
        return python

    def virtual_python(self, base: Path, prefix: Path) -> None:
        (prefix / "Scripts").mkdir(parents=True)
        files = (*base.glob("Library/bin/*.dll"), *base.glob("*.dll"), base / "python.exe")
        for name, file in {file.name: file for file in files}.items():
            (prefix / "Scripts" / name).symlink_to(file)
        (prefix / "pyvenv.cfg").write_text(f"home = {windows_path(base)}\n", encoding="utf-8")

    def _boot(self, template: Path) -> None:
        """Make a prefix, and keep of it what the prefixes of all runs start from."""
        variables = {"WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=d"}
        with scratch_folder(template.parent) as prefix:
            done = self._in_prefix(prefix, ["winecfg", "-v", "win10"], _PREFIX_TIMEOUT, variables)
            if not done.ok or not (prefix / "system.reg").is_file():
                cause = f"{self.emulator} cannot make a prefix ({done.last_line})"
                raise EmulatorError(cause, "check that it runs 64-bit programs")
            for kept in (*prefix.glob("*.reg"), prefix / "drive_c/windows"):
                kept.rename(template / kept.name)

    def _in_prefix(
        self, prefix: Path, command: Command, timeout: float, variables: Variables
    ) -> Finished:
        # Debian's Wine keeps its server's socket in TMPDIR, whose path has to be short.
        with scratch_folder() as temporary:
            env = {"WINEPREFIX": str(prefix), "TMPDIR": str(temporary), **variables}
            env.setdefault("WINEDEBUG", "-all,err+module")
            env["LC_ALL"] = "C.UTF-8"  # in which Wine reads file names
            start: Command = ["bash", "-c", _UNDER_WINE, "wine", self.server, self.program]
            done = None
            try:
                done = run_foreign([*start, *command], timeout=timeout, env=env)
            finally:
                if done is None or done.returncode < 0:  # the server is in a session of its own
                    stop: Command = [*network_jail(), self.server, "-k"]  # as the same user
                    run(stop, env=env, timeout=60, interruptible=False)
        stdout, stderr = (text.replace("\r\n", "\n") for text in (done.stdout, done.stderr))
        words = (self.program.name, *map(str, command))
        return Finished(words, done.returncode, stdout, stderr, done.timed_out)


def _as_program(script: Path, launcher: Path, python: Path) -> bytes:
    """An entry point as pip writes it for Windows: a launcher, a shebang and a zipped script."""
    zipped = io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("__main__.py", script.read_bytes())
    return launcher.read_bytes() + f'#!"{windows_path(python)}"\n'.encode() + zipped.getvalue()


def windows_path(path: Path) -> str:
    """A path as a Windows program has to be given it, under Wine or on Windows."""
    return str(path) if path.drive else "Z:" + str(path).replace("/", "\\")


def from_windows_path(text: str) -> Path:
    """The file that a Windows program means by an absolute path."""
    return Path(text if Path(text).drive else text[2:].replace("\\", "/"))


def runner_for(platform: str) -> Runner:
    """What runs a platform's programs here. Raises, with the way to get it, if nothing does."""
    found = _find_runner(platform, *_settings())
    if isinstance(found, EmulatorError):
        raise EmulatorError(found.cause, found.fix)
    return found


def can_run(platform: str) -> bool:
    """Whether this machine can run a platform's programs, natively or with an emulator."""
    return isinstance(_find_runner(platform, *_settings()), Runner)


def is_within_reach(platform: str) -> bool:
    """Whether its programs run here, or would with an emulator installed."""
    return platform == host_platform() or (host_platform(), platform) in _EMULATORS


def _settings() -> tuple[object, ...]:
    """All that decides which runner is found."""
    names = ("ABIPIN_EMULATE", "ABIPIN_TOOLS", "ABIPIN_OFFLINE", "PATH")
    return (cache_root(), *map(os.environ.get, names))


@functools.cache
def _find_runner(platform: str, *settings: object) -> Runner | EmulatorError:
    host = host_platform()
    if platform in (host, NOARCH):
        return Runner(host)
    cause = f"this {host} machine cannot run {platform} programs"
    if not is_within_reach(platform):
        return EmulatorError(cause, "use a machine of that platform")
    if os.environ.get("ABIPIN_EMULATE") == "0":
        return EmulatorError(f"{cause} with ABIPIN_EMULATE=0", "unset that")
    try:
        return _EMULATORS[host, platform](platform)
    except AbipinError as error:
        return EmulatorError(f"{cause}: {error.cause}", error.fix)


def _find_qemu(platform: str) -> Qemu:
    names = () if os.environ.get("ABIPIN_TOOLS") == "conda" else ("", "-static")
    found = next(filter(None, (shutil.which(f"qemu-aarch64{name}") for name in names)), None)
    try:
        program = Path(found or tool_environment("qemu-execve-aarch64") / "bin/qemu-execve-aarch64")
    except AbipinError as error:
        cause = f"qemu-user is not installed, and conda-forge's is not to be had ({error.cause})"
        raise AbipinError(cause, "run `sudo apt-get install qemu-user`") from None
    sysroot = next(tool_environment(f"sysroot_{platform} {GLIBC}.*").glob("*/sysroot"))
    return Qemu(platform, f"qemu-user {_version(program)}", program=program, sysroot=sysroot)


def _find_wine(platform: str) -> Wine:
    program, server = shutil.which("wine") or shutil.which("wine64"), shutil.which("wineserver")
    if not program or not server:
        raise AbipinError("Wine is not installed", "run `sudo apt-get install wine wine64`")
    name = f"Wine {_version(Path(program))}"
    return Wine(platform, name, program=Path(program), server=Path(server))


_EMULATORS = {("linux-64", "linux-aarch64"): _find_qemu, ("linux-64", "win-64"): _find_wine}


def _version(program: Path) -> str:
    done = run([program, "--version"], timeout=60)
    if done.ok and (number := re.search(r"(?:version |wine-)(\d+(?:\.\d+)+)", done.stdout)):
        return number[1]
    raise AbipinError(f"{program} does not start ({done.last_line})", "install it again")
