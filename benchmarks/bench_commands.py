"""Every command and every function of the API, on a small and a large input, in CPU time.

A cold run has the downloads and tools at hand, and nothing that abipin has worked out. A warm run
is the same command again. A tenfold input is run cold. Name rows (`needs "patch lint" api.diff`)
to run only those, and `small`, `large` or `tenfold` for only that size.
"""

import inspect
import os
import shutil
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import click

import abipin
import command_inputs as inputs
import measuring
from abipin import cli
from abipin.cache import cache_root
from abipin.doctor.remembered import SETTLED_AFTER_SECONDS
from abipin.process import network_jail
from command_inputs import ORACLE, PYTHON, Provider, wheel
from measuring import SHARED, cache_without_results, cost_of

SIZES = ("small", "large", "tenfold")
PROVIDERS = {
    "small": Provider("cymem", "2.0.11", "2.0.12"),
    "large": Provider("blis", "1.2.1", "1.3.0"),
}
PAIRS = {"small": ("cymem", "2.0.8", "2.0.11"), "large": ("lxml", "5.3.0", "5.3.1")}
PRESHED, THINC, SKLEARN = ("preshed", "3.0.9"), ("thinc", "8.2.5"), ("scikit-learn", "1.5.2")
CYMEMS = "pypi:cymem>=2.0.7,<=2.0.11"
FOR_PYTHON = ("--python", PYTHON)
BOUNDARY = '\n[[breaks]]\nversion = "{}"\nkind = "boundary"\nreason = "A benchmark."\n'
ACCEPTED = """
[[accepted]]
rule = "import-fails"
versions = ">=1"
symbols = ["blis.benchmark"]
reason = "A script for an older NumPy."
"""
UNZIP = "import sys, zipfile; [zipfile.ZipFile(each).testzip() for each in sys.argv[1:]]"
PARSE = (
    "import gc, msgspec, sys, zstandard; gc.disable(); "
    "opener = zstandard.open if '.zst' in sys.argv[1] else open; "
    "msgspec.json.decode(opener(sys.argv[1], 'rb').read())"
)


class Job(NamedTuple):
    input: str
    words: tuple  # after the command's name; of a function, its arguments as Python
    floor: tuple = ()  # a command that does the least that could be done with the input
    codes: tuple = (0,)  # the exit codes that are an answer
    env: dict | None = None


def unzipping(*wheels):
    return (sys.executable, "-c", UNZIP, *wheels)


def label(package):
    return " ".join(package)


# Each function below makes a job's input in `folder`, where the job then runs.
def inspect_job(size, folder):
    package = ("cymem", "2.0.11") if size == "small" else SKLEARN
    return Job(label(package), (wheel(*package),), unzipping(wheel(*package)))


def diff_job(size, folder):
    name, old, new = PAIRS.get(size, PAIRS["small"])
    files, text = [wheel(name, old), wheel(name, new)], f"{name} {old} and {new}"
    if size == "tenfold":
        files[1:] = sorted(inputs.rebuilds(folder / "new", files[1], 10).iterdir())
        text = "small, with 10 new files"
    return Job(text, tuple(files), unzipping(*files), (0, 1))


def gate_job(size, folder):
    name, old, new = PAIRS[size]
    floor = unzipping(wheel(name, old), wheel(name, new))
    words = (wheel(name, new), "--baseline", wheel(name, old))
    return Job(f"{name} {new} against {old}", words, floor, (0, 1))


def needs_job(size, folder):
    package = SKLEARN if size == "large" else PRESHED
    file, text = wheel(*package), label(package)
    if size == "tenfold":
        file, text = inputs.enlarged(folder, file, 10), "small, with its modules 10 times"
    return Job(text, (file,), unzipping(file))


def check_job(size, folder):
    consumer, provider = wheel(*PRESHED), wheel("cymem", "2.0.11")
    text, providers = "preshed 3.0.9 against cymem 2.0.11", [provider]
    if size == "large":
        consumer, providers = wheel(*SKLEARN), [wheel("scipy", "1.14.1")]
        text = "scikit-learn 1.5.2 against SciPy 1.14.1"
    consumers = [consumer]
    if size == "tenfold":
        consumers = sorted(inputs.rebuilds(folder / "many", consumer, 10).iterdir())
        text = "small, with 10 consumers"
    words = (*consumers, "--against", *providers)
    return Job(text, words, unzipping(*consumers, *providers))


def audit_job(size, folder):
    if size == "tenfold":
        files = inputs.rebuilds(folder / "wheels", wheel(*PRESHED), 10)
        text = "small, with 10 dependents"
    else:
        packages = [PRESHED] if size == "small" else [PRESHED, THINC]
        files = inputs.gather(folder / "wheels", [wheel(*each) for each in packages])
        text = f"{' and '.join(map(label, packages))} against cymem 2.0.7 to 2.0.11"
    words = ("--channel", files, "--provider", "cymem", "--against", CYMEMS, *FOR_PYTHON)
    return Job(text, words, unzipping(*files.iterdir()), (0, 1))


