"""Auditing, proving, publishing and indexing at a channel's size, and at ten times that.

CPU time with children. Each dependent holds a real Cython module, and is open to a boundary of its
provider. Its Python comes from conda-forge. Name `audit`, `dask`, `forge`, `verify`, `publish`,
`index` or `propose` to run only those parts.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import measuring
from abipin.auditing.dependents import channel_dependents
from abipin.auditing.reading import known_reading, reading_key
from abipin.auditing.targets import channel_locator
from abipin.cache import cache_put
from abipin.channel.index import index_channel, unpatched_repodata
from abipin.channel.repodata import read_repodata, records_of
from abipin.channel.solve import Solver
from abipin.channel.sources import channel_files
from abipin.channel.verify import verify
from abipin.config.load import load_project
from abipin.platforms import host_python
from measuring import abipin, cost_of

sys.path.insert(0, str(measuring.ROOT / "tests"))
from support.packages import HOST, add_conda, instructions_for, write_files
from support.site import BOUNDARY, LOOSE, Site, toy_files

PLAIN_SAMPLE = 100
CAPPED, PYTHON = "toy >=1.0,<1.1.0a0", f"python {host_python()}.*"
SAMPLE = ("astropy-base", "bottleneck", "cftime", "contourpy", "h5py", "numexpr", "shapely")
LEAVE = "; import os; os._exit(0)"  # py-rattler's threads can crash a shutdown
# The cap that one build of cmake lacks, and a constraint on all of them.
CMAKE_RULES = (
    ("cmake-3.27.4-hcfe8598_1.conda", "tighten_depends: {name: rhash, upper_bound: 1.4.4}"),
    ("cmake-*", "add_constrains: rhash <2.0a0"),
)
RULE = "if:\n  name: cmake\n  artifact_in: {}\n  timestamp_lt: 1790000000000\nthen:\n  - {}\n"


@cache
def toy():
    with tempfile.TemporaryDirectory() as folder:
        return toy_files(Path(folder))


@contextmanager
def site_with(count):
    """A channel of `count` dependents and two releases, with an empty cache and no index."""
    kept = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(ABIPIN_CACHE_DIR=f"{folder}/cache", PIP_CONFIG_FILE=os.devnull)
        os.environ.update(PIP_NO_INDEX="1")
        site = Site(Path(folder, "project"), toy())
        site.configure(BOUNDARY)
        config = site.root / "abipin.toml"
        config.write_text(config.read_text().replace("channels = []", ""))
        Solver(["conda-forge"]).solve([PYTHON], HOST)  # so that no run pays for the download
        for version in ("1.0.0", "1.1.0"):
            site.add_package(version)
        [(path, module)] = toy()["user", "1.0"].items()
        for number in range(count):  # no two modules have the same hash
            files = {path: module + b"%d" % number}
            add_conda(site.channel, f"user{number}", "1", [LOOSE, PYTHON], files)
        index_channel(site.channel)
        yield site
    os.environ.clear()
    os.environ.update(kept)


def read_one_for_all(site):
    """Give every dependent the first one's reading, to spare a first audit that is not measured."""
    site.run("audit", "--channel", site.channel, "--package", "user0", expect=None)
    project = load_project(site.root)
    dependents = channel_dependents(
        unpatched_repodata(site.channel), channel_locator(str(site.channel), {}), ["toy"]
    )
    for each in dependents:
        reading = known_reading(project, dependents[0])
        cache_put("readings", reading_key(project, each.sha256), reading)


def audit(site, *options):
    cost = abipin("audit", "--channel", site.channel, "--json", *options, cwd=site.root)
    assert cost.code == 1 and '"verdict": "unknown"' not in cost.output, cost.output[:2000]
    return cost


def bench_audit():
    print("a first audit (target: 0.05 s for each small dependent)")
    for count in (200, 2000):
        with site_with(count) as site:
            first, second = audit(site), audit(site)
            package = next(site.channel.glob("*/user0-*"))
            env = {"ABIPIN_CACHE_DIR": site.root / "other"}
            alone = abipin("needs", package, env=env).succeeded().cpu
        each = f"{first.cpu / count:.3f} s each, and {alone:.2f} s with a process for each"
        print(f"  {count:6,} dependents {first}   {each}; again {second.cpu:.2f} s", flush=True)


def bench_dask(count=600):
    from distributed import LocalCluster

    print(f"a first audit of {count} dependents on Dask, with all three contracts")
    walls = []
    for workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with site_with(count) as site, LocalCluster(n_workers=workers, **options) as cluster:
            walls.append(audit(site, "--scheduler", cluster.scheduler_address).wall)
        print(f"  workers: {workers} {walls[-1]:6.2f} s wall   speed-up {walls[0] / walls[-1]:.2f}")


