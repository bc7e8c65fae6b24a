"""abipin patch propose"""

from pathlib import Path
from typing import Any

import click

from abipin.cli import outputs
from abipin.cli.options import FOLDER, common_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.cli.patch.inputs import input_options
from abipin.cli.patch.proving import proof_options
from abipin.cli.patch.verify import VerifyJson
from abipin.findings import exit_code
from abipin.patching.inputs import PatchInputs
from abipin.patching.proof import Proof, proof_summary
from abipin.patching.propose import propose_patch


class ProposeJson(VerifyJson):
    rule_file: outputs.Text  # the path of the rule file
    request: outputs.Text  # the path of the pull request's text


@click.command("propose")
@input_options
@proof_options
@click.option("--name", help="The start of the rule file's name. Default: from the rule files.")
@click.option(
    "--output",
    type=FOLDER,
    default="proposal",
    show_default=True,
    help="The folder to write to, which may be a clone of conda-forge's patch repository.",
)
@common_options
def command(
    inputs: PatchInputs, name: str | None, output: Path, as_json: bool, **proof: Any
) -> None:
    """Write the rule file and pull request for conda-forge.

    Nothing is sent. The rules must pass lint and verify.
    The channel is conda-forge unless another is given.

    \b
    Example:
      abipin patch propose --rules patches --breaks 'rmm <22.08:cuda-python >=11.7.1'
    \f
    It writes two files:

    - `recipe/patch_yaml/NAME-HASH.yaml` has all the rules, with their comments. The hash of the
      text keeps it from replacing a file of conda-forge's.
    - `pull-request.md` has their checklist, the comments, the solver's findings, and the diff, also
      in the format of their `show_diff.py`. The diff shows these rules alone, without conda-forge's
      own.

    A lint error, a missing timestamp, a rule that the evidence contradicts or a failed proof exits
    1, and writes nothing. If some file could not be proved, the request says so, and the exit code
    is 2.

    - For rules about another library than the project's, add `--provider NAME`. Without it no
      binary is read, and a warning says so.
    - With `--rules`, only the packages that those rules change are audited.
    - Your rule files are copied as they are, so their layout is yours to mend.
    - The checklist's point about future packages is ticked only if every rule's timestamp is in the
      past.
    - Two points are left for you, in their repository. Run `pre-commit run -a`, and replace
      abipin's diff with the output of `python recipe/show_diff.py`.
    """
    with showing_progress():
        rule_file, request, findings = propose_patch(inputs, Proof(**proof), name, output)
    if as_json:
        print_json(ProposeJson, rule_file=rule_file, request=request, findings=findings)
    else:
        say(f"Wrote {rule_file} and {request}. {proof_summary(findings)}")
    finish(exit_code(findings))
