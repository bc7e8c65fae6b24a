"""The events of 2022, with the real wheels, real conda builds and a real solver."""

import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import tomlkit
import yaml
from packaging.version import Version

from abipin.channel.index import index_channel
from abipin.config.load import load_project
from abipin.files import scratch_folder
from abipin.process import run_foreign
from abipin.toolchain.compilers import find_cxx
from abipin.toolchain.conda import create_environment, python_in
from abipin.toolchain.headers import headers_for
from support import ROOT, abipin
from support.building import rattler_build

LOOSE_PIN = "cuda-python >=11.5,<12"


@dataclass(frozen=True)
class Replay:
    """A copy of the built-in project, and its dist/."""

    root: Path

    @classmethod
    def start(cls, root):
        abipin("init", root, expect=0)
        return cls(root)

    @property
    def channel(self):
        return self.root / "dist/channel"

    def run(self, *arguments, expect=0):
        return abipin(*arguments, cwd=self.root, expect=expect)

    def forget_what_came_later(self):
        """As in mid-2022: no break after 11.7.0 is known, no broken release, and no patch rule."""
        config = tomlkit.parse((self.root / "abipin.toml").read_text())
        for index, declared in reversed(list(enumerate(config["breaks"]))):
            if Version(declared["version"]) > Version("11.7.0"):
                del config["breaks"][index]
        for line in config["lines"].values():
            line.pop("broken", None)
        (self.root / "abipin.toml").write_text(tomlkit.dumps(config))
        shutil.rmtree(self.root / "patches")
        self.run("bump")

    def add_consumer(self, name, against, *, as_rmm_did, channel=None):
        """Build consumers/minimm into a channel. rmm ignored run_exports and pinned loosely."""
        headers = headers_for(load_project(ROOT), Version(against)).include_folders
        requirements = {
            "host": ["python 3.10.*", "pip", "setuptools", "cython", f"cuda-python =={against}"],
            "run": ["python", *([LOOSE_PIN] if as_rmm_did else [])],
            "ignore_run_exports": {"by_name": ["cuda-python"] if as_rmm_did else []},
        }
        script = {
            "content": "${{ PYTHON }} -m pip install --no-deps --no-build-isolation .",
            "env": {
                **dict.fromkeys(("CC", "CXX"), shlex.join(find_cxx())),
                **dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-O0 -g0"),
                "CPLUS_INCLUDE_PATH": ":".join(map(str, headers)),
            },
        }
        recipe = {
            "package": {"name": name, "version": "1.0"},
            "source": {"path": "minimm"},
            "build": {"script": script, "dynamic_linking": {"binary_relocation": False}},
            "requirements": requirements,
        }
        with scratch_folder() as folder:
            shutil.copytree(ROOT / "consumers/minimm", folder / "recipe/minimm")
            (folder / "recipe/recipe.yaml").write_text(yaml.safe_dump(recipe))
            (folder / "recipe/variants.yaml").write_text("{}\n")
            built = rattler_build(folder / "recipe", folder / "out", name, self.channel.as_uri())
            subdir = (channel or self.channel) / built.parent.name
            subdir.mkdir(parents=True, exist_ok=True)
            package = Path(shutil.copy(built, subdir))
        index_channel(subdir.parent)
        return package

    def install_and_import(self, name, *channels):
        """The cuda-python that the solver picks for a consumer, and how the import then ends."""
        with scratch_folder() as prefix:
            installed = create_environment(
                prefix, [name], [*(channels or [self.channel]), "conda-forge"]
            )
            command = [python_in(prefix), "-I", "-c", "import minimm.device_buffer"]
            return installed["cuda-python"], run_foreign(command, timeout=120)
