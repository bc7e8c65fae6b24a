"""abipin patch derive"""

from pathlib import Path
from typing import Any

import click

from abipin.auditing.derive import derive_patch
from abipin.cli import outputs
from abipin.cli.audit import audit_options, run_audit
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, printable, say
from abipin.files import write_atomic
from abipin.findings import exit_code


@click.command("derive")
@audit_options
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write, or a folder for PROVIDER-derived.yaml or constraints.txt. "
    "Default: print it.",
)
@common_options
def command(output: Path | None, as_json: bool, **options: Any) -> None:
    """Write the rules that confine each dependent to the releases that its binaries fit.

    For a channel these are repodata rules in conda-forge's YAML, made from the unpatched
    repodata. For wheels, which cannot be patched, they are a pip constraints file.

    \b
    Example:
      abipin patch derive --provider cuda-python --channel dist/channel --output derived.yaml
    """
    derived = derive_patch(*run_audit(unpatched=True, **options))
    if output:
        output = output / derived.filename if output.is_dir() or not output.suffix else output
        write_atomic(output, derived.text)
    if as_json:
        print_json(outputs.DeriveJson, derived, output=output)
    else:
        say(f"{output}: {derived.summary}" if output else derived.text.rstrip("\n"))
        for each in derived.findings:
            click.echo(printable(f"abipin: {each.module}: {each.cause} {each.fix}"), err=True)
    finish(exit_code(derived.findings))
