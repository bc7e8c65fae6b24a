"""Looking at a large provider for the first time, with its downloads at hand.

Name `inspect` or `derive` to run only that part. A ref after `inspect` takes SciPy's place, and
one after `derive` names other releases of SciPy.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from abipin.cache import cache_root
from abipin.config.load import load_project
from abipin.packages.modules import is_private
from abipin.platforms import Cell, host_platform
from abipin.process import network_jail
from abipin.sources.refs import Selection, choose_file, parse_ref, resolve
from abipin.sources.releases import releases
from abipin.toolchain.environments import install_into
from abipin.toolchain.pythons import find_python
from measuring import abipin, cost_of

PYTHON = "3.11"
CONSUMER = "conda:statsmodels=0.14.1=py311h1f0f07a_0"
INSTALLERS = ("tools", "uv", "rattler")  # what these have downloaded, they keep unpacked
EXTRACT = """
import sys
from conda_package_streaming.extract import extract
for number, package in enumerate(sys.argv[2:]):
    extract(package, f"{sys.argv[1]}/{number}")
"""


def first_and_second(folder, *command):
    """The costs of two runs, from a cache that has only what is downloaded.

    If the first run has to download, run the benchmark again.
    """
    cache = folder / "cache"
    cache.mkdir()
    for area in ("downloads", "listings", "repodata"):
        if (cache_root() / area).exists():
            shutil.copytree(cache_root() / area, cache / area, copy_function=os.link, symlinks=True)
    for area in INSTALLERS:
        (cache_root() / area).mkdir(exist_ok=True)
        (cache / area).symlink_to(cache_root() / area)
    env = {"ABIPIN_CACHE_DIR": cache, "ABIPIN_CACHE_LIMIT": "none"}
    return [abipin(*command, env=env) for _ in range(2)]


def files_of(ref):
    """Download the file of each release that a ref names."""
    selection = Selection(PYTHON, project=load_project())
    files = (choose_file(each.files, selection) for each in releases(parse_ref(ref), selection))
    return [file.fetch() for file in files if file]


def bench_inspect(folder, ref="pypi:scipy==1.16.0"):
    wheel = resolve(ref, Selection(PYTHON, project=load_project()))
    install_into(folder / "site", Cell(host_platform(), PYTHON), [str(wheel.path)])
    first, second = first_and_second(folder, "inspect", ref, "--python", PYTHON, "--json")
    modules = json.loads(first.output)["modules"]  # some may need an optional package
    public = [name for name in modules if not (is_private(name) or "error" in modules[name])]
    code = f"import sys; sys.path.insert(0, {str(folder / 'site')!r}); import {', '.join(public)}"
    command = (*network_jail(), find_python(PYTHON).executable, "-I", "-c", code)
    fresh, compiled = (cost_of(*command).succeeded() for _ in range(2))
    print(f"inspect of {wheel.label}, {len(public)} public modules (target: 6 times)")
    print(f"  import, just installed {fresh}")
    print(f"  import, with bytecode  {compiled}")
    ratios = f"{first.cpu / fresh.cpu:.1f} and {first.cpu / compiled.cpu:.1f} times"
    print(f"  first inspect          {first}   {ratios}")
    print(f"  second inspect         {second}", flush=True)


def bench_derive(folder, against="conda:scipy>=1.15,<=1.17.1"):
    resolve(CONSUMER, Selection(project=load_project()))
    packages = [each.path for each in files_of(against)]
    command = ("patch", "derive", CONSUMER, "--provider", "scipy", "--against", against)
    first, second = first_and_second(folder, *command)
    assert "<1.16.0a0" in first.succeeded().output, first.output
    floor = cost_of(sys.executable, "-c", EXTRACT, folder / "unpacked", *packages).succeeded()
    print(f"patch derive for statsmodels, {len(packages)} releases of SciPy (target: 3 times)")
    print(f"  unpack them            {floor}")
    print(f"  first derive           {first}   {first.cpu / floor.cpu:.1f} times")
    print(f"  second derive          {second}", flush=True)


if __name__ == "__main__":
    parts = {"inspect": bench_inspect, "derive": bench_derive}
    cache_root().mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:2] or parts:
        with tempfile.TemporaryDirectory(dir=cache_root().parent) as scratch:
            parts[name](Path(scratch), *sys.argv[2:])
