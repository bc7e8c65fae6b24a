"""How `diff` and `gate` print their findings."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from abipin.cli.options import Function
from abipin.cli.output import print_json, say

if TYPE_CHECKING:
    from abipin.findings import Finding

_COLOURS = {
    **dict.fromkeys(("break", "Fails"), "red"),
    **dict.fromkeys(("unknown", "warning", "Could"), "yellow"),
    **dict.fromkeys(("accepted", "Clean"), "green"),
}


def findings_options(function: Function) -> Function:
    """--format (as `style`), --all (as `everything`) and --private."""
    formats = click.Choice(("text", "json", "markdown", "github"))
    for option in (
        click.option("--all", "everything", is_flag=True, help="List every finding in the text."),
        click.option("--format", "style", type=formats, default="text", help="Default: text."),
        click.option("--private", is_flag=True, help="Count changes in private modules as breaks."),
    ):
        function = option(function)
    return function


def print_findings(
    style: str,
    title: str,
    findings: Sequence["Finding"],
    fields: Mapping[str, object],
    *,
    advice: str | None = None,
    everything: bool = False,
) -> None:
    """`fields` are what the JSON object holds beside the findings."""
    from abipin.report.findings import as_annotations, as_markdown, as_text

    if style == "json":
        print_json({**fields, "findings": findings})
    elif style == "markdown":
        say(as_markdown(title, findings, advice))
    elif style == "github":
        say(as_annotations(title, findings))
    else:
        say_findings(as_text(title, findings, advice, everything=everything))


def say_findings(text: str) -> None:
    for line in text.split("\n"):
        say(line, _COLOURS.get(line.split(" ")[0].removesuffix(":")))
