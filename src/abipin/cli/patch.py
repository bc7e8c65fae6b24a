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
    subdir: str  # the subdir that the instructions are for
    path: outputs.Text  # where they are
    records: int  # how many records they patch
    written: bool  # false if the file was the same already


class GenerateJson(Struct, kw_only=True):
    outputs: Sequence[WrittenJson]  # each file of instructions
    changes: Sequence[FileDiffJson] | UnsetType = UNSET  # for a whole patch, each patched record


class ProblemJson(Struct):
    file: str  # the rule file
    line: int  # the line in it
    severity: str  # `error` or `warning`
    code: str  # one of the [lint codes](rules.md#lint-codes)
    message: str  # what is wrong, for people


class LintJson(Struct):
    problems: Sequence[ProblemJson]  # the errors and warnings
    checked_on_repodata: bool  # whether what the rules do was checked too


class GroupJson(Struct):
    removed: Sequence[str]  # the entries that these files lose
    added: Sequence[str]  # the entries that they gain
    rules: Sequence[str]  # the rules that make the change
    files: Sequence[str]  # the files, as "subdir/filename"


class PatchDiffJson(Struct):
    groups: Sequence[GroupJson]  # the files, grouped by identical change


class OutcomeJson(Struct):
    rule: str  # where the rule is written
    result: str  # `changed`, `unchanged` or `skipped`
    reason: str  # why it changed nothing, such as the first condition that failed
    removed: Sequence[str]  # the entries that it removed
    added: Sequence[str]  # the entries that it added


class ExplanationJson(Struct):
    file: str  # the record, as "subdir/filename"
    changed: bool  # whether the rules change it
    outcomes: Sequence[OutcomeJson]  # what each rule did
    other_rules: int  # how many rules about other packages are left out


class ExplainJson(Struct):
    """With `--explain`:"""

    explanations: Sequence[ExplanationJson]  # one for each subdir that lists the file


class RuleJson(Struct):
    text: str  # one YAML document, led by a comment with the evidence
    evidence: str  # `binary`, `host` or `date`
    files: Sequence[str]  # the files that it is for, as "subdir/filename"


class DeriveJson(Struct):
    output: outputs.Text  # the path that was written, or null
    text: str  # all the rules, or the constraints file
    rules: Sequence[RuleJson]  # each rule
    findings: Sequence[Finding]  # what the rules cannot settle
    counts: outputs.CountsJson  # the dependents by their outcome, as in `audit`
    not_compared: Sequence[str]  # the dependents with nothing to compare, as "subdir/filename"


class VerifyJson(Struct):
    findings: Sequence[Finding]  # what the solver found


