"""Three platforms from one Linux machine: real releases, refusals, and the recorded pairs.

Name parts (`bench_platforms.py refusals pairs`) to run only those.
"""

import ctypes
import json
import os
import sys
import tempfile
from pathlib import Path

from abipin.platforms import Cell
from abipin.toolchain.environments import throwaway_environment
from measuring import SHARED, abipin

PLATFORMS = ("linux-64", "linux-aarch64", "win-64")
RELEASES = {"11.7.1": "3.10", "12.9.11": "3.12"}
BROKEN = ("11.8.3", "11.8.4", "12.6.1")
PR_SET_CHILD_SUBREAPER = 36


def with_orphans(cost):
    """The cost with that of Wine's servers, which leave their parents and end as our children."""
    try:
        while (ended := os.wait4(-1, os.WNOHANG))[0]:
            cost = cost._replace(cpu=cost.cpu + ended[2].ru_utime + ended[2].ru_stime)
    except ChildProcessError:
        pass
    return cost


def releases(versions=RELEASES):
    for version in versions:
        with tempfile.TemporaryDirectory() as folder:
            out, env = Path(folder, "dist"), {"ABIPIN_CACHE_DIR": Path(folder, "cache")}
            words = ("release", version, "--platform", "all", "--python", RELEASES[version])
            for label in ("empty cache", "second run"):
                cost = with_orphans(abipin(*words, "--out", out, env=env)).succeeded()
                print(f"{' '.join(words)}, {label}: {cost}", flush=True)
            print(cost.output, flush=True)
            for platform in PLATFORMS:
                imports_from_the_index(out, Cell(platform, RELEASES[version]))


def imports_from_the_index(out, cell):
    """Install the published wheel, with the pywin32 that 11.7.1 does not declare, and import it."""
    entries = json.loads((out / "manifest.json").read_text())["entries"]
    [wheel] = (e for e in entries if (e["kind"], e["platform"]) == ("wheel", cell.platform))
    with throwaway_environment(cell.python, cell.platform) as environment:
        file = out / "index/simple" / wheel["name"] / wheel["filename"]
        environment.install([file, "pywin32; sys_platform == 'win32'"])
        command = [environment.python, "-I", "-c", "import cuda.cuda, cuda.cudart, cuda.nvrtc"]
        environment.runner.run(command, timeout=120).require(f"importing {file.name}")
    print(f"  {wheel['filename']} imports under {environment.runner.emulator or 'no emulator'}")


def refusals():
    for version in BROKEN:
        for platform in PLATFORMS:
            words = ("gate", f"pypi:cuda-python=={version}", "--platform", platform)
            cost = with_orphans(abipin(*words, "--python", "3.10", "--json"))
            findings = json.loads(cost.output)["findings"]
            rules = {f["rule"] for f in findings if f["severity"] != "info" and not f["accepted"]}
            print(f"{version} {platform:14} exit {cost.code} {cost}  {sorted(rules)}", flush=True)


def pairs():
    recorded, right = json.loads((SHARED / "truth/platform-pairs.json").read_text()), 0
    for pair in recorded:
        words = ("check", pair["consumer"], "--against", pair["provider"], "--json")
        cost = abipin(*words, "--python", pair["python"], "--platform", pair["platform"])
        verdict = json.loads(cost.output)["results"][0]["verdict"]
        right += verdict == pair["verdict"]
        if verdict != pair["verdict"]:
            print(f"  {verdict} for {pair}")
    print(f"check gives the recorded verdict for {right} of {len(recorded)} pairs")


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    parts = {"releases": releases, "refusals": refusals, "pairs": pairs}
    parts |= {version: lambda version=version: releases([version]) for version in RELEASES}
    for name in sys.argv[1:] or ("releases", "refusals", "pairs"):
        parts[name]()
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash an interpreter that is shutting down
