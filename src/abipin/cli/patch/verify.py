"""abipin patch verify"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say, say_all, showing_progress
from abipin.cli.patch.inputs import input_options
from abipin.cli.patch.proving import ONLY_INSTALLABLE, proof_options
from abipin.findings import Finding, exit_code
from abipin.patching.inputs import PatchInputs
from abipin.patching.proof import Proof, verify_patch
from abipin.report.patch import proof_lines, proof_verdict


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

    - A file is `unknown` if it cannot be solved for even without the patch, its solve runs out
      of time, its binaries could not be judged, or no release fits it.
    - If no release is known to break any file, the proof shows only that the files stay
      installable, and says so.
    - No channel of `--with-channel` has priority.
    - Every platform is solved for as a machine with the newest system, CUDA driver and GPU. The
      result is thus the same on any host. A file that asks for a certain CPU, or for something
      older, gets a machine that has it.
    - A dependency with a condition has to be capped only under that condition.
    - noarch files are solved for on each platform that has records.

    A solve can take a second, and a large channel has thousands of files that could be
    installed with a patched one. So abipin saves solves:

    - Files with the same requirements share one solve, unless the solution names the file's own
      package.
    - A solve is first tried among the packages of earlier solutions, then in the channels.
    - A file that cannot be installed without a patched one is always solved for.
    - If more than 200 others could be installed with one, they are sampled: of each package that
      requires a patched file, the newest file. The finding `not-solved` counts the rest.
      `--exhaustive` and `publish` solve for all.
    """
    if inputs.rules is not None and given is not None:
        raise click.UsageError("Give either --rules or --instructions.")
    with showing_progress():
        findings, has_breaks = verify_patch(inputs, Proof(**proof), given)
    if as_json:
        print_json(VerifyJson, findings=findings)
    else:
        say_all([proof_verdict(findings, inputs.where), *proof_lines(findings)])
        if findings and not exit_code(findings):
            if not has_breaks:
                say(ONLY_INSTALLABLE, "warning")
            elif not given:
                say("With the same options, `abipin patch propose` writes the pull request.")
    finish(exit_code(findings))
