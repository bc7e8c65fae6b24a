"""abipin patch verify"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.cli.patch.inputs import input_options
from abipin.cli.patch.proving import proof_options
from abipin.findings import Finding, exit_code
from abipin.patching.inputs import PatchInputs
from abipin.patching.proof import Proof, proof_summary, verify_patch


class VerifyJson(Struct):
    findings: Sequence[Finding]  # what the solver found


@click.command("verify")
@input_options
@click.option(
    "--instructions",
    "given",
    type=click.Path(path_type=Path),
    help="Verify these in place of rules: a file, or a folder of SUBDIR/patch_instructions.json.",
)
@proof_options
@common_options
def command(inputs: PatchInputs, given: Path | None, as_json: bool, **proof: Any) -> None:
    """Prove a patch with the solver. Nothing is written.

    Exits 1 if a package becomes uninstallable or can still be installed with a release that
    breaks it, and 2 if one could not be installed before either. Which releases break a
    channel's files is read off their binaries; --breaks names more.

    \b
    Example:
      abipin patch verify --channel dist/channel --with-channel conda-forge \\
        --breaks 'rmm <22.08:cuda-python >=11.7.1'
    \f
    The instructions are applied in memory, as conda-index applies them. Then py-rattler solves for
    each file that is patched, that depends on a patched package, or that is known to break.
    [Rules](rules.md#rules-on-a-patch) explains the findings.

    - A file is `unknown` if it cannot be solved for even without the patch, or its solve runs out
      of time. So it is if its binaries could not be judged, or no release fits it.
    - No channel of `--with-channel` has priority.
    - Every platform is solved for as a machine with the newest system, CUDA driver and GPU. The
      result is thus the same on any host. Where a file asks for a certain CPU, or for something
      older, the machine may have that.
    - A dependency with a condition has to be capped only under that condition.
    - noarch files are solved for on each platform that has records.

    Each solve takes about a second, and a large channel has thousands of files that could be
    installed with a patched one. So abipin saves solves:

    - Files with the same requirements share one solve, unless the solution names the file's own
      package.
    - A file that has no other choice than the patched one is always solved for.
    - If more than 200 have another choice, only the newest file of each package that requires a
      patched one is. The finding `not-solved` counts the rest. `--exhaustive` and `publish` solve
      for all.
    """
    if inputs.rules is not None and given is not None:
        raise click.UsageError("Give either --rules or --instructions.")
    with showing_progress():
        findings = verify_patch(inputs, Proof(**proof), given)
    if as_json:
        print_json(VerifyJson, findings=findings)
    else:
        for finding in findings:
            line = f"{finding.rule}: {finding.module or ''} {finding.cause}. {finding.fix}"
            say(" ".join(line.split()), finding.severity)
        say(proof_summary(findings))
    finish(exit_code(findings))
