"""abipin patch propose"""

from pathlib import Path

import click

from abipin.cli.options import FOLDER, common_options
from abipin.cli.output import finish, print_json, say
from abipin.cli.patch.inputs import input_options, rules_folder
from abipin.cli.patch.proof import proof_options, prove, whole_repodata
from abipin.errors import AbipinError, RefusedError


@click.command("propose")
@input_options
@proof_options
@click.option("--name", help="The start of the rule file's name. Default: from the rule files.")
@click.option(
    "--output",
    type=FOLDER,
    default="proposal",
    show_default=True,
    help="The folder to write to, which may be a clone of conda-forge's patch repository.",
)
@common_options
def command(
    rules: Path | None,
    repodata: Path | None,
    channel: str | None,
    subdirs: tuple[str, ...],
    extra_channels: tuple[str, ...],
    breaks: list[tuple[str, str]],
    name: str | None,
    output: Path,
    as_json: bool,
) -> None:
    """Write the rule file and the text of a pull request to conda-forge. Nothing is sent.

    The rules must pass lint and verify. The channel is conda-forge unless another is given.

    \b
    Example:
      abipin patch propose --rules patches --breaks 'rmm <22.08:cuda-python >=11.7.1'
    """
    from abipin.channel.verify import summary
    from abipin.findings import exit_code
    from abipin.patches.diff import group_changes
    from abipin.patches.engine import changes, generate
    from abipin.patches.lint import lint
    from abipin.patches.proposal import merged_rules, request_text, write_proposal
    from abipin.patches.rules import parse_rules

    folder = rules_folder(rules)
    for problem in lint(folder):
        if problem.severity == "error" or problem.code == "no-timestamp":
            raise RefusedError(f"{problem.file}:{problem.line}: {problem.message}")
    merged = merged_rules(folder, name)
    loaded = parse_rules(merged.text, merged.name)
    channel = channel or (None if repodata else "conda-forge")
    unpatched = whole_repodata(repodata, channel, subdirs)
    groups = group_changes(
        change for subdir, each in unpatched.items() for change in changes(loaded, each, subdir)
    )
    if not groups:
        raise AbipinError("the rules change no record there, so there is nothing to propose")
    instructions = {subdir: generate(loaded, each, subdir) for subdir, each in unpatched.items()}
    findings = prove(unpatched, instructions, extra_channels, breaks)
    if broken := next((finding for finding in findings if finding.blocks), None):
        raise RefusedError(f"{broken.module} {broken.cause}. {broken.fix}")
    rule_file, request = write_proposal(output, merged, request_text(merged, groups, findings))
    if as_json:
        print_json({"rule_file": rule_file, "request": request, "findings": findings})
    else:
        say(f"Wrote {rule_file} and {request}. {summary(findings)}")
    finish(exit_code(findings))