def doctor_job(size, folder):
    package, module = (PRESHED, "preshed.maps") if size == "small" else (SKLEARN, "sklearn.svm")
    others = () if size == "small" else ("scipy==1.14.1", "numpy==2.1.3")
    env = inputs.environment(folder / "env", "==".join(package), *others)
    time.sleep(SETTLED_AFTER_SECONDS)  # doctor remembers nothing of files that are being written
    floor = (*network_jail(), env / "bin/python", "-c", f"import {module}")
    return Job(f"an environment with {label(package)}", (env,), floor)


def patching_job(size, folder):
    """For the commands that apply rules and solve nothing."""
    if size == "small":
        text, rules = "1 rule, cmake's records", inputs.rule(folder)
        repodata = inputs.some_repodata(folder, "cmake", "rhash")
    else:
        text, repodata = "1,071 rules, 42,690 records", ORACLE / "linux-64/repodata.json.zst"
        rules = inputs.unpack(ORACLE / "rules.tar.zst", folder) / "patch_yaml"
    if size == "tenfold":
        text = "large, with each record 10 times"
        repodata = inputs.tenfold_repodata(folder.parent, repodata)
    words = ("--rules", rules, "--repodata", repodata, "--subdir", "linux-64")
    return Job(text, words, (sys.executable, "-c", PARSE, repodata), (0, 1))


def proving_job(size, folder, output=()):
    words = ("--rules", inputs.rule(folder), "--no-audit", *output)
    if size == "small":
        repodata = inputs.some_repodata(folder, "cmake", "rhash")
        text, where = "1 rule, cmake's records", ("--repodata", repodata, "--with-channel")
    else:
        repodata = inputs.forge_repodata()
        text, where = "1 rule, conda-forge's linux-64", ("--channel",)
    words += (*where, "conda-forge", "--subdir", "linux-64")
    return Job(text, words, (sys.executable, "-c", PARSE, repodata), (0, 1))


def feedstock_job(size, folder):
    branch = "11.8" if size == "small" else "12.9"
    inputs.unpack(SHARED / "feedstock.tar.zst", folder)
    return Job(f"cuda-python's branch {branch}", (folder / branch,), codes=(0, 1))


def bump_job(size, folder):
    if size == "small":
        source, version, text = inputs.example_source(folder), "1.0.0", "the example's tarball"
        measuring.abipin("init", "--provider", "abipin-circles", cwd=folder).succeeded()
    else:
        provider = continue_from("init", size, folder)
        source, version, text = inputs.sdist(provider), provider.new, f"the sdist of {provider}"
    return Job(text, (version, "--source", source), ("tar", "-tzf", source))


def settings_job(size, folder):
    """For the commands that print what abipin.toml says of a version."""
    if size == "large":
        return Job("cuda-python 12.9.11", ("12.9.11",))
    provider = continue_from("init", size, folder)
    return Job(str(provider), (provider.new,))


def pins_job(size, folder):
    if size == "small":
        return Job("cuda-python's lines", ())
    consumer, provider = wheel("rmm-cu12", "24.12.0"), wheel("cuda-python", "12.6.2.post1")
    words = ("--for", consumer, "--against", provider)
    text = "rmm-cu12 24.12.0 against cuda-python 12.6.2.post1"
    return Job(text, words, unzipping(consumer, provider), (0, 1))


def init_job(size, folder):
    # It refuses to write a project twice, so its warm run goes to another folder.
    provider = PROVIDERS[size]
    return Job(provider.name, ("--provider", provider.name, "--line", provider.new[0]))


def cache_job(size, folder):
    if size == "small":
        return Job("an empty cache", (), env={"ABIPIN_CACHE_DIR": folder / "empty"})
    usual = cache_root()
    return Job("this machine's cache", (), ("du", "-s", usual), env={"ABIPIN_CACHE_DIR": usual})


def building_job(size, folder):
    provider = continue_from("init", size, folder)
    if size == "large":
        with (folder / "abipin.toml").open("a") as settings:
            settings.write(ACCEPTED)
    file = wheel(provider.name, provider.new)
    words = (provider.new, "--from", inputs.gather(folder / "wheels", [file]), *FOR_PYTHON)
    return Job(f"{provider}, one cell", words, unzipping(file))


def staged_job(size, folder, after, options=(), codes=(0,)):
    """For the commands that work on what the row `after` has left."""
    provider = continue_from(after, size, folder)
    return Job(f"{provider}, one cell", (provider.new, *options), codes=codes)


def repair_job(size, folder):
    provider = continue_from("release", size, folder)
    with (folder / "abipin.toml").open("a") as settings:
        settings.write(BOUNDARY.format(provider.next))
    return Job(f"{provider}, rebuilt for a boundary", (provider.next,))


