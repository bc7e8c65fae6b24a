"""abipin patch diff"""

from collections.abc import Sequence

import click
from msgspec import Struct

from abipin.cli.options import common_options
from abipin.cli.output import print_json, say, showing_progress
from abipin.cli.patch.inputs import input_options
from abipin.patches.diff import diff_markdown, diff_text
from abipin.patches.explain import explanation_lines
from abipin.patching.inputs import PatchInputs
from abipin.patching.preview import diff_patch, explain_patch
from abipin.text import fenced


class GroupJson(Struct):
    removed: Sequence[str]  # the entries that these files lose
    added: Sequence[str]  # the entries that they gain
    rules: Sequence[str]  # the rules that make the change
    files: Sequence[str]  # the files, as "subdir/filename"


class PatchDiffJson(Struct):
    groups: Sequence[GroupJson]  # the files, grouped by identical change


class OutcomeJson(Struct):
    rule: str  # where the rule is written
    result: str  # `changed`, `unchanged` or `skipped`
    reason: str  # why it changed nothing, such as an exemption or the first failed condition
    removed: Sequence[str]  # the entries that it removed
    added: Sequence[str]  # the entries that it added


class ExplanationJson(Struct):
    file: str  # the record, as "subdir/filename"
    changed: bool  # whether the rules change it
    outcomes: Sequence[OutcomeJson]  # what each rule did
    other_rules: int  # how many rules about other packages are left out


class ExplainJson(Struct):
    """With `--explain`:"""

    explanations: Sequence[ExplanationJson]  # one for each subdir that lists the file


@click.command("diff")
@input_options
@click.option("--explain", metavar="FILENAME", help="Tell why one record was or was not touched.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown"]),
    default="text",
    show_default=True,
    help="Markdown suits a pull request.",
)
@common_options
def command(inputs: PatchInputs, explain: str | None, style: str, as_json: bool) -> None:
    """Show what the rules would change, grouped by identical change.

    \b
    Example:
      abipin patch diff --channel dist/channel --format markdown
    \f
    A rule from the evidence is cited as, for example, `derived rule 1 (from the binaries)`.

    For each rule that concerns the record, `--explain` gives what it changed, the first
    condition that failed, or that the file is exempt from it.
    """
    with showing_progress():
        explanations = explain_patch(inputs, explain) if explain is not None else None
        groups = diff_patch(inputs) if explanations is None else []
    if explanations is None and as_json:
        print_json(PatchDiffJson, groups=groups)
    elif explanations is None and style == "markdown":
        say(diff_markdown(groups))
    elif explanations is None:
        say(diff_text(groups, inputs.where))
        if groups:
            say(f"\nNothing was written. To prove the patch, run {inputs.command('verify')}.")
        else:
            say("To see why a file is left as it is, add --explain FILENAME.")
    elif as_json:
        print_json(ExplainJson, explanations=explanations)
    else:
        lines = [line for each in explanations for line in explanation_lines(each)]
        say(fenced(lines) if style == "markdown" else "\n".join(lines))
