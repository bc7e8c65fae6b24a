"""A break that is open on conda-forge, taken from the derived rule to a program that runs."""

import subprocess

from abipin.channel.apply import apply_by_subdir
from abipin.channel.repodata import read_repodata
from abipin.channel.solve import Solver
from abipin.channel.sources import channel_files
from abipin.patches.engine import generate
from abipin.patches.rules import load_rules
from abipin.toolchain.conda import create_environment
from support import abipin, abipin_json

# By package: its provider, the build that breaks, a release that breaks it, and a command.
OPEN_BREAKS = {
    "snzip": ("snappy", "1.0.4 h6416369_1001", "1.1.9 hbd366e4_1", ["snzip", "-h"]),
    "openjpeg": ("libtiff", "2.1.0 2", "4.5.0", ["opj_compress", "-h"]),
    "cmake": ("rhash", "3.27.4 hcfe8598_1", "1.4.4", ["cmake", "--version"]),
}


def mend(package, folder):
    """Derive and prove the rule, and run the program that the solver then installs."""
    provider, build, breaking, (program, *arguments) = OPEN_BREAKS[package]
    options = ("--provider", provider, "--channel", "conda-forge")
    rules = folder / "rules"
    abipin(
        "patch",
        "derive",
        *options,
        "--package",
        package,
        "--platform",
        "linux-64",
        "--output",
        rules,
    )
    abipin("patch", "lint", "--strict", "--rules", rules, expect=0)
    proof = abipin("patch", "verify", *options, "--rules", rules, "--subdir", "linux-64", expect=0)

    files = channel_files("conda-forge", ["linux-64", "noarch"], unpatched=False)
    served = {subdir: read_repodata(path) for subdir, path in files.items()}
    patch = {subdir: generate(load_rules(rules), each, subdir) for subdir, each in served.items()}
    before, after = Solver([], served), Solver([], apply_by_subdir(served, patch))
    wanted, broken = f"{package} =={build}", f"{provider} =={breaking}"
    assert before.solve([wanted, broken], "linux-64").solved
    assert not after.solve([wanted, broken], "linux-64").solved

    records = after.solve([wanted], "linux-64").records
    specs = [f"{each.name.normalized} =={each.version} {each.build}" for each in records]
    create_environment(folder / "env", specs, ["conda-forge"])
    command = [folder / "env/bin" / program, *arguments]
    done = subprocess.run(command, env={"LD_BIND_NOW": "1"}, capture_output=True, text=True)
    assert program in (done.stdout + done.stderr) and done.returncode in (0, 1), done
    # The host may have the library too, which doctor would not be fooled by.
    pairs = abipin_json("doctor", folder / "env", "--package", package, "--confirm")["pairs"]
    assert [each["verdict"] for each in pairs if each["provider"] == provider] == ["ok"], pairs
    # The headers of its other providers have changed over the years, but each must load.
    assert all(each["verdict"] != "fails" for each in pairs), pairs
    [chosen] = [spec for spec in specs if spec.startswith(f"{provider} ")]
    return f"{proof.stdout.splitlines()[0]} It runs with {chosen}."
