"""`needs` under Cython's contract, from an empty cache, beside unzipping the same wheel."""

import json
import tempfile
from pathlib import Path

from abipin.sources.refs import Selection, resolve
from measuring import ROUNDS, abipin, cost_of, middle

PYTHON = "3.11"
# Built with Cython 3.1, and with 3.2 or later, whose names lie in a compressed table.
WHEELS = {"pypi:pandas==2.3.0": " (target: 6 times)", "pypi:scikit-learn==1.9.0": ""}


def one_round(wheel):
    """The ratio to the baseline, and both costs. Each round has its own, since speed drifts."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        unzip = cost_of("unzip", "-q", wheel, "-d", folder / "site").succeeded()
        command = ("needs", "--contract", "cython", "--json", wheel)
        needs = abipin(*command, env={"ABIPIN_CACHE_DIR": folder / "cache"}).succeeded()
    found = json.loads(needs.output)
    assert found["needs"] and not found["unknown"], found["unknown"]
    return needs.cpu / unzip.cpu, unzip, needs


def main():
    for ref, target in WHEELS.items():
        wheel = resolve(ref, Selection(python=PYTHON)).path
        rounds = [one_round(wheel) for _ in range(ROUNDS)]
        ratio, unzip, needs = middle(rounds)
        ratios = ", ".join(f"{each[0]:.1f}" for each in rounds)
        print(f"{ref}{target}")
        print(f"  unzip  {unzip}")
        print(f"  needs  {needs}   {ratio:.1f} times (rounds: {ratios})", flush=True)


if __name__ == "__main__":
    main()
