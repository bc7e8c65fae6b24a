"""abipin patch lint"""

from collections.abc import Sequence

import click
from msgspec import Struct

from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say, say_all
from abipin.cli.patch.inputs import input_options
from abipin.errors import AbipinError
from abipin.patches.lint import lint
from abipin.patches.lint.results import MATCHES_NOTHING
from abipin.patching.inputs import PatchInputs
from abipin.report.patch import lint_lines


class ProblemJson(Struct):
    file: str  # the rule file
    line: int  # the line in it
    severity: str  # `error` or `warning`
    code: str  # one of the [lint codes](rules.md#lint-codes)
    message: str  # what is wrong, for people


class LintJson(Struct):
    problems: Sequence[ProblemJson]  # the errors and warnings
    checked_on_repodata: bool  # whether what the rules do was checked too


@click.command("lint")
@input_options
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@common_options
def command(inputs: PatchInputs, strict: bool, as_json: bool) -> None:
    """Check rule files. With --repodata or --channel, also check what they do.

    \b
    Example:
      abipin patch lint --rules patches --strict
    \f
    Each problem has a file, a line and a [code](rules.md#lint-codes). An error exits 1.
    """
    folder = inputs.rules_folder()
    if not folder.exists():
        raise AbipinError(f"the project has no {folder}", "name the rules with --rules")
    problems = lint(folder, inputs.with_noarch().sources() if inputs.has_repodata else ())
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json(LintJson, problems=problems, checked_on_repodata=inputs.has_repodata)
    else:
        say_all(lint_lines(problems, folder, inputs.where if inputs.has_repodata else None, strict))
        if any(problem.code == MATCHES_NOTHING for problem in problems):
            explain = inputs.command("diff", "--explain", "FILENAME")
            say(f"To see why a rule misses a file, put the file's name in {explain}.")
    finish(1 if errors or (strict and problems) else 0)
