"""`abipin needs` and `abipin check`: speed, memory, and the verdicts on every recorded pair.

Whole processes, CPU time with children. The first run downloads about 2 GB and takes the
providers' snapshots. Name `needs`, `check` or `pairs` to run only those parts.
"""

import json
import statistics
import sys
import tempfile
from collections import Counter

import measuring
from abipin.config.load import load_project
from abipin.process import network_jail
from abipin.sources.refs import Selection, parse_ref, resolve
from abipin.sources.releases import locate_release
from abipin.toolchain.pythons import find_python
from measuring import cost_of, median

TRUTH = measuring.SHARED / "truth"
RMM, RMM_PYTHON, RMM_MODULE = "pypi:rmm-cu12==24.12.0", "3.10", "rmm.pylibrmm.device_buffer"
LINE = "pypi:cuda-python>=12,<13"
CONSUMERS = (
    (RMM, RMM_PYTHON),
    ("pypi:rmm-cu12==26.10.0", "3.11"),
    ("pypi:scikit-learn==1.2.2", "3.10"),  # these two are the largest consumers in the pairs
    ("pypi:scikit-learn==1.8.0", "3.12"),
)
PAIRS_WITH_PIP = 4
UNZIP = "import sys,zipfile; zipfile.ZipFile(sys.argv[1]).testzip()"


def abipin(*arguments, env=None):
    return measuring.abipin(*arguments, "--json", env=env)


def uncached_needs(wheel):
    with tempfile.TemporaryDirectory() as cache:
        cost = abipin("needs", wheel, env={"ABIPIN_CACHE_DIR": cache})
    answer = json.loads(cost.output)
    assert answer["needs"] and not answer["unknown"], answer
    return cost


def bench_needs():
    print("needs, with an empty cache (targets: rmm 1 s; the largest 10 s and 500 MB)")
    for ref, python in CONSUMERS:
        wheel = resolve(ref, Selection(python, project=load_project())).path
        ours = median(lambda wheel=wheel: uncached_needs(wheel))
        floor = median(lambda wheel=wheel: cost_of(sys.executable, "-c", UNZIP, wheel))
        print(f"  {ref:28}{ours}   only unzipping it: {floor.cpu:.2f} s CPU")


def install_and_import(version):
    """As one would by hand, with every download cached."""
    selection = Selection(RMM_PYTHON, project=load_project())
    consumer = resolve(RMM, selection).path
    provider = locate_release(parse_ref(f"pypi:cuda-python=={version}"), selection).fetch().path
    with tempfile.TemporaryDirectory() as folder:
        python = f"{folder}/bin/python"
        steps = (
            [find_python(RMM_PYTHON).executable, "-m", "venv", folder],
            [python, "-m", "pip", "install", provider, "numpy", "numba"],
            [python, "-m", "pip", "install", "--no-deps", consumer],
            [*network_jail(), python, "-c", f"import {RMM_MODULE}"],
        )
        return sum(cost_of(*step).cpu for step in steps)


def bench_check():
    command = ("check", RMM, "--python", RMM_PYTHON, "--against", LINE)
    versions = [each["version"] for each in json.loads(abipin(*command).output)["results"]]
    warm = median(lambda: abipin(*command))
    print(f"check of {RMM} against {len(versions)} releases (targets: 1 s, 50 times faster)")
    print(f"  warm cache                  {warm}")
    confirmed = abipin(*command, "--confirm")
    results = json.loads(confirmed.output)["results"]
    on_paper = json.loads(warm.output)["results"]
    agree = sum(a["confirmed"] == b["verdict"] for a, b in zip(results, on_paper, strict=True))
    print(f"  --confirm (uv)              {confirmed}   {confirmed.cpu / warm.cpu:.0f} times ours")
    print(f"  {agree} of {len(results)} real imports gave the same verdict")
    sample = versions[:: len(versions) // PAIRS_WITH_PIP][:PAIRS_WITH_PIP]
    by_pip = statistics.mean(map(install_and_import, sample)) * len(versions)
    scaled = f"{by_pip / warm.cpu:.0f} times ours, scaled up from {len(sample)} pairs"
    print(f"  venv, pip and import        {by_pip:6.2f} s CPU   {scaled}")


def bench_pairs():
    if not TRUTH.is_dir():
        print("recorded pairs: skipped, because ../shared/truth is not beside this checkout")
        return
    tally = Counter()
    for file in (TRUTH / "ecosystem-pairs.json", TRUTH / "rmm-pairs.json"):  # Cython's
        for pair in json.loads(file.read_text()):
            options = ("--against", pair["provider"], "--python", pair["python"])
            answer = json.loads(abipin("check", pair["consumer"], *options).output)
            verdict = answer["results"][0]["verdict"] if "results" in answer else answer["error"]
            findings = answer["results"][0]["findings"] if "results" in answer else []
            if {each["rule"] for each in findings if each["severity"] == "break"} == {
                "listed-broken"
            }:
                verdict = "ok"  # on paper it imports, and only abipin.toml rules it out
            tally[verdict == pair["verdict"]] += 1
            if verdict != pair["verdict"]:
                print(f"  {pair['consumer']} {pair['provider']}: {verdict}, not {pair['verdict']}")
    print(f"recorded pairs: {tally[True]} of {tally.total()} get the verdict of the real import")


if __name__ == "__main__":
    parts = {"needs": bench_needs, "check": bench_check, "pairs": bench_pairs}
    for name in sys.argv[1:] or parts:
        parts[name]()
