"""Driving cibuildwheel for one cell."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from abipin.config.consumers import LAYOUT_VARIABLE, NO_DEVICE, ConsumerProject
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.platforms import Cell
from abipin.toolchain.trees import Tree

# Inside the copy of the source, which is all that a container sees.
EXTRAS = ".abipin"
IN_CONTAINER = "/project"


def require_engine(cell: Cell) -> None:
    engine = os.environ.get("CIBW_CONTAINER_ENGINE", "docker").partition(";")[0].strip()
    if cell.platform.startswith("linux") and not shutil.which(engine):
        raise AbipinError(
            f"cibuildwheel needs {engine}, which is not installed",
            "install it, name another engine in CIBW_CONTAINER_ENGINE, or build with --native",
        )


def settings(
    project: Project, variables: Mapping[str, str], consumers: Sequence[ConsumerProject]
) -> dict[str, str]:
    """cibuildwheel's variables. What they leave open is up to the package's pyproject.toml."""
    # cibuildwheel expands these as a shell would, so double quotes keep a $PATH alive.
    assignments = (f'{name}="{value}"' for name, value in variables.items())
    repair = ["delvewheel repair", *project.build.windows_repair_options, "-w {dest_dir} {wheel}"]
    chosen = {
        "CIBW_ENVIRONMENT": " ".join(assignments),
        "CIBW_BEFORE_BUILD_WINDOWS": "pip install delvewheel",
        "CIBW_REPAIR_WHEEL_COMMAND_WINDOWS": " ".join(repair),
    }
    if consumers:
        needed = {text for each in consumers for text in (*each.build_requires, *each.requires)}
        chosen["CIBW_TEST_REQUIRES"] = shlex.join(sorted(needed))
        chosen["CIBW_TEST_COMMAND"] = f"python {{project}}/{EXTRAS}/consumers/consumer_test.py"
    return chosen


def add_consumers(source: Path, consumers: Sequence[ConsumerProject]) -> None:
    """Put what the test command needs into the copy of the source."""
    folder = source / EXTRAS / "consumers"
    folder.mkdir(parents=True)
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
