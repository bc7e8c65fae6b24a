"""Start-up, `diff` and `gate`, each beside the least that it could cost."""

import shutil
import sys
import tempfile
from pathlib import Path

from measuring import abipin, cost_of, median

STEPS = (("11.7.0", "11.7.1"), ("13.4.3", "13.4.4"))


def bench_help():
    ours = median(lambda: abipin("--help").succeeded())
    floor = median(lambda: cost_of(sys.executable, "-c", "import click"))
    print(f"--help (target: 0.2 s)        {ours}   importing click alone: {floor.wall:.2f} s wall")


def bench_step(old, new, cache):
    def run(*arguments):
        return abipin(*arguments, "--python", "3.10", env={"ABIPIN_CACHE_DIR": cache})

    def forget_all_but_downloads():
        for area in ("snapshots", "metadata", "interop", "headers"):
            shutil.rmtree(cache / area, ignore_errors=True)

    before, after = (f"pypi:cuda-python=={version}" for version in (old, new))
    run("gate", after).succeeded()
    forget_all_but_downloads()
    print(f"{old} to {new}")
    print(f"  gate, cold (target: 30 s)   {run('gate', after).succeeded()}")
    print(f"  gate, cached                {median(lambda: run('gate', after))}")
    forget_all_but_downloads()
    cold, cached = run("diff", before, after), median(lambda: run("diff", before, after))
    print(f"  diff, cold                  {cold}")
    print(f"  diff, cached (target: 0.5 s){cached}   {cold.wall / cached.wall:.0f} times faster")


if __name__ == "__main__":
    bench_help()
    with tempfile.TemporaryDirectory() as folder:
        for step in STEPS:
            bench_step(*step, Path(folder))
