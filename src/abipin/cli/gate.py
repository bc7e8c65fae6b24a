import click

from abipin.cli.findings import findings_options, print_findings
from abipin.cli.options import common_options, selection_options
from abipin.cli.output import finish, progress


@click.command("gate")
@click.argument("ref")
@click.option("--baseline", metavar="REF", help="Default: the line's last sound release.")
@click.option("--no-accept", is_flag=True, help="Ignore what abipin.toml accepts.")
@findings_options
@selection_options
@common_options
def command(
    ref: str,
    baseline: str | None,
    no_accept: bool,
    private: bool,
    style: str,
    everything: bool,
    python: str | None,
    platform: str | None,
    channels: tuple[str, ...],
    as_json: bool,
) -> None:
    """Run every gate on one release.

    Compares it with its baseline, imports it, and checks its library names and native types.

    \b
    Example:
      abipin gate pypi:cuda-python==11.8.3
    """
    from abipin.artifacts.refs import Selection, parse_ref
    from abipin.gates.run import gate

    with progress() as show:
        result = gate(
            None,
            parse_ref(ref),
            Selection.parse(python, platform, channels),
            baseline=parse_ref(baseline) if baseline else None,
            accept=not no_accept,
            private=private,
            progress=show,
        )
    print_findings(
        "json" if as_json else style,
        result.title,
        result.findings,
        vars(result),
        advice=result.advice,
        everything=everything,
    )
    finish(result.exit_code)
