"""abipin patch"""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec import UNSET, Struct, UnsetType

from abipin.cli import outputs
from abipin.cli.options import (
    FILE,
    FOLDER,
    audit_options,
    bundled,
    common_options,
    current_project,
    joined_options,
)
from abipin.cli.output import finish, print_json, printable, say, showing_progress, warn
from abipin.cli.outputs import FileDiffJson
from abipin.files import write_atomic
from abipin.findings import Finding, exit_code
from abipin.patches.diff import diff_markdown, diff_text
from abipin.patches.explain import explanation_lines
from abipin.patching.generate import (
    PatchInputs,
    diff_patch,
    explain_patch,
    generate_patch,
    lint_patch,
)
from abipin.text import counted, fenced, some_of

if TYPE_CHECKING:
    from abipin.config.model import Project


class WrittenJson(Struct):
    subdir: str
    path: outputs.Text
    records: int
    written: bool


class GenerateJson(Struct, kw_only=True):
    outputs: Sequence[WrittenJson]
    changes: Sequence[FileDiffJson] | UnsetType = UNSET


class ProblemJson(Struct):
    file: str
    line: int
    severity: str
    code: str
    message: str


class LintJson(Struct):
    problems: Sequence[ProblemJson]
    checked_on_repodata: bool


class GroupJson(Struct):
    removed: Sequence[str]
    added: Sequence[str]
    rules: Sequence[str]
    files: Sequence[str]


class PatchDiffJson(Struct):
    groups: Sequence[GroupJson]


class OutcomeJson(Struct):
    rule: str
    result: str
    reason: str
    removed: Sequence[str]
    added: Sequence[str]


class ExplanationJson(Struct):
    file: str
    changed: bool
    outcomes: Sequence[OutcomeJson]
    other_rules: int


class ExplainJson(Struct):
    explanations: Sequence[ExplanationJson]


class RuleJson(Struct):
    text: str
    evidence: str
    files: Sequence[str]


class DeriveJson(Struct):
    output: outputs.Text
    text: str
    rules: Sequence[RuleJson]
    findings: Sequence[Finding]
    counts: outputs.CountsJson
    not_compared: Sequence[str]


class VerifyJson(Struct):
    findings: Sequence[Finding]


class ProposeJson(VerifyJson):
    rule_file: outputs.Text
    request: outputs.Text


def _project() -> "Project":
    """With --provider, whether the project is the built-in one is of no interest."""
    return current_project(announce=not click.get_current_context().params.get("provider"))


input_options = bundled(
    "inputs",
    lambda rules, repodata, channel, subdirs: PatchInputs(
        _project, rules, repodata, channel, subdirs, warn
    ),
    click.option(
        "--rules",
        type=click.Path(path_type=Path),
        metavar="DIR",
        help="A folder of rule files, or one file. Default: the project's patches/, "
        "and with --channel what the evidence in its dependents adds.",
    ),
    click.option(
        "--repodata", type=FILE, help="Unpatched repodata: .json, .json.zst or .json.bz2."
    ),
    click.option("--channel", metavar="NAME|PATH|URL", help="A channel, in place of --repodata."),
    click.option(
        "--subdir",
        "subdirs",
        multiple=True,
        metavar="SUBDIR",
        help="The subdir of --repodata (default: the one it names), or those of a channel "
        "(repeatable; default: all).",
    ),
)
proof_options = joined_options(
    click.option(
        "--with-channel",
        "extra_channels",
        multiple=True,
        metavar="NAME|PATH|URL",
        help="Where other dependencies come from, such as conda-forge. Repeatable.",
    ),
    click.option(
        "--breaks",
        multiple=True,
        metavar="CONSUMER:PROVIDER",
        callback=lambda context, parameter, values: [_pair(value) for value in values],
        help="Two conda specs: packages, and the releases that break them. Repeatable.",
    ),
    click.option(
        "--provider",
        metavar="NAME",
        help="Whose releases to keep from what they break. Default: the project's provider.",
    ),
    click.option(
        "--package",
        "packages",
        multiple=True,
        metavar="GLOB",
        help="Read only these dependents. Default with --provider: those that the patch changes.",
    ),
    click.option(
        "--exhaustive",
        is_flag=True,
        help="Solve for every file that could be installed with a patched one, however many.",
    ),
    click.option(
        "--no-audit",
        is_flag=True,
        help="Go by the rules and --breaks alone, without reading the channel's dependents.",
    ),
)


