"""Other platforms' runners for the tests, which skip where this machine has none."""

import os
import shutil

import pytest

from abipin.errors import EmulatorError
from abipin.toolchain.runners import runner_for

EMULATED = ("linux-aarch64", "win-64")

_QEMU = ("qemu-aarch64", "qemu-aarch64-static")


def lacking(reason):
    """Skip the test. Where .ci/run has installed the emulators, their absence is a failure."""
    (pytest.fail if os.environ.get("ABIPIN_TEST_EMULATORS") else pytest.skip)(reason)


def emulator(platform):
    """The runner of a platform, from the machine's own emulator."""
    if platform == "linux-aarch64" and not any(map(shutil.which, _QEMU)):
        lacking("qemu-user is not installed; run `sudo apt-get install qemu-user`")
    try:
        return runner_for(platform)
    except EmulatorError as error:
        return lacking(str(error))
