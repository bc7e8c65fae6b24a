"""Driving cibuildwheel for one cell."""

import json
import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from abipin.building.cibuildwheel_config import CibuildwheelConfig, TomlTable
from abipin.building.consumer_test import FAILED
from abipin.building.store import logged
from abipin.config.consumers import LAYOUT_VARIABLE, NO_DEVICE, ConsumerProject
from abipin.config.model import Project
from abipin.errors import AbipinError, RefusedError
from abipin.platforms import Cell
from abipin.process import Finished, environment_without_secrets
from abipin.toolchain.trees import Tree

# Inside the copy of the source, which is all that a container sees.
EXTRAS = ".abipin"
CONFIG_FILE = f"{EXTRAS}/cibuildwheel.toml"
IN_CONTAINER = "/project"

_SAME_WHEEL = ("CIBW_BUILD_VERBOSITY", "CIBW_CACHE_PATH", "CIBW_CONTAINER_ENGINE", "CIBW_DEBUG_")


def is_contained(cell: Cell) -> bool:
    """Whether cibuildwheel builds the cell in a container."""
    return cell.platform.startswith("linux")


def user_settings() -> Mapping[str, str]:
    """The user's variables for cibuildwheel that may change a wheel."""
    names = (name for name in sorted(os.environ) if name.startswith("CIBW_"))
    return {name: os.environ[name] for name in names if not name.startswith(_SAME_WHEEL)}


def delvewheel_command(options: Sequence[str]) -> str:
    """cibuildwheel's repair command for Windows, with these options."""
    return " ".join(("delvewheel repair", *options, '-w "{dest_dir}" "{wheel}"'))


def own_options(project: Project, cell: Cell, consumers: Sequence[ConsumerProject]) -> TomlTable:
    """The options that abipin decides."""
    options: TomlTable = {}
    if cell.platform.startswith("win") and (repair := project.build.windows_repair_options):
        options["repair-wheel-command"] = delvewheel_command(repair)
    if consumers:
        needed = {text for each in consumers for text in each.build_requires}
        options["test-requires"] = sorted({"pip", *needed})  # an environment by uv has no pip
        script = f'"{{project}}/{EXTRAS}/consumers/consumer_test.py"'
        options["test-command"] = " ".join(("python", script, *project.provider.names))
    return options


def add_extras(
    source: Path, config: CibuildwheelConfig, consumers: Sequence[ConsumerProject]
) -> None:
    """Put the configuration, and what the test command needs, into the copy of the source."""
    folder = source / EXTRAS / "consumers"
    folder.mkdir(parents=True)
    (source / CONFIG_FILE).write_text(config.text, encoding="utf-8")
    shutil.copyfile(Path(__file__).with_name("consumer_test.py"), folder / "consumer_test.py")
    for consumer in consumers:
        Tree.of_folder(consumer.folder).copy_to(folder / consumer.name)
    plan = {
        "layout_variable": LAYOUT_VARIABLE,
        "no_device": NO_DEVICE,
        "consumers": {
            each.name: {"layouts": each.layouts, "device_test": each.device_test}
            for each in consumers
        },
    }
    (folder / "plan.json").write_text(json.dumps(plan))


def arguments(cell: Cell, package: str) -> list[str]:
    """cibuildwheel's arguments, in the copy of the source."""
    return ["--only", cell.identifier, "--config-file", CONFIG_FILE, package]


def build(
    source: Path, package: str, cell: Cell, config: CibuildwheelConfig, output: Path, log: Path
) -> None:
    """Have cibuildwheel build one cell's wheel into `output`. Raises if it fails."""
    # cibuildwheel would write over the step's summary.
    hidden = (*config.superseded, "GITHUB_STEP_SUMMARY")
    env = {name: text for name, text in environment_without_secrets().items() if name not in hidden}
    command = [sys.executable, "-P", "-m", "cibuildwheel", *arguments(cell, package)]
    done = logged([*command, "--output-dir", output], log, env, source)
    if not done.ok:
        raise _error_of(done, cell, log)


def _error_of(done: Finished, cell: Cell, log: Path) -> AbipinError:
    """Why cibuildwheel stopped. Only a consumer that fails is a break."""
    printed, detail = f"{done.stdout}\n{done.stderr}", done.log_tail()
    see = f"see the end of the log below, and all of it in {log}"
    if broken := re.search(rf"^{FAILED}(.*?)\r?$", printed, re.M):
        cause = f"cibuildwheel's test step for {cell} failed: {broken[1]}"
        return RefusedError(cause, see, detail=detail)
    if absent := re.search(r"^FileNotFoundError: .*'(docker|podman)'$", done.stderr, re.M):
        return AbipinError(
            f"cibuildwheel needs {absent[1]}, which is not installed",
            "install it, name another engine in CIBW_CONTAINER_ENGINE, or build with --native",
        )
    said = re.search(r"cibuildwheel: (?:error: )?(.+)", done.stderr)
    if said and "Here we go!" not in printed:
        fix = "check the source's [tool.cibuildwheel] and your CIBW_ variables"
        return AbipinError(f"cibuildwheel refuses {cell}: {said[1].strip().rstrip('.')}", fix)
    if is_contained(cell) and "Here we go!" in printed and "Copying project" not in printed:
        cause = f"cibuildwheel could not start a container for {cell}"
        return AbipinError(cause, f"build with --native, or {see}", detail=detail)
    cause = f"cibuildwheel for {cell} failed: the command {done.ending}"
    return AbipinError(cause, see, detail=detail)
