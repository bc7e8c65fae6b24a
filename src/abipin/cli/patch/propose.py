"""abipin patch propose"""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import click

from abipin.cli.options import FOLDER, common_options
from abipin.cli.output import finish, print_json, say
from abipin.cli.patch.evidence import Breaks, audited_breaks, project_plan, wants_plan
from abipin.cli.patch.inputs import input_options, rules_folder
from abipin.cli.patch.proof import proof_options, prove, whole_repodata
from abipin.errors import AbipinError, RefusedError

if TYPE_CHECKING:
    from abipin.audit.values import PatchPlan
    from abipin.patches.repodata import Instructions, Repodata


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
    no_audit: bool,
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
    from abipin.patches.proposal import merged_rules, request_text, write_proposal
    from abipin.patches.rules import parse_rules

    folder = rules_folder(rules)
    has_rules = rules is not None or folder.is_dir()
    if has_rules:
        _require_clean(folder)
    channel = channel or (None if repodata else "conda-forge")
    unpatched = whole_repodata(repodata, channel, subdirs)
    plan = None
    if channel is not None and wants_plan(rules, repodata, channel) and not no_audit:
        plan = project_plan(channel, unpatched)
    derived = _derived_text(plan) if plan else ""
    merged = merged_rules(folder if has_rules else None, name, derived)
    loaded = parse_rules(merged.text, merged.name)
    groups = group_changes(
        change for subdir, each in unpatched.items() for change in changes(loaded, each, subdir)
    )
    if not groups:
        raise AbipinError("the rules change no record there, so there is nothing to propose")
    instructions = {subdir: generate(loaded, each, subdir) for subdir, each in unpatched.items()}
    audited: Breaks = plan.breaks if plan else {}
    if channel is not None and not (plan or no_audit):
        # A request answers for the packages that it touches, and not for the rest of the channel.
        audited = audited_breaks(channel, unpatched, _patched_names(unpatched, instructions))
    findings = prove(unpatched, instructions, extra_channels, breaks, audited)
    if broken := next((finding for finding in findings if finding.blocks), None):
        raise RefusedError(f"{broken.module} {broken.cause}. {broken.fix}")
    rule_file, request = write_proposal(output, merged, request_text(merged, groups, findings))
    if as_json:
        print_json({"rule_file": rule_file, "request": request, "findings": findings})
    else:
        say(f"Wrote {rule_file} and {request}. {summary(findings)}")
    finish(exit_code(findings))


def _require_clean(folder: Path) -> None:
    from abipin.patches.lint import lint

    for problem in lint(folder):
        if problem.severity == "error" or problem.code == "no-timestamp":
            raise RefusedError(f"{problem.file}:{problem.line}: {problem.message}")


def _derived_text(plan: "PatchPlan") -> str:
    """A rule file has no way to say what is exempt but in the rule itself."""
    from abipin.audit.derive import rules_text

    if plan.exemptions:
        first = plan.exemptions[0]
        raise RefusedError(
            f"{first.rule}: the evidence in {first.file} contradicts the rule; "
            "leave the file out with not_artifact_in"
        )
    return rules_text(plan.rules)


def _patched_names(
    repodata: "Mapping[str, Repodata]", instructions: "Mapping[str, Instructions]"
) -> set[str]:
    from abipin.patches.repodata import records_of

    patched = {(name, file) for name, each in instructions.items() for file, _ in records_of(each)}
    return {
        record["name"]
        for subdir, records in repodata.items()
        for filename, record in records_of(records)
        if (subdir, filename) in patched
    }