def _pair(value: str) -> tuple[str, str]:
    specs = [spec.strip() for spec in value.split(":")]
    if len(specs) != 2 or not all(specs):
        raise click.BadParameter(f"write '{value}' like 'app <2:lib >=1.5'.")
    return specs[0], specs[1]


@click.group("patch")
def command() -> None:
    """Write, check and prove repodata patches, in conda-forge's rule language.

    \b
    Example:
      abipin patch diff --rules patches --channel dist/channel
    """


@command.command("generate")
@input_options
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write, or for channels a folder that gets SUBDIR/patch_instructions.json. "
    "Default: dist/patches/; with --channel, patch_instructions/; with --repodata, "
    "patch_instructions.json.",
)
@common_options
def generate_command(inputs: PatchInputs, output: Path | None, as_json: bool) -> None:
    """Write patch_instructions.json, as conda-forge's engine would.

    With no arguments it writes the project's whole patch for its channels into dist/patches/:
    the reviewed rules, and what the dependents' binaries and host environments show. That
    downloads each dependent once. --channel names another channel. With --rules or --repodata
    the patch is the rules alone, and no binary is read to check them.

    CF_PKGS, a list of names joined by ';', limits the patch to those packages.

    \b
    Example:
      CF_PKGS=rmm abipin patch generate
    """
    names = os.environ["CF_PKGS"].split(";") if "CF_PKGS" in os.environ else None
    with showing_progress():
        written, plan = generate_patch(inputs, output, names)
    if as_json:
        print_json(GenerateJson, outputs=written, **({"changes": plan.diff} if plan else {}))
        return
    for each in written:
        again = "" if each.written else " (as before)"
        say(f"{each.path}: {each.records:,} patched in {each.subdir}{again}")
    if plan:
        from abipin.report.audit import plan_lines

        say("\n".join(["", *plan_lines(plan)]))


@command.command("lint")
@input_options
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@common_options
def lint_command(inputs: PatchInputs, strict: bool, as_json: bool) -> None:
    """Check rule files. With --repodata or --channel, also check what they do.

    \b
    Example:
      abipin patch lint --rules patches --strict
    """
    problems = lint_patch(inputs)
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        print_json(LintJson, problems=problems, checked_on_repodata=inputs.has_repodata)
    else:
        for problem in problems:
            say(" ".join(str(problem).splitlines()), problem.severity)
        totals = f"{counted(errors, 'error')}, {counted(len(problems) - errors, 'warning')}."
        say(totals if problems else "The rules are clean.")
        if not inputs.has_repodata:
            say("What they match was not checked: that needs --repodata or --channel.")
    finish(1 if errors or (strict and problems) else 0)


@command.command("diff")
@input_options
@click.option("--explain", metavar="FILENAME", help="Tell why one record was or was not touched.")
@click.option(
    "--format",
    "style",
    type=click.Choice(["text", "markdown"]),
    default="text",
    show_default=True,
    help="Markdown suits a pull request.",
)
@common_options
def diff_command(inputs: PatchInputs, explain: str | None, style: str, as_json: bool) -> None:
    """Show what the rules would change, grouped by identical change.

    \b
    Example:
      abipin patch diff --channel dist/channel --format markdown
    """
    with showing_progress():
        explanations = explain_patch(inputs, explain) if explain is not None else None
        groups = diff_patch(inputs) if explanations is None else []
    if explanations is None and as_json:
        print_json(PatchDiffJson, groups=groups)
    elif explanations is None:
        say(diff_markdown(groups) if style == "markdown" else diff_text(groups))
    elif as_json:
        print_json(ExplainJson, explanations=explanations)
    else:
        lines = [line for each in explanations for line in explanation_lines(each)]
        say(fenced(lines) if style == "markdown" else "\n".join(lines))


