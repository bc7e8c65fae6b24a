"""abipin doctor"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, progress, say

if TYPE_CHECKING:
    from abipin.audit.doctor import Pair

_ERRORS_SHOWN = 3


@click.command("doctor")
@click.argument("env", required=False, type=click.Path(path_type=Path))
@click.option("--package", "names", multiple=True, metavar="GLOB", help="Only these consumers.")
@common_options
def command(env: Path | None, names: tuple[str, ...], as_json: bool) -> None:
    """Find the installed packages whose binaries do not fit, and the command that mends them.

    ENV is an environment's folder or its Python; by default, the active one. Finding the fault
    needs no network. With one, the release in the command has been checked to fit.

    \b
    Example:
      abipin doctor .venv
    """
    from abipin.audit.doctor import examine
    from abipin.audit.installed import find_interpreter, read_installation
    from abipin.audit.remedy import remedies

    with progress() as show:
        installation = read_installation(find_interpreter(env))
        pairs = examine(installation, names, show)
        mends = remedies(installation, pairs, show)
    faulty = [pair for pair in pairs if pair.verdict != "ok"]
    code = 1 if any(pair.breaks for pair in pairs) else 2 if faulty else 0
    if as_json:
        findings = [finding for pair in faulty for finding in pair.findings]
        fields = {"pairs": [_as_json(pair) for pair in pairs], "findings": findings}
        print_json({"environment": installation.prefix, **fields, "remedies": mends})
        finish(code)
    for pair in faulty:
        _show(pair)
    for remedy in mends:
        say(f"To mend it:\n  {remedy.command}\n  {remedy.note}\n")
    fitting = f"{len(pairs) - len(faulty)} of {len(pairs)} consumer and provider pairs fit"
    summary = fitting if pairs else "no package cimports from another"
    say(f"{installation.prefix}: {summary}.", ("green", "red", "yellow")[code])
    finish(code)


def _show(pair: "Pair") -> None:
    verb = {"fails": "does not import", "risky": "may crash"}.get(pair.verdict, "cannot be checked")
    beside = f" with {pair.provider.label}" if pair.provider else ""
    say(f"{pair.consumer.label} {verb}{beside}", "red" if pair.breaks else "yellow")
    gravest_first = sorted(pair.findings, key=lambda each: not each.blocks)
    for each in gravest_first[:_ERRORS_SHOWN]:
        say(f"  {each.cause}" if pair.breaks else f"  {each.module}: {each.cause}")
    if len(pair.findings) > _ERRORS_SHOWN:
        say(f"  and {len(pair.findings) - _ERRORS_SHOWN} more, which --json lists")
    say()


def _as_json(pair: "Pair") -> dict[str, object]:
    return {
        "consumer": pair.consumer.name,
        "consumer_version": pair.consumer.version,
        "provider": pair.provider and pair.provider.name,
        "version": pair.provider and pair.provider.version,
        "verdict": pair.verdict,
        "findings": pair.findings,
    }
