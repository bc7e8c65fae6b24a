import click

from abipin.cli.findings import findings_options, print_findings
from abipin.cli.options import common_options, selection_options
from abipin.cli.output import finish, progress


@click.command("diff")
@click.argument("old")
@click.argument("new")
@findings_options
@selection_options
@common_options
def command(
    old: str,
    new: str,
    private: bool,
    style: str,
    everything: bool,
    python: str | None,
    platform: str | None,
    channels: tuple[str, ...],
    as_json: bool,
) -> None:
    """Compare the binary interfaces of two releases.

    Reports every change, whatever abipin.toml accepts. Works for any Cython provider.

    \b
    Example:
      abipin diff pypi:scikit-learn==1.2.2 pypi:scikit-learn==1.3.0 --private
    """
    from abipin.abi.diff import diff
    from abipin.abi.providers import snapshot_pair
    from abipin.artifacts.refs import Selection, parse_ref
    from abipin.findings import exit_code

    selection = Selection.parse(python, platform, channels)
    with progress() as show:
        show("Reading both releases")
        before, after = snapshot_pair(parse_ref(old), parse_ref(new), selection)
    findings = diff(before, after, private=private)
    title = f"{before.label} -> {after.label} ({after.platform}, Python {after.python})"
    fields = {"old": before.identity, "new": after.identity}
    print_findings("json" if as_json else style, title, findings, fields, everything=everything)
    finish(exit_code(findings))
