"""abipin audit"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
from msgspec import Struct

from abipin.auditing.model import Judgement
from abipin.cli import outputs
from abipin.cli.auditing import run_audit
from abipin.cli.options import FILE, audit_options, common_options
from abipin.cli.output import (
    fields_of,
    finish,
    print_json,
    say_all,
)
from abipin.files import write_atomic
from abipin.findings import Finding, Verdict
from abipin.process import redact
from abipin.report.audit import audit_lines, audit_page
from abipin.report.page import render_page


class EditJson(Struct):
    key: str  # `depends` or `constrains`
    old: str | None  # the entry to replace, or null for one to add
    new: str  # the new entry


class JudgementJson(Struct):
    file: str  # the dependent's file name
    subdir: str  # its platform
    name: str  # its package name
    version: str  # its version
    python: str | None  # the Python that it is for, or null for any
    declared: Sequence[str]  # its requirements on the provider, those of extras too
    verdict: Verdict  # the gravest verdict among the releases that its pin admits
    evidence: str  # what the judgement rests on: `binary`, `host`, `date` or `none`
    reason: str  # what the evidence shows, as a sentence
    # The release in its host environment, or one guessed from its date, or null.
    built_against: outputs.Text
    # The verdict on each release; the worst, where its builds differ.
    results: Sequence[outputs.FitJson]
    range: outputs.RangeJson | None  # the releases that are known to fit
    edits: Sequence[EditJson]  # the changes that its record needs
    # The verdict on each build, of the releases whose builds differ.
    builds: Sequence[outputs.FitJson]
    compared: bool  # whether anything was compared; if not, `ok` says nothing


class AuditJson(Struct):
    provider: str  # the provider's name
    dependents: Sequence[JudgementJson]  # the judgement on each dependent
    # With the rule `pin-too-loose`, `no-release-fits`, `dependency-missing` or `unknown`. `module`
    # is "subdir/filename".
    findings: Sequence[Finding]
    counts: outputs.CountsJson  # the dependents by their outcome


@click.command("audit")
@audit_options
@click.option("--html", type=FILE, help="Write the page with the consumers-by-releases grid.")
@common_options
def command(html: Path | None, as_json: bool, **options: Any) -> None:
    """Check every dependent in a channel against the releases that its pin admits.

    The pins are the ones that the channel serves, so a channel that is patched well is clean.
    Packages that are named by ref, file or folder are judged by their own pins.

    \b
    Example:
      abipin audit --provider cuda-python --channel dist/channel --html audit.html
    \f
    It exits 1 if a pin admits a release that fails or is risky, or a dependency is missing. Else it
    exits 2 if anything is unknown. It runs no dependent's code without `--confirm`.

    - Every subdir of a channel is read. With `--platform`, only that one and noarch are.
    - A dependent is a file whose `depends`, `constrains` or `extra_depends` names the provider, or
      the package of its binaries.
    - A dependent with nothing to compare is `skipped`, and leaves the exit code as it is. It is not
      counted as fine: it may use the provider as a program, or through headers alone.
    - A file that cannot be fetched or read, or that crashes the reader, is `unknown`. The audit
      goes on.
    - In a folder, and for what `--package` names, files that do not name the provider are read too.
      One that links to it gets [`dependency-missing`](rules.md#dependency-missing).
    - A provider that no `abipin.toml` describes has no lines and no declared breaks.
    - Before it downloads from a channel, `audit` says on stderr how many files and bytes that
      takes. What it has read is cached, so an interrupted audit resumes.
    - The page of `--html` is self-contained. A cell of its grid opens to the symbols that fail.
    - `--scheduler` needs `abipin[dask]`. The workers need abipin, the same project, and a way to
      reach the channel. A local channel has to be on a shared disk.

    ### Packages by ref or path

    - A conda package is judged by its own `info/index.json`, whatever a channel's patch has made of
      it.
    - A conda ref means every build that it admits, for one platform.
    - Refs and the provider's releases are looked up in `--channel`, by default the project's
      channels.
    - If the provider's packages lie beside the files that you name, a channel is read only if you
      give one.

    ### Which releases an audit looks at

    The releases are the provider's packages in the channel, and its wheels on your pip indexes,
    yanked ones too. `--against` replaces them, and takes ranges and saved snapshots. `release` adds
    the staged wheels and the destination's index, and prefers them.

    - For a provider that no project describes, the index is used only if the channel has none of
      its packages. A package of that name on the index may be a stranger's.
    - A release is imported only if a dependent cimports from the provider, and its pin admits the
      release.
    - Lines are tried in turn, from the one that the dependent was built against, until its pin has
      to change. The pin is then limited to the lines that were tried.
    - For a dependent that links to the provider, every conda build that its pin admits is read.
      Versions such as `1.1.1w` and `1!2.0` are ordered as conda orders them.
    - A metapackage admits later binaries than its own. The channel's record says which. Without
      one, they are taken to be the later patch releases.
    - A dependent of [another platform](#other-platforms) is judged against that platform's release.
      With no emulator and no snapshot, this platform's release stands in. A changed or missing
      function is then `fails`, and anything else is `unknown`.

    ### Confirming an audit

    `--confirm` really imports each dependent, [as `check` does](#confirming-by-a-real-import), and
    so finds a break that no file shows. It imports with one release that works, and with both ends
    of each run of like verdicts. Where two ends differ, it bisects.

    A release between two that fail counts as failing. One between two that work keeps its verdict
    on paper, so a single bad release there is missed. `check --confirm` imports them all.
    """
    _, audit = run_audit(**options)
    channel = "the given files" if options["refs"] else redact(options["channel"])
    if html:
        write_atomic(html, render_page(audit_page(audit, channel)))
    if as_json:
        print_json(AuditJson, audit, dependents=list(map(_fields, audit.judgements)))
    else:
        say_all(audit_lines(audit, channel, html))
    finish(audit.exit_code)


def _fields(judgement: Judgement) -> dict[str, object]:
    dependent = judgement.dependent
    return fields_of(
        JudgementJson,
        judgement,
        **{name: getattr(dependent, name) for name in ("name", "version", "python")},
        subdir=dependent.platform,
        file=dependent.filename,
        declared=[*judgement.pins.entries, *judgement.pins.extras],
        compared=judgement.has_compared,
        results=list(judgement.fits.values()),
        builds=[fit for fits in judgement.builds.values() for fit in fits],
    )