@command.command("verify")
@input_options
@click.option(
    "--instructions",
    "given",
    type=click.Path(path_type=Path),
    help="Verify these in place of rules: a file, or a folder of SUBDIR/patch_instructions.json.",
)
@proof_options
@common_options
def verify_command(inputs: PatchInputs, given: Path | None, as_json: bool, **proof: Any) -> None:
    """Prove a patch with the solver. Nothing is written.

    Exits 1 if a package becomes uninstallable or can still be installed with a release that
    breaks it, and 2 if one could not be installed before either. Which releases break a
    channel's files is read off their binaries; --breaks names more.

    \b
    Example:
      abipin patch verify --channel dist/channel --with-channel conda-forge \\
        --breaks 'rmm <22.08:cuda-python >=11.7.1'
    """
    from abipin.patching.proof import Proof, proof_summary, verify_patch

    if inputs.rules is not None and given is not None:
        raise click.UsageError("Give either --rules or --instructions.")
    with showing_progress():
        findings = verify_patch(inputs, Proof(**proof), given)
    if as_json:
        print_json(VerifyJson, findings=findings)
    else:
        for finding in findings:
            line = f"{finding.rule}: {finding.module or ''} {finding.cause}. {finding.fix}"
            say(" ".join(line.split()), finding.severity)
        say(proof_summary(findings))
    finish(exit_code(findings))


@command.command("propose")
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
def propose_command(
    inputs: PatchInputs, name: str | None, output: Path, as_json: bool, **proof: Any
) -> None:
    """Write the rule file and pull request for conda-forge.

    Nothing is sent. The rules must pass lint and verify.
    The channel is conda-forge unless another is given.

    \b
    Example:
      abipin patch propose --rules patches --breaks 'rmm <22.08:cuda-python >=11.7.1'
    """
    from abipin.patching.proof import Proof, proof_summary, propose_patch

    with showing_progress():
        rule_file, request, findings = propose_patch(inputs, Proof(**proof), name, output)
    if as_json:
        print_json(ProposeJson, rule_file=rule_file, request=request, findings=findings)
    else:
        say(f"Wrote {rule_file} and {request}. {proof_summary(findings)}")
    finish(exit_code(findings))


@command.command("derive")
@audit_options
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write, or a folder for PROVIDER-derived.yaml or constraints.txt. "
    "Default: print it.",
)
@common_options
def derive_command(output: Path | None, as_json: bool, **options: Any) -> None:
    """Write rules that limit dependents to releases that fit.

    For a channel these are repodata rules in conda-forge's YAML, made from the unpatched
    repodata. Conda packages that are named by ref, file or folder start from their own
    requirements. For wheels, which cannot be patched, the result is a pip constraints file.

    It exits as `audit` would once the rules are in force.

    \b
    Example:
      abipin patch derive --provider cuda-python --channel dist/channel --output derived.yaml
      abipin patch derive conda:ntl=11.3.2 --provider gf2x
    """
    from abipin.cli.audit import run_audit
    from abipin.patching.derive import derive_patch

    derived = derive_patch(*run_audit(unpatched=True, **options))
    if output:
        output = output / derived.filename if output.is_dir() or not output.suffix else output
        write_atomic(output, derived.text)
    if as_json:
        print_json(DeriveJson, derived, output=output)
    else:
        say(f"{output}: {derived.summary}" if output else derived.text.rstrip("\n"))
        if not output and derived.not_compared:
            warn(f"nothing was compared for {some_of(derived.not_compared)}")
        for each in derived.findings:
            line = f"abipin: {each.module}: {each.cause.rstrip('.')}. {each.fix}"
            click.echo(printable(line), err=True)
    finish(exit_code(derived.findings))
