"""abipin patch diff"""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options
from abipin.cli.output import print_json, say
from abipin.cli.patch.evidence import project_plan, wants_plan
from abipin.cli.patch.inputs import each_repodata, input_options, rules_folder

if TYPE_CHECKING:
    from abipin.patches.explain import Explanation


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
def command(
    rules: Path | None,
    repodata: Path | None,
    channel: str | None,
    subdirs: tuple[str, ...],
    explain: str | None,
    style: str,
    as_json: bool,
) -> None:
    """Show what the rules would change, grouped by identical change.

    \b
    Example:
      abipin patch diff --channel dist/channel --format markdown
    """
    from abipin.patches.diff import as_markdown, as_text, group_changes
    from abipin.patches.engine import changes
    from abipin.patches.explain import explain_file
    from abipin.patches.repodata import Repodata, read_repodata, scan_repodata
    from abipin.patches.rules import load_rules

    plan = None
    sources: Iterable[tuple[str, Repodata]]
    if channel is not None and wants_plan(rules, repodata, channel):
        from abipin.audit.plan import rules_of

        sources = list(each_repodata(None, channel, subdirs, read_repodata))
        plan = project_plan(channel, dict(sources))
        loaded = rules_of(plan)
    else:
        loaded = load_rules(rules_folder(rules))
        sources = each_repodata(repodata, channel, subdirs, scan_repodata)
    if explain is not None:
        _print_explanations(explain_file(loaded, sources, explain), style, as_json)
        return
    groups = group_changes(
        change
        for subdir, records in sources
        for change in changes(loaded, records, subdir, plan.exempt_in(subdir) if plan else None)
    )
    if as_json:
        print_json({"groups": groups})
    else:
        say(as_markdown(groups) if style == "markdown" else as_text(groups))


def _print_explanations(explanations: "list[Explanation]", style: str, as_json: bool) -> None:
    from abipin.patches.diff import fenced
    from abipin.patches.explain import explanation_lines

    lines = [line for each in explanations for line in explanation_lines(each)]
    if as_json:
        print_json({"explanations": explanations})
    else:
        say(fenced(lines) if style == "markdown" else "\n".join(lines))
