"""abipin patch generate"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import UNSET, Struct, UnsetType

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import print_json, say, showing_progress
from abipin.cli.outputs import FileDiffJson
from abipin.cli.patch.inputs import input_options
from abipin.patching.generate import Written, generate_patch
from abipin.patching.inputs import PatchInputs
from abipin.text import counted

if TYPE_CHECKING:
    from abipin.auditing.model import PatchPlan


class WrittenJson(Struct):
    subdir: str  # the subdir that the instructions are for
    path: outputs.Text  # where they are
    records: int  # how many records they patch
    written: bool  # false if the file was the same already


class GenerateJson(Struct, kw_only=True):
    outputs: Sequence[WrittenJson]  # each file of instructions
    changes: Sequence[FileDiffJson] | UnsetType = UNSET  # for a whole patch, each patched record


@click.command("generate")
@input_options
@click.option(
    "--output",
    type=click.Path(path_type=Path),
    help="The file to write, or for channels a folder that gets SUBDIR/patch_instructions.json. "
    "Default: dist/patches/; with --channel, patch_instructions/; with --repodata, "
    "patch_instructions.json.",
)
@common_options
def command(inputs: PatchInputs, output: Path | None, as_json: bool) -> None:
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
    - For a whole patch it prints each patched file with its pin before and after, and the reason.
    - A name in `CF_PKGS` that the repodata lacks gets a warning.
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
    say("\n".join(_lines(inputs, written, plan, names)))


def _lines(
    inputs: PatchInputs,
    written: Sequence[Written],
    plan: "PatchPlan | None",
    names: list[str] | None,
) -> Iterator[str]:
    count = sum(each.records for each in written)
    output = written[0].path if len(written) == 1 else written[0].path.parents[1]
    scope = f"{' and '.join(names)} in " if names else ""
    patch = f"The patch for {scope}{inputs.where} changes"
    patch += f" {counted(count, 'file')}" if count else " no file"
    is_new = any(each.written for each in written)
    yield f"{patch}. {'Wrote' if is_new else 'No change to'} {output}."
    for each in written:
        again = "" if each.written else " (as before)"
        yield f"  {each.path}: {each.records:,} patched in {each.subdir}{again}"
    if plan:
        from abipin.report.audit import plan_lines

        yield from ("", *plan_lines(plan))
    only = [word for name in names or () for word in ("--package", name)]
    if count and (inputs.channel or inputs.repodata):
        verify = replace(inputs, rules=None).command("verify", "--instructions", output, *only)
        yield f"\nTo prove the patch, run {verify}."
    elif count:
        propose = inputs.command("propose", *only)
        yield f"\nTo prove the patch and offer it to conda-forge, run {propose}."
        if plan:
            yield "To serve all of it on your own channel, run `abipin publish --patches-only`."
