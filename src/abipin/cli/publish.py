"""abipin publish"""

from collections.abc import Sequence

import click
from packaging.version import Version

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, say, showing_progress
from abipin.cli.releasing import (
    allow_option,
    deployed_fields,
    destination_options,
    dry_run_option,
    print_ending,
    print_patch,
)
from abipin.pipeline.deploy import Deployed, deploy
from abipin.process import redact
from abipin.publish.destination import Destination
from abipin.publish.unfinished import reminders
from abipin.publish.upload import Waiver, only_staged_version
from abipin.report.published import headline
from abipin.versions import parse_version


@click.command("publish")
@click.argument("version", required=False)
@destination_options
@dry_run_option
@click.option("--patches-only", is_flag=True, help="Patch the channel, and add no file.")
@allow_option
@common_options
def command(
    version: str | None,
    destination: Destination,
    dry_run: bool,
    patches_only: bool,
    allow: tuple[Waiver, ...],
    as_json: bool,
) -> None:
    """Publish what was built and gated.

    The patch goes first, then the binaries, and last the metapackage.
    VERSION can be left out when only one is staged. It is safe to run again.

    \b
    Example:
      abipin publish 12.9.10 --to production --dry-run
    \f
    ### Refusals

    `publish` stops before the first write if any of these holds. The last column is the value of
    `--allow` that overrides it.

    | Refusal | Override |
    |---|---|
    | A staged file is in no manifest, has changed, or has a failed check or none | |
    | The destination has a file of that name with other bytes | |
    | The gates' verdict is out of date, and gating again fails or cannot run here | |
    | The release is listed as broken | |
    | `patch lint` finds an error in `patches/` | `lint` |
    | The solver cannot prove the patch for a file (exit 2) | `unproved` |
    | A package's `run_exports` are not what `abipin.toml` now promises | |
    | They cross a boundary that the destination has, and `abipin.toml` lacks | `lifting` |
    | After the patch, a dependent can still get a release that breaks it | |
    | The patch leaves a dependent uninstallable | `uninstallable` |
    | The repodata of a folder or a bucket has a `base_url` | `warnings` |
    | Others index the channel, and do not yet serve a declared break's caps | `unpatched` |

    `unproved` also overrides a second refusal with exit 2: a dependent would first be offered
    beside a release that it could not be judged with. That refusal is only for platforms that run
    here.

    With `--to`, these count too:

    | Refusal | Override |
    |---|---|
    | The index takes no more files: PyPI's 14 days are over, or it is archived | `closed` |
    | Anaconda has the file's name under another label, or the package is private | |
    | A cell of the line, or an sdist, is neither staged nor at the destination | `incomplete` |
    | A check ended in a warning, or all were skipped | `warnings` |
    | The release was withdrawn in the output folder | |

    With `--allow closed`, the index is sent nothing.

    A release that is withdrawn at the destination stays withdrawn, and `publish` exits 1.

    A staged file's gate check records its baseline, its successor, and a digest of what
    `abipin.toml` says. The verdict is out of date if today's differ. `publish` then runs the gates
    again, but not the trials. A file of a platform that cannot run here has to be built again
    there, with the same `--to`.

    ### Uploading

    - The sdists follow the wheels. Each file is read back, and its hash compared, before the next
      group starts.
    - A file with the same name and hash is skipped. Of several builds, only the latest is sent.
    - A 429, a 5xx or a lost connection is retried with backoff. An index's refusal is shown with
      its own reason.
    - Killed at any point, `publish` completes when it is run again. No index lists a missing or
      partial file in between.
    - Runs into one folder take turns. In a bucket every write is conditional, and a run that was
      overtaken starts again.
    - A destination is always read at its own address, and never at a mirror in your conda settings.
    - A pre-release goes to the label `rc`. That is `CHANNEL/label/rc`, or on prefix and Quetz the
      channel `NAME-rc`, which you create. Its wheels go to the usual index, where pip passes them
      over.
    - twine uploads the wheels, and rattler-build the conda packages. S3 needs `abipin[s3]`, and a
      server that honours conditional writes.
    - rattler-build hides the status of Quetz's refusals, and of Anaconda's to a key without rights
      to the package. Those are retried too. For Anaconda, the error names the key's rights as a
      possible cause.
    - Anaconda's CDN can be hours behind. So abipin asks its API what the channel holds, and reads
      files back from there.
    - On Anaconda, each upload replaces the package's and the release's description by the file's
      `about`, and marks the package public.

    ### The patch that is served

    Every run, a dry run too, lists each file whose served pins change, and each that is removed or
    restored.

    - abipin indexes a folder or a bucket, with the packages that others have put there, and patches
      it.
    - Anaconda, prefix, Quetz and conda-forge index themselves. Their instructions are written to
      `dist/destinations/NAME/patches/`, also in a dry run, for the channel's owners to apply.
    - Only a person lifts a cap. A served pin that this run's plan would loosen stays, with the
      warning `cap-kept`. So an older checkout lifts nothing, and nor does a machine where the
      provider does not import.
    - The destination remembers the `[[breaks]]` that it was published with. They bind a checkout
      that lacks them.
    - `--allow lifting` lifts every such pin of the project, and drops every such break. Read its
      dry run first, which names each.

    ### Sharing a destination

    Each project changes only its own files, withdrawals and caps, also where two cap the same
    dependent. Only a provider's own project can judge its dependents, so a new one may
    [wait for its patch](rules.md#waits-for-patch).

    In a folder or a bucket, abipin keeps other people's data:

    - It keeps patch instructions that it did not write, and plans its own on top.
    - It keeps removals and revocations. Only `withdraw --undo` restores a file, and only the
      provider's.
    - It keeps the repodata's other keys, such as `signatures` and `info.base_url`.
    - It keeps a record's `indexed_timestamp` (CEP 47). A file gets one when it is first indexed.
    - It patches records under `v3` (CEP 48), and keeps them there.
    - It keeps the links on the index pages, and other projects' pages. Other text on the root page
      and the provider's pages is lost.
    - It removes what would go stale: `channeldata.json`, a subdir's `index.html`, and forms of the
      repodata other than plain and `.zst`.
    - `publish` indexes a new package, or stops if it is half copied and cannot be read. `withdraw`
      passes it over.
    """
    if patches_only and version:
        raise click.UsageError("--patches-only takes no VERSION.")
    chosen = None
    if not patches_only:
        chosen = parse_version(version) if version else only_staged_version(destination.out)
    with showing_progress():
        deployed = deploy(destination, chosen, dry_run=dry_run, allow=allow)
        left = [redact(each) for each in reminders(destination, chosen)]
    if as_json:
        print_json(outputs.PublishJson, version=chosen, left=left, **deployed_fields(deployed))
    else:
        _print(destination, chosen, deployed, left)
    finish(1 if deployed.is_withdrawn else 0)


def _print(
    destination: Destination, chosen: Version | None, deployed: Deployed, left: Sequence[str]
) -> None:
    dry_run = deployed.dry_run
    title = f"{destination.project.provider.name} {chosen}" if chosen else None
    say(headline(title, deployed), "failed" if deployed.is_withdrawn else "")
    print_patch(deployed.patch)
    for file in deployed.files:
        say(f"{file.action:<9}  {file.entry.key}")
    if deployed.commands and not dry_run:
        say(f"To install {title}:")
        for install in deployed.commands.values():
            say(f"  {install}")
    print_ending(deployed.patch, (*deployed.notes, *left), dry_run=dry_run and deployed.changed)
    if deployed.is_withdrawn:
        say(f"To put it back on offer, run: abipin withdraw {chosen} --undo{destination.option}")
