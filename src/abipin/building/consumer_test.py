"""cibuildwheel's test command: build each consumer against the installed wheel, and import it.

This file is copied beside the consumers and plan.json, and runs alone on any supported Python.
Its arguments are the names of the provider's packages.
"""

import importlib.metadata
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FAILED = "A consumer is broken: "  # abipin looks for this in the log


def is_shipped(module: str) -> bool:
    """Whether the wheel has the module's .pxd. It is not imported, since that might fail."""
    top, *rest = module.split(".")
    package = importlib.util.find_spec(top)
    if package is None:
        return False
    file = Path(top, *rest).with_suffix(".pxd")
    places = package.submodule_search_locations or [package.origin or ""]
    return any((Path(place).parent / file).is_file() for place in places)


def name_of(requirement: str) -> str:
    """The normalised name of the package that a requirement is on."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()


def install_requirements(label: str, site: Path, provider: list[str]) -> None:
    """Install what the consumer in `site` requires, and keep the provider that is under test."""
    [built] = importlib.metadata.distributions(path=[str(site)])
    wanted = [text for text in built.requires or () if name_of(text) not in provider]
    installed = {each.metadata["Name"]: each.version for each in importlib.metadata.distributions()}
    held = [
        f"{name}=={version}" for name, version in installed.items() if name_of(name) in provider
    ]
    command = [sys.executable, "-m", "pip", "install", *wanted, *held]
    if wanted and subprocess.run(command, check=False).returncode:
        sys.exit(f"\n{label} cannot be set up: what it requires cannot be installed")


def try_consumer(name: str, label: str, plan: dict[str, Any], settings: dict[str, str]) -> None:
    """Build a consumer with these variables, import it, and run its device test."""

    def require(problem: str, *arguments: object, also_fine: int = 0) -> None:
        command = [sys.executable, *map(str, arguments)]
        if subprocess.run(command, env=env, check=False).returncode not in (0, also_fine):
            sys.exit(f"\n{FAILED}{label} {problem}")

    with tempfile.TemporaryDirectory() as folder:
        source, site = Path(shutil.copytree(HERE / name, Path(folder, name))), Path(folder, "site")
        env = {**os.environ, **settings, "PYTHONPATH": str(site)}
        install = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target"]
        require("does not compile against the wheel", *install, site, source)
        install_requirements(label, site, provider=sys.argv[1:])
        for path in sorted([*site.rglob("*.so"), *site.rglob("*.pyd")]):
            module = ".".join([*path.relative_to(site).parts[:-1], path.name.split(".")[0]])
            require("does not import with the wheel", "-c", f"import {module}")
            print(f"{module} imports", flush=True)
        if device_test := plan["consumers"][name]["device_test"]:
            require("fails its device test", "-m", device_test, also_fine=plan["no_device"])


def main() -> None:
    """Build and import each consumer that the plan lists."""
    plan = json.loads((HERE / "plan.json").read_text())
    for name, consumer in plan["consumers"].items():
        layouts = list(filter(is_shipped, consumer["layouts"])) if consumer["layouts"] else [""]
        if not layouts:
            print(f"{name} is skipped: the wheel has none of its layouts", flush=True)
        for layout in layouts:
            label = f"{name} ({layout})" if layout else name
            settings = {plan["layout_variable"]: layout}
            try_consumer(name, label, plan, settings)


if __name__ == "__main__":
    main()