def bench_forge():
    """Measure a few named packages, and scale that up to all of the provider's dependents."""
    print("all dependents of numpy in conda-forge's linux-64, on paper")
    files = channel_files("conda-forge", ["linux-64"], unpatched=False)
    repodata = {"linux-64": read_repodata(files["linux-64"])}
    everything = channel_dependents(repodata, channel_locator("conda-forge", {}), ["numpy"])
    sample = [each for each in everything if each.name in SAMPLE and each.python == "3.12"]
    packages = [each.fetch().path for each in sample]
    with tempfile.TemporaryDirectory() as folder:
        code = "import abipin, sys; [abipin.needs(each) for each in sys.argv[1:]]"
        env = {"ABIPIN_CACHE_DIR": folder}
        cost = cost_of(sys.executable, "-c", code, *packages, env=env).succeeded()
    read, total = (sum(each.size for each in files) / 1e9 for files in (sample, everything))
    print(f"  reading {len(sample)} files of {read:.2f} GB {cost}")
    hours = cost.cpu / read * total / 3600
    print(f"  {len(everything):,} files of {total:.0f} GB: {hours:.0f} hours of CPU")


def one_by_one(site):
    """The CPU time for each file of solving for it on its own, from a sample."""
    repodata = unpatched_repodata(site.channel)
    files = [name for name, _ in records_of(repodata[HOST]) if name.startswith("user")]
    patch = {name: {"depends": [CAPPED, PYTHON]} for name in files[:PLAIN_SAMPLE]}
    breaks = {f"{HOST}/{name}": [("toy", "1.1.0")] for name in patch}
    start = time.process_time()
    verify(repodata, {HOST: instructions_for(patch)}, ["conda-forge"], breaks, shares=False)
    return (time.process_time() - start) / len(patch)


def bench_verify():
    print("patch verify, with the dependents read before (target: 10 s for 2,000)")
    for count in (2000, 20_000):
        with site_with(count) as site:
            read_one_for_all(site)
            words = ("patch", "verify", "--channel", site.channel, "--with-channel", "conda-forge")
            cost = abipin(*words, "--json", cwd=site.root).succeeded()
            assert cost.output.count("and not with toy 1.1.0") == count
            plain = f"solving for each alone: {one_by_one(site) * count:.0f} s, scaled up"
        print(f"  {count:6,} dependents {cost}   {plain}", flush=True)


def bench_publish():
    print("publish of one more release, patch unchanged (targets: 4 times at 300; 30 s at 20,000)")
    costs = []
    for count in (0, 300, 3000, 20_000):
        with site_with(count) as site:
            if count:
                read_one_for_all(site)
            site.release("1.1.0")
            site.build("1.1.1", "--to", "site")
            site.add_package("1.1.1")
            words = ("publish", "1.1.1", "--to", "site", "--allow=incomplete")
            costs.append(abipin(*words, cwd=site.root).succeeded())
            pins = [each["depends"] for each in site.records().values() if each["depends"]]
            assert pins == [[CAPPED, PYTHON]] * count
        ratio = f"{costs[-1].cpu / costs[0].cpu:.1f} times"
        print(f"  {count:6,} dependents {costs[-1]}   {ratio}", flush=True)


def bench_index():
    print("first indexing (target: linear), beside rattler's indexer, which checks less")
    ours = "from abipin.channel.index import index_channel; index_channel(folder)"
    theirs = "import asyncio, rattler.index as r; asyncio.run(r.index_fs(folder, force=True))"
    for count in (500, 5000, 50_000):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(count):
                add_conda(Path(folder), f"other{number}", "1", [], {"other.py": b""})
            start = f"import pathlib; folder = pathlib.Path({folder!r}); "
            cost = cost_of(sys.executable, "-c", start + ours + LEAVE).succeeded()
            floor = cost_of(sys.executable, "-c", start + theirs + LEAVE)
        beside = "stops with an error" if floor.code else f"{floor.cpu:.2f} s"
        each = f"{cost.cpu / count * 1000:.2f} ms each; rattler {beside}"
        print(f"  {count:6,} packages {cost}   {each}", flush=True)


def bench_propose():
    print("patch propose for cmake and rhash on conda-forge, repodata at hand (target: 30 s)")
    paths = [str(each) for each in channel_files("conda-forge", ["linux-64", "noarch"]).values()]
    code = "from abipin.channel.repodata import *; [read_repodata(Path(p)) for p in sys.argv[1:]]"
    floor = cost_of(sys.executable, "-c", f"import sys; {code}", *paths).succeeded()
    print(f"  only reading the repodata {floor}")
    for rule in CMAKE_RULES:
        with tempfile.TemporaryDirectory() as name:
            rules = write_files(Path(name, "rules"), {"rhash.yaml": RULE.format(*rule)})
            options = ("--rules", rules, "--subdir", "linux-64", "--no-audit", "--output", name)
            cost = abipin("patch", "propose", *options, "--json").succeeded()
        rules = [each["rule"] for each in json.loads(cost.output)["findings"]]
        print(f"  {rules.count('patch-proved'):3} patched files         {cost}", flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("audit", "dask", "forge", "verify", "publish", "index", "propose"):
        globals()[f"bench_{part}"]()
    sys.stdout.flush()
    os._exit(0)
