"""abipin patch propose"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from abipin.channel.verify import PATCH_PROVED
from abipin.cli import outputs
from abipin.cli.options import FOLDER, common_options
from abipin.cli.output import finish, print_json, say_all, showing_progress
from abipin.cli.patch.inputs import input_options
from abipin.cli.patch.proving import ONLY_INSTALLABLE, proof_options
from abipin.cli.patch.verify import VerifyJson
from abipin.findings import exit_code
from abipin.patching.inputs import PatchInputs
from abipin.patching.proof import Proof
from abipin.patching.propose import Proposal, propose_patch
from abipin.report.lines import TextLine
from abipin.report.patch import proof_lines, proof_verdict
from abipin.text import and_more, counted

_TIGHT_PINS_SHOWN = 5


class ProposeJson(VerifyJson):
    rule_file: outputs.Text  # the path of the rule file
    request: outputs.Text  # the path of the pull request's text
    # The patched files whose served pin is at least as tight already, as "subdir/filename".
    already_tight: Sequence[str]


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
    is 2. Rules that change no file exit 2, and write nothing.

    - For rules about another library than the project's, add `--provider NAME`. Without it the
      patched files' binaries are not read, and a warning says so.
    - It names the files whose served pin is already as tight as the rules', or tighter.
    - With `--rules`, only the packages that those rules change are audited.
    - Your rule files are copied as they are, so their layout is yours to mend.
    - The checklist's point about future packages is ticked only if every rule's timestamp is in the
      past.
    - Two points are left for you, in their repository. Run `pre-commit run -a`, and replace
      abipin's diff with the output of `python recipe/show_diff.py`.
    """
    with showing_progress():
        made = propose_patch(inputs, Proof(**proof), name, output)
    findings = made.proved.findings
    if as_json:
        print_json(ProposeJson, made, findings=findings, already_tight=[e.file for e in made.tight])
    else:
        say_all(_lines(made))
    finish(exit_code(findings))


def _lines(made: Proposal) -> Iterator[TextLine]:
    findings, tight = made.proved.findings, made.tight
    verdict = proof_verdict(findings, made.where)
    wrote = f"Wrote a proposal to patch {counted(made.files, 'file')}"
    needless = f", of which {len(tight):,} may need no patch" if tight else ""
    yield TextLine(f"{wrote}{needless}. {verdict.text}", "warning" if tight else verdict.state)
    yield TextLine(f"  {made.rule_file}\n  {made.request}")
    for each in [*tight[:_TIGHT_PINS_SHOWN], *and_more(tight, _TIGHT_PINS_SHOWN, "like these")]:
        yield TextLine(f"{each}.", "warning")
    yield from proof_lines([each for each in findings if each.rule != PATCH_PROVED])
    if not (made.proved.has_breaks or exit_code(findings)):
        yield TextLine(ONLY_INSTALLABLE, "warning")
    if len(tight) == made.files:
        yield TextLine("These rules would tighten no served pin, so there is no need to send them.")
    elif exit_code(findings):
        yield TextLine(
            "Settle what is not proved and run this again, or explain it in the request."
        )
    else:
        yield TextLine(
            "Nothing was sent. With the rule file in a clone of conda-forge's patch repository, "
            f"do the open points of {made.request.name}, and open a pull request with that text."
        )
