"""Whether a consumer that has only a package's run_exports can be installed."""

from collections.abc import Sequence
from pathlib import Path

from abipin.artifacts.artifact import Artifact
from abipin.manifest import Check

NAME = "exports solve"


def check_exports(
    packages: Sequence[Artifact], channels: Sequence[str | Path], *, is_installable: bool
) -> Check:
    """Solve for the run_exports of the last of `packages`, in `channels` that begin with theirs.

    Where the package itself cannot be installed for want of a requirement, that is a warning.
    """
    from abipin.channel.solve import Solver  # slow to import, and a rerun has no use for it

    exports = packages[-1].run_exports(constraints=False)
    if not exports:
        return Check(NAME, "skipped", "it exports nothing")
    solution = Solver(channels).solve(exports, packages[0].platform)
    listed = "; ".join(exports)
    if solution.solved:
        return Check(NAME, "passed", f"a consumer with only {listed} can be installed")
    cause = f"a consumer with {listed} cannot be installed: {solution.first_cause}"
    return Check(NAME, "failed" if is_installable else "warning", f"{cause}\n{solution.conflict}")
