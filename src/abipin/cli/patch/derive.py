"""abipin patch derive"""

from pathlib import Path
from typing import Any

import click

from abipin.cli.auditing import Request, audit_options
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, printable, say
from abipin.errors import NetworkError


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
    from abipin.audit.derive import constraints_text, derive_rules, rules_text, unsettled
    from abipin.files import write_atomic
    from abipin.findings import exit_code

    target, audit = Request(**options).run(unpatched=True)
    if audit.out_of_reach:
        raise NetworkError(f"nothing was written: {audit.out_of_reach[0]}")
    rules = derive_rules(audit, target.repodata)
    if target.repodata:
        name, text = f"{audit.provider}-derived.yaml", rules_text(rules)
    else:
        name, text = "constraints.txt", constraints_text(audit, target.project.provider.names)
    why_empty = "No pin has to change" if audit.judgements else f"Nothing needs {audit.provider}"
    text = text or f"# {why_empty}.\n"
    if output:
        output = output / name if output.is_dir() or not output.suffix else output
        write_atomic(output, text)
    findings = unsettled(audit)
    if as_json:
        print_json({"output": output, "text": text, "rules": rules, "findings": findings})
    else:
        confined = sum(1 for each in audit.judgements if each.limits)
        count = f"{confined:,} of {len(audit.judgements):,} dependents confined"
        say(f"{output}: {count}" if output else text.rstrip("\n"))
        for each in findings:
            click.echo(printable(f"abipin: {each.module}: {each.cause} {each.fix}"), err=True)
    finish(exit_code(findings))
