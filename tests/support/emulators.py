"""Other platforms' runners for the tests, which skip where this machine has none."""

import os
import shutil

import pytest
from uv import find_uv_bin

from abipin.errors import EmulatorError
from abipin.process import environment_without_secrets, run
from abipin.toolchain.compilers import compiler_variables
from abipin.toolchain.cross import cross_variables, is_cross
from abipin.toolchain.environments import throwaway_environment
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


def build_wheels(source, cells, folder):
    """Build a setuptools project for each cell, which all have one Python, into `folder`."""
    with throwaway_environment(cells[0].python) as tools:
        tools.install(["cython", "setuptools>=77"])
        for cell in cells:
            cross = is_cross(cell.platform)
            variables = (
                cross_variables(cell.python, cell.platform) if cross else compiler_variables()
            )
            command = [find_uv_bin(), "build", "--wheel", "--no-build-isolation", "--no-config"]
            command += ["--python", tools.python, "-o", folder, source]
            run(command, env=environment_without_secrets() | variables).require("building")
    return folder