class ProposeJson(VerifyJson):
    rule_file: outputs.Text  # the path of the rule file
    request: outputs.Text  # the path of the pull request's text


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
    \f
    [The patch language](patch-language.md) describes the rule files. All these commands but
    `derive` take the same inputs:

    - With `--rules` or `--repodata`, the patch is the rules alone.
    - With `--channel` alone, `generate`, `diff`, `verify` and `propose` work on the project's whole
      patch, as `release` makes it. That downloads the provider's dependents, once.
    - Of a channel, `repodata_from_packages.json` is read if it has one, and else `repodata.json`.

    The whole patch is the reviewed rules in `patches/`, and then what [the evidence](#evidence)
    still asks for.

    - A file is exempted from a rule that leaves it no release that fits, or that shuts out the
      release that it was built against.
    - Exemptions and files that could not be read are warnings on stderr. A release's report lists
      each exemption.
    - A rule that is only tighter than the binary needs stands, as it may know of a change in the
      Python API.
    - A rule also wins over a date, and over the loader's checks. Those checks may tighten a pin,
      and never loosen one.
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
    \f
    `scripts/gen_patch_json.py` is the same command, and sets itself up in a fresh clone. Like
    conda-forge's engine, it writes whatever the rules produce, so run `lint` and `verify` first.

    - With no arguments, the subdirs are the platforms of the project's lines, and noarch. One that
      no channel has gets an empty patch.
    - Several `provider.channels` are read as one. Of two files with the same name, the earlier
      channel's counts.
    - For a whole patch it prints each patched file with its pin before and after, or that none
      needs a patch.
    - Keys are sorted. A file is replaced whole, and only if it differs. Nothing is written unless
      every subdir succeeds.
    - If the output lies in a channel, that channel's `remove` and `revoke` lists are kept.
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
    \f
    Each problem has a file, a line and a [code](rules.md#lint-codes). An error exits 1.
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
    \f
    A rule from the evidence is cited as, for example, `derived rule 1 (from the binaries)`.

    For each rule that concerns the record, `--explain` gives what it changed, or the first
    condition that failed. It takes no account of exemptions.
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
    \f
    The instructions are applied in memory, as conda-index applies them. Then py-rattler solves for
    each file that is patched, that depends on a patched package, or that is known to break.
    [Rules](rules.md#rules-on-a-patch) explains the findings.

    - A file is `unknown` if it cannot be solved for even without the patch, or its solve runs out
      of time. So it is if its binaries could not be judged, or no release fits it.
    - No channel of `--with-channel` has priority.
    - Every platform is solved for as a machine with the newest system, CUDA driver and GPU. The
      result is thus the same on any host. Where a file asks for a certain CPU, or for something
      older, the machine may have that.
    - A dependency with a condition has to be capped only under that condition.
    - noarch files are solved for on each platform that has records.

    Each solve takes about a second, and a large channel has thousands of files that could be
    installed with a patched one. So abipin saves solves:

    - Files with the same requirements share one solve, unless the solution names the file's own
      package.
    - A file that has no other choice than the patched one is always solved for.
    - If more than 200 have another choice, only the newest file of each package that requires a
      patched one is. The finding `not-solved` counts the rest. `--exhaustive` and `publish` solve
      for all.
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
    \f
    It writes two files:

    - `recipe/patch_yaml/NAME-HASH.yaml` has all the rules, with their comments. The hash of the
      text keeps it from replacing a file of conda-forge's.
    - `pull-request.md` has their checklist, the comments, the solver's findings, and the diff, also
      in the format of their `show_diff.py`. The diff shows these rules alone, without conda-forge's
      own.

    A lint error, a missing timestamp, a rule that the evidence contradicts or a failed proof exits
    1, and writes nothing. If some file could not be proved, the request says so, and the exit code
    is 2.

    - For rules about another library than the project's, add `--provider NAME`. Without it no
      binary is read, and a warning says so.
    - With `--rules`, only the packages that those rules change are audited.
    - Your rule files are copied as they are, so their layout is yours to mend.
    - The checklist's point about future packages is ticked only if every rule's timestamp is in the
      past.
    - Two points are left for you, in their repository. Run `pre-commit run -a`, and replace
      abipin's diff with the output of `python recipe/show_diff.py`.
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
    \f
    It exits 1 if no release fits a dependent, or all the wheels at once. It exits 2 if a file or a
    release stays undecided. The other rules are still written. If the network kept any evidence
    from it, it writes nothing.

    - It reads the dependents and the releases [as `audit` does](#abipin-audit).
    - It uses the served pins, and says so, if the channel has no unpatched repodata or its patch
      has loosened a pin.
    - It says that no pin has to change only if every dependent was compared, and fits.
    - Files that need the same change share a rule. Its conditions are the plainest that match no
      other file.
    - For packages that are named by ref or path, a rule lists its files with `artifact_in`, since
      their namesakes were not seen.
    - The layout passes the yamllint settings of conda-forge's patch repository.

    ### Evidence

    Each pin rests on the first of these that decides:

    1. **The binary.** The pin shuts out the releases that fail or are risky, holes included. A
       dependent that none of them breaks gets no rule.
    2. **The host environment**, from rattler-build's or conda-build's rendered recipe. The pin
       stays on the build's side of each boundary, and in its line. A package that was built without
       the provider is left alone.
    3. **The date**, labelled as a guess. The newest release that was out by then is taken for the
       host's.

    ### The pins that derive writes

    - A pin only ever gets tighter. Its own floor, cap and holes stay, unless the new ones are
      narrower.
    - A cap comes right after the last release that fits. If 2.11.3 fits and 2.13.2 does not, it is
      `<2.12.0a0`. The `a0` shuts out pre-releases.
    - A pin that changes also gets its line's cap. For a provider without lines, a cap lies at the
      next major version at the latest.
    - A [declared break](rules.md#declared-break) limits each dependent that it hits, also before
      its release is published.
    - A release that is listed as broken is shut out. For a pure-Python dependent, that happens only
      if the channel holds the release.
    - A cap keeps a dependency's `when` condition. For a dependency that only an extra has, the cap
      goes into `constrains`.
    - A dependent that names only the metapackage gets a `constrains` entry on the package of
      binaries. A dependency would rule out the releases from before the split.
    - A release that could not be looked at, and that the new pin still admits, is reported as
      `unknown`.
    - If only some builds of a version break, the whole version becomes a hole, and the comment
      names those builds. If no other version fits, the pin names the builds that do fit by a glob,
      such as `h*`, or else the newest.
    - A dependency that is linked and not declared is added, with the range that fits.
    - A file that no admitted release fits gets no rule. Rebuild it, or mark it as broken.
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
