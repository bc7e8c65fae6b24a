"""What the manual tells the author of another Cython library to do, with nothing else."""

import json
import os
import re
import shlex
import subprocess
import textwrap

import pytest

from abipin.packages.package import open_artifact
from abipin.platforms import host_platform
from abipin.toolchain.conda import tool_environment
from support import ROOT, abipin
from support.cython import extension_module
from support.packages import add_conda, write_files
from support.publishing import solved

PAGE = ROOT / "docs/how-to/release-your-own-library.md"
TEXT = PAGE.read_text()
INIT, FIRST, SECOND = (shlex.split(x, comments=True) for x in re.findall("\nabipin (.*)", TEXT))
ADD_DEPENDENT = re.findall("```sh\n(.*?)```", TEXT, re.S)[1]
RECIPE = (PAGE.parent / re.search(r"\[a conda recipe\]\((.*?)\)", TEXT)[1]).read_text()
NAME = "abipin-mylib"  # in place of `mylib`, which an index may have


def pyproject(name, version, module, requires=()):
    return f"""\
[build-system]
requires = {["setuptools>=77", "cython", *requires]}

[project]
name = "{name}"
version = "{version}"
dependencies = {list(requires)}

[tool.setuptools]
package-data = {{ "*" = ["*.pxd"] }}

[[tool.setuptools.ext-modules]]
name = "{module}"
sources = ["src/{module.replace(".", "/")}.pyx"]
extra-compile-args = ["-O0", "-g0"]
"""


def write_library(folder, version, radius):
    functions = (f"cdef double area({radius} r) noexcept", "cdef double half(double x) noexcept")
    files = {
        "pyproject.toml": pyproject(NAME, version, "mylib.core"),
        "src/mylib/__init__.py": "",
        "src/mylib/core.pxd": "".join(f"{each}\n" for each in functions),
        "src/mylib/core.pyx": "".join(f"{each}:\n    return 1\n" for each in functions),
    }
    return write_files(folder, files)


@pytest.mark.long
def test_from_init_to_a_served_patch(tmp_path):
    folder = write_library(tmp_path / "mylib", "1.0.0", "double")
    consumer = {
        "pyproject.toml": pyproject("shapes", "1", "shapes", [NAME]),
        "src/shapes.pyx": "from mylib.core cimport area\nAREA = area(2)\n",
        "recipe.yaml": RECIPE.replace("garden", "shapes").replace("abipin-circles", NAME),
    }
    write_files(folder / "consumers/shapes", consumer)
    advice = abipin(*INIT[:-1], NAME, cwd=folder, expect=0).stdout
    assert "run: abipin release VERSION --from ." in advice

    released = abipin(*FIRST, "--verbose", cwd=folder, expect=0).stdout
    assert re.search(r"passed +shapes.* built against 1\.0\.0", released)
    channel = folder / "dist/channel"
    [package] = channel.glob("*/*.conda")
    path = os.pathsep.join((os.environ["PATH"], str(tool_environment("rattler-build") / "bin")))
    env = os.environ | {"PATH": path, "RATTLER_CACHE_DIR": str(tmp_path / "rattler")}
    subprocess.run(["bash", "-ec", ADD_DEPENDENT], cwd=folder, env=env, check=True)
    write_library(tmp_path / "spared", "1.0.0", "double")
    source = "from mylib.core cimport half\nx = half(2)\n"
    files = extension_module(tmp_path / "spared/src", "spared", source)
    add_conda(channel, "spared", "1.0", open_artifact(package).run_exports(), files)

    write_library(folder, "1.0.1", "float")
    refused = abipin(*SECOND, cwd=folder, expect=1).stdout
    assert "mylib.core.area" in refused and not list(channel.glob("*/*1.0.1*"))
    entry = textwrap.dedent(re.search(r"^ +\[\[breaks\]\]\n(?: .*\n)+", refused, re.M)[0])
    with (folder / "abipin.toml").open("a") as config:
        config.write(entry.replace("SAY WHY", "The radius is a float."))

    abipin(*SECOND, cwd=folder, expect=0)
    served = json.loads((channel / host_platform() / "repodata.json").read_text())["packages.conda"]
    pins = {each["name"]: each["depends"] for each in served.values()}
    assert f"{NAME} >=1.0.0,<1.0.1a0" in pins["shapes"]
    assert f"{NAME} >=1.0.0,<2.0a0" in pins["spared"]
    picked = [solved(channel, name, also=["conda-forge"])[NAME] for name in ("shapes", "spared")]
    assert picked == ["1.0.0", "1.0.1"]
