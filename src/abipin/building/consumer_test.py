"""cibuildwheel's test command: build each consumer against the installed wheel, and import it.

This file is copied beside the consumers and plan.json, and runs alone on any supported Python.
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent


def is_shipped(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def try_consumer(name: str, device_test: str, no_device: int, settings: dict[str, str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, site = Path(shutil.copytree(HERE / name, Path(folder, name))), Path(folder, "site")
        env = {**os.environ, **settings, "PYTHONPATH": str(site)}
        install = ["-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target"]
        subprocess.run([sys.executable, *install, site, source], env=env, check=True)
        for path in sorted([*site.rglob("*.so"), *site.rglob("*.pyd")]):
            module = ".".join([*path.relative_to(site).parts[:-1], path.name.split(".")[0]])
            subprocess.run([sys.executable, "-c", f"import {module}"], env=env, check=True)
            print(f"{module} imports")
        if device_test:
            done = subprocess.run([sys.executable, "-m", device_test], env=env, check=False)
            if done.returncode != no_device:
                done.check_returncode()


def main() -> None:
    plan = json.loads((HERE / "plan.json").read_text())
    for name, consumer in plan["consumers"].items():
        for layout in filter(is_shipped, consumer["layouts"]) if consumer["layouts"] else [""]:
            settings = {plan["layout_variable"]: layout}
            try_consumer(name, consumer["device_test"], plan["no_device"], settings)


if __name__ == "__main__":
    main()
