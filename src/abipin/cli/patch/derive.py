"""abipin patch derive"""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.auditing import run_audit
from abipin.cli.options import audit_options, common_options, current_project
from abipin.cli.output import finish, print_json, printable, say, warn
from abipin.files import write_atomic
from abipin.findings import Finding, exit_code
from abipin.patching.derive import Derived, derive_patch
from abipin.patching.inputs import PatchInputs
from abipin.text import some_of, with_fix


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
    It exits 1 if no release fits a dependent, or none fits all the wheels at once. It exits 2 if a
    file or a release stays undecided. Either way the other rules are written. If some evidence
    could not be downloaded, nothing is.

    - Without `--output`, stdout holds only the rules. The verdict and the next step go to stderr.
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
    - A pin cannot shut out single builds. If only some builds of a version break, the whole version
      is shut out, and the comment says so. If no other version fits, the pin names the builds that
      fit by a glob such as `h*`, or else the newest of them.
    - A dependency that is linked and not declared is added, with the range that fits.
    - A file that no admitted release fits gets no rule. Rebuild it, or mark it as broken.
    """
    derived = derive_patch(*run_audit(unpatched=True, **options))
    if output:
        output = output / derived.filename if output.is_dir() or not output.suffix else output
        write_atomic(output, derived.text)
    if as_json:
        print_json(DeriveJson, derived, output=output)
    else:
        # Where stdout holds the rules, it holds nothing else.
        tell = say if output else _aside
        tell(derived.summary + (f" Wrote {output}." if output else ""))
        if not output:
            say(derived.text.rstrip("\n"))
        if derived.not_compared:
            warn(f"nothing was compared for {some_of(derived.not_compared)}")
        for each in derived.findings:
            _aside(f"{each.module}: {with_fix(each.cause, each.fix)}")
        if derived.has_pins:
            tell(_next_step(derived, output, options))
    finish(exit_code(derived.findings))


def _aside(text: str) -> None:
    click.echo(printable(f"abipin: {text}"), err=True)


def _next_step(derived: Derived, output: Path | None, options: dict[str, Any]) -> str:
    if not output:
        use = "`abipin patch verify --rules`" if derived.rules else "`pip install -c`"
        return f"To write a file for {use}, add --output."
    if not derived.rules:
        return f"To install within them, give pip `-c {shlex.quote(str(output))}`."
    channel, platform = options["channel"], options["platform"]
    inputs = PatchInputs(
        current_project, output, None, channel or "CHANNEL", [platform] if platform else ()
    )
    # With --provider, it reads only the packages that the rules change.
    return f"To prove the rules, run {inputs.command('verify', '--provider', derived.provider)}."
