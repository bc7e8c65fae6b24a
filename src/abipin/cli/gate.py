from pathlib import Path

import click

from abipin.cli.findings import findings_options, print_findings
from abipin.cli.options import common_options, out_option, selection_options
from abipin.cli.output import finish, progress


@click.command("gate")
@click.argument("ref")
@click.option("--baseline", metavar="REF", help="Default: the line's last sound release.")
@click.option("--no-accept", is_flag=True, help="Ignore what abipin.toml accepts.")
@click.option("--line", metavar="N", help="REF is a checkout of this line: build it first.")
@out_option
@findings_options
@selection_options
@common_options
def command(
    ref: str,
    baseline: str | None,
    no_accept: bool,
    line: str | None,
    out: Path,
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
    With --line, builds one cell of a source folder, and tries the consumers on it too.

    \b
    Example:
      abipin gate pypi:cuda-python==11.8.3
    """
    from abipin.artifacts.refs import Selection, parse_ref
    from abipin.gates.run import gate

    if line:
        from abipin.checkout import gate_checkout
        from abipin.cli.prepared import print_prepared
        from abipin.config.load import load_project

        with progress() as show:
            prepared = gate_checkout(
                load_project(),
                Path(ref),
                line,
                Selection.parse(python, platform, channels),
                out,
                baseline=parse_ref(baseline) if baseline else None,
                accept=not no_accept,
                private=private,
                progress=show,
            )
        print_prepared(prepared, "json" if as_json else style, everything=everything)
    if Path(ref).is_dir():
        raise click.UsageError(f"{ref} is a folder; to build and gate it, name its --line.")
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
