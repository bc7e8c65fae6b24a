"""abipin patch verify"""

from pathlib import Path

import click

from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say
from abipin.cli.patch.evidence import Breaks, audited_breaks, project_plan, wants_plan
from abipin.cli.patch.inputs import input_options, rules_folder
from abipin.cli.patch.proof import proof_options, prove, whole_repodata

_COLOURS = {"break": "red", "warning": "yellow", "info": None}


@click.command("verify")
@input_options
@click.option(
    "--instructions",
    "given",
    type=click.Path(path_type=Path),
    help="Verify these in place of rules: a file, or a folder of SUBDIR/patch_instructions.json.",
)
@proof_options
@common_options
def command(
    rules: Path | None,
    repodata: Path | None,
    channel: str | None,
    subdirs: tuple[str, ...],
    given: Path | None,
    extra_channels: tuple[str, ...],
    breaks: list[tuple[str, str]],
    no_audit: bool,
    as_json: bool,
) -> None:
    """Prove a patch with the solver. Nothing is written.

    Exits 1 if a package becomes uninstallable or can still be installed with a release that
    breaks it, and 2 if one could not be installed before either. Which releases break a
    channel's files is read off their binaries; --breaks names more.

    \b
    Example:
      abipin patch verify --channel dist/channel --with-channel conda-forge \\
        --breaks 'rmm <22.08:cuda-python >=11.7.1'
    """
    from abipin.channel.verify import summary
    from abipin.findings import exit_code
    from abipin.patches.engine import generate
    from abipin.patches.output import read_outputs
    from abipin.patches.rules import load_rules

    if rules is not None and given is not None:
        raise click.UsageError("Give either --rules or --instructions.")
    unpatched = whole_repodata(repodata, channel, subdirs)
    audited: Breaks
    if channel is not None and wants_plan(rules or given, repodata, channel) and not no_audit:
        plan = project_plan(channel, unpatched)
        instructions, audited = plan.instructions, plan.breaks
    else:
        if given:
            instructions = read_outputs(given, list(unpatched))
        else:
            loaded = load_rules(rules_folder(rules))
            instructions = {name: generate(loaded, each, name) for name, each in unpatched.items()}
        audited = audited_breaks(channel, unpatched) if channel and not no_audit else {}
    findings = prove(unpatched, instructions, extra_channels, breaks, audited)
    if as_json:
        print_json({"findings": findings})
    else:
        for finding in findings:
            line = f"{finding.rule}: {finding.module} {finding.cause}. {finding.fix}"
            say(" ".join(line.split()), _COLOURS[finding.severity])
        say(summary(findings))
    finish(exit_code(findings))
