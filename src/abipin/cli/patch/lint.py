"""abipin patch lint"""

from pathlib import Path

import click

from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say
from abipin.cli.patch.inputs import each_repodata, input_options, rules_folder

_COLOURS = {"error": "red", "warning": "yellow"}


@click.command("lint")
@input_options
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@common_options
def command(
    rules: Path | None,
    repodata: Path | None,
    channel: str | None,
    subdirs: tuple[str, ...],
    strict: bool,
    as_json: bool,
) -> None:
    """Check rule files. With --repodata or --channel, also check what they do.

    \b
    Example:
      abipin patch lint --rules patches --strict
    """
    from abipin.patches.diff import counted
    from abipin.patches.lint import lint
    from abipin.patches.repodata import scan_repodata

    has_records = repodata is not None or channel is not None or bool(subdirs)
    sources = each_repodata(repodata, channel, subdirs, scan_repodata) if has_records else ()
    folder = rules_folder(rules)
    if rules is None and not folder.exists():
        raise click.UsageError(f"The project has no {folder}; name the rules with --rules.")
    problems = lint(folder, sources)
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json({"problems": problems, "checked_on_repodata": has_records})
    else:
        for problem in problems:
            say(" ".join(str(problem).splitlines()), _COLOURS[problem.severity])
        totals = f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}."
        say(totals if problems else "The rules are clean.")
        if not has_records:
            say("What they match was not checked: that needs --repodata or --channel.")
    finish(1 if errors or (strict and problems) else 0)
