"""How findings are printed."""

from collections.abc import Sequence

import click

from abipin.cli.options import joined_options
from abipin.cli.output import say
from abipin.findings import Finding
from abipin.report.findings import as_annotations, as_markdown, text_lines

all_option = click.option(
    "--all", "everything", is_flag=True, help="List every finding in the text."
)
format_option = click.option(
    "--format",
    "style",
    type=click.Choice(("text", "json", "markdown", "github")),
    default="text",
    help="markdown suits a pull request, and github gives annotations. Default: text.",
)
findings_options = joined_options(
    click.option("--private", is_flag=True, help="Count changes in private modules as breaks."),
    format_option,
    all_option,
)


def print_findings(
    style: str,
    title: str,
    findings: Sequence[Finding],
    advice: str | None = None,
    *,
    everything: bool = False,
) -> None:
    """Print findings as text, as Markdown or as GitHub's annotations."""
    if style == "markdown":
        say(as_markdown(title, findings, advice))
    elif style == "github":
        say(as_annotations(title, findings))
    else:
        for line, standing in text_lines(title, findings, advice, everything=everything):
            say(line, standing)