def call(job_for, size, folder):
    """A command's job as the arguments of the function of that name."""
    job = job_for(size, folder)
    words = [str(word) for word in job.words]
    if job_for is audit_job:
        arguments = f"{words[1]!r}, provider='cymem', against={CYMEMS!r}, python={PYTHON!r}"
    else:
        arguments = ", ".join(repr(word) for word in words if word != "--against")
    return job._replace(words=(arguments,), codes=(0,))


TWO, THREE = SIZES[:2], SIZES
ROWS = {
    "needs": (needs_job, THREE),
    "inspect": (inspect_job, TWO),
    "diff": (diff_job, THREE),
    "gate": (gate_job, TWO),
    "check": (check_job, THREE),
    "pins": (pins_job, TWO),
    "audit": (audit_job, THREE),
    "doctor": (doctor_job, TWO),
    "patch derive": (audit_job, THREE),
    "patch generate": (patching_job, THREE),
    "patch diff": (patching_job, THREE),
    "patch lint": (patching_job, THREE),
    "patch verify": (proving_job, TWO),
    "patch propose": (partial(proving_job, output=("--output", "proposed")), TWO),
    "feedstock": (feedstock_job, TWO),
    "init": (init_job, TWO),
    "bump": (bump_job, TWO),
    "matrix": (settings_job, TWO),
    "cibuildwheel": (settings_job, TWO),
    "build": (building_job, TWO),
    "draft": (partial(staged_job, after="build", options=("--from", "wheels")), TWO),
    "publish": (partial(staged_job, after="build"), TWO),
    "release": (building_job, TWO),
    "status": (partial(staged_job, after="release", codes=(0, 1)), TWO),
    "withdraw": (partial(staged_job, after="release", options=("--reason", "A benchmark.")), TWO),
    "repair": (repair_job, TWO),
    "cache": (cache_job, TWO),
    "api.needs": (partial(call, needs_job), THREE),
    "api.diff": (partial(call, diff_job), TWO),
    "api.check": (partial(call, check_job), TWO),
    "api.audit": (partial(call, audit_job), THREE),
}


def names_in(group=cli.abipin, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from names_in(command, f"{name} ")
        else:
            yield prefix + name


def without_a_row():
    functions = (name for name in abipin.__all__ if inspect.isfunction(getattr(abipin, name)))
    return sorted({*names_in(), *(f"api.{name}" for name in functions)} - ROWS.keys())


def folder_of(name, size):
    return Path.cwd() / f"{name}-{size}".replace(" ", "-")


def continue_from(name, size, folder):
    """Fill `folder` with what another row leaves, and return that row's provider."""
    measure(name, size)
    shutil.copytree(folder_of(name, size), folder, dirs_exist_ok=True)
    return PROVIDERS[size]


@cache
def measure(name, size):
    """The job, and the CPU time of its cold run, its warm run and its floor."""
    folder = folder_of(name, size)
    if folder.exists():
        raise RuntimeError(f"the row {name} has failed")
    folder.mkdir()
    job = ROWS[name][0](size, folder)
    env = cache_without_results(Path("caches", folder.name).absolute()) | (job.env or {})
    command = ("-m", "abipin", *name.split(), *job.words)
    if name.startswith("api."):
        command = ("-c", f"import abipin; abipin.{name.removeprefix('api.')}({job.words[0]})")

    def run(cwd):
        cost = cost_of(sys.executable, *command, env=env, cwd=cwd, with_errors=True)
        if cost.code not in job.codes:
            raise RuntimeError(f"exited with {cost.code}:\n{cost.output[-1500:]}")
        return cost.cpu

    cold = run(folder)
    again = tempfile.mkdtemp(dir=folder.parent) if name == "init" else folder
    warm = None if size == "tenfold" else run(again)
    return job, cold, warm, cost_of(*job.floor).succeeded().cpu if job.floor else None


def print_table(names, sizes):
    """Print the table in Markdown; returns whether every row could be measured."""
    print("| Command | Size | Input | Cold | Warm | Floor |\n|---|---|---|--:|--:|--:|")
    is_whole = True
    for name in names:
        for size in (each for each in ROWS[name][1] if each in sizes):
            try:
                job, *times = measure(name, size)
            except (RuntimeError, OSError, abipin.AbipinError) as error:
                print(f"{name}, {size}: {error}", file=sys.stderr, flush=True)
                is_whole = False
                continue
            cells = " | ".join("" if each is None else f"{each:.2f}" for each in times)
            print(f"| `{name}` | {size} | {job.input} | {cells} |", flush=True)
    return is_whole


if __name__ == "__main__":
    if missing := without_a_row():
        sys.exit(f"no row measures {', '.join(missing)}")
    asked = sys.argv[1:]
    if unknown := set(asked) - {*ROWS, *SIZES}:
        sys.exit(f"there is no row or size {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        rows = [each for each in asked if each in ROWS] or ROWS
        is_whole = print_table(rows, set(asked) & set(SIZES) or SIZES)
    os._exit(0 if is_whole else 1)  # py-rattler's threads can crash a shutdown
