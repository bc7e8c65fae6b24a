"""The --json types that commands share. Scripts rely on these names, so fields are only added.

They are filled from the library's results by attribute, and so a rename there fails loudly.
A field's comment is its description in docs/reference/json.md.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from abipin.findings import Finding, Verdict

Text = Any  # a version or a path, which is printed as a string


class ErrorJson(Struct):
    error: str  # the line that stderr shows: the file, the cause and the fix


class FileJson(Struct):
    name: str  # the package's name
    version: str  # its version
    python: str | None  # the Python that it is for, or null for any
    platform: str  # its conda subdir, such as `linux-64`
    filename: str  # the file's name
    sha256: str  # the file's hash


class RangeJson(Struct):
    conda: str  # the range in conda's spelling
    pep440: str  # the range in pip's spelling


class GateJson(Struct):
    """With `--line`, the object is that of [`build`](#build)."""

    name: str  # the package that was gated
    version: str  # its version
    python: str  # the Python that it was gated for
    platform: str  # its conda subdir
    sha256: str  # the file's hash
    # The [earlier release](rules.md#the-baseline) that it was compared with; null if there is none.
    baseline: str | None
    successor: str | None  # for a backport, the later release that has to keep its promise
    interim: Sequence[str]  # the withdrawn releases and pre-releases that it was also compared with
    findings: Sequence[Finding]  # what the gates found, accepted ones too
    advice: str | None  # the TOML that would accept the breaks
    emulator: str | None  # what it ran under, or null if it ran natively


class FitJson(Struct):
    """The verdict on one consumer with one release."""

    provider: str  # the name of the release's package
    version: str  # the release's version
    verdict: Verdict  # what becomes of the pair; see [`check`](commands.md#abipin-check)
    findings: Sequence[Finding]  # the reasons; each `cause` is the error that a user would see
    yanked: bool  # whether the release is yanked
    confirmed: Verdict | None  # the verdict of the real import, or null if none was tried
    # By contract, how many needs were compared. `headers` counts the symbols whose types were, and
    # `public-names` is always 0.
    checked: dict[str, int]
    # Whether the compiled-in types were compared. Null if the two share none, or the pair was
    # settled before that.
    types_compared: bool | None
    build: str | None  # the build string of a conda package


class SkippedJson(Struct):
    provider: str  # the name of the release's package
    version: str  # the release's version
    reason: str  # why it was not judged


class CountsJson(Struct):
    """Each dependent is in exactly one count."""

    breaking: int  # dependents whose pin admits a release that fails or is risky
    unknown: int  # dependents that could not be judged
    fitting: int  # dependents that were compared, and fit
    not_compared: int  # dependents in which there was nothing to compare


class BreakJson(Struct):
    version: Text  # the first release that has the break
    kind: str  # `boundary` or `narrow`
    reason: str  # the reason in abipin.toml
    symbols: Sequence[str]  # all the symbols that it lists


class BrokenJson(Struct):
    version: Text  # the release that is listed as broken
    reason: str  # the reason in abipin.toml


class ExportsJson(Struct):
    channel: str  # the channel that was read
    # How its `run_exports` compare with the promise: `promised`, `none`, `different`, `no-build` or
    # `unknown`.
    status: str
    version: str | None  # the version whose build was read
    run_exports: Sequence[str]  # what that build exports
    cause: str | None  # why the status is `unknown`


class _RecipePinsJson(Struct):
    run: Sequence[str]  # the conda specs for a recipe's `run`
    dependencies: Sequence[str]  # the requirements for `project.dependencies`
    # The narrow breaks in the range. With `--for`, those after the last release that was tried.
    breaks: Sequence[BreakJson]
    broken: Sequence[BrokenJson]  # the releases in the range that are listed as broken
    notes: Sequence[str]  # what was not checked, and other warnings


class ConsumerPinsJson(_RecipePinsJson):
    """With `--for`:"""

    consumer: str  # the consumer that was read
    declared: Sequence[str]  # its own requirements on the provider
    run_constraints: Sequence[str]  # the conda specs for a recipe's `run_constraints`
    constraints: Sequence[str]  # the lines for a pip constraints file


class LinePinsJson(_RecipePinsJson):
    line: str  # the line's name
    version: str  # the release to build against
    host: Sequence[str]  # the conda specs for a recipe's `host`
    conda_build_config: str  # the text for conda_build_config.yaml
    build_requires: Sequence[str]  # the requirements for `build-system.requires`
    channels: Sequence[ExportsJson]  # what each channel's build exports


class PinsJson(Struct):
    pins: Sequence[LinePinsJson]  # the pins of each line, or of the one version


class InitJson(Struct):
    files: Sequence[Text]  # the project's files that were written
    workflows: Sequence[Text]  # the workflows that were written
    to_do: Sequence[str]  # what is left for you before the workflows can run
    notes: Sequence[str]  # the warnings


class StageJson(Struct):
    name: str  # what was done or checked
    status: str  # `passed`, `warning`, `failed` or `skipped`
    detail: str  # what came of it; for `patch rehearsal`, the pin before and after


class TrialJson(StageJson):
    platform: str  # the platform of the cell that it ran in
    python: str  # that cell's Python
    file: str  # the file that was checked
    emulator: str | None  # what it ran under, or null if it ran natively


class BuildJson(Struct, kw_only=True):
    findings: Sequence[Finding]  # what the gates found
    checks: Sequence[TrialJson]  # each check of each file
    notes: Sequence[str]  # what is worth knowing, though it stopped nothing
    staged: Sequence[Text]  # the paths of the staged files
    error: str | UnsetType = UNSET  # why the build was refused


class FileDiffJson(Struct):
    file: str  # the record, as "subdir/filename"
    removed: Sequence[str]  # the entries that it loses, each like `depends: name >=1`
    added: Sequence[str]  # the entries that it gains


class ServedChangeJson(FileDiffJson):
    action: str  # `repinned`, `removed` or `restored`


class UploadJson(Struct):
    file: str  # the file's name; "subdir/filename" for a conda package
    kind: str  # `wheel`, `sdist` or `conda`
    sha256: str  # the file's hash
    action: str  # `publish`, `skip` if the destination has it, or `withdrawn`


class CellJson(Struct):
    platform: str  # a conda subdir
    python: str  # a Python, such as `3.12`


class RebuildJson(Struct):
    version: Text  # the earlier release
    run_exports: Sequence[str]  # what its new build exports
    build_number: int  # the new build's number
    cells: Sequence[CellJson]  # the cells to build here
    elsewhere: Sequence[CellJson]  # the cells that cannot run here


class PublishJson(Struct, kw_only=True):
    version: Text  # the release; null with `--patches-only`
    changed: bool  # whether a file or the patch was new
    # Of the patch and its proof; in `release`, of the gates and trials too.
    findings: Sequence[Finding]
    notes: Sequence[str]  # what is worth knowing, though it stopped nothing
    destination: str | UnsetType = UNSET  # where it was published
    dry_run: bool | UnsetType = UNSET  # whether it was only planned
    files: Sequence[UploadJson] | UnsetType = UNSET  # what was done with each file
    patched: Sequence[FileDiffJson] | UnsetType = UNSET  # the patch, against the packages' own pins
    # The files whose caps a channel that others patch does not serve yet.
    unserved: Sequence[str] | UnsetType = UNSET
    # The commands that install the release, under `pip` and `conda`.
    commands: dict[str, str] | UnsetType = UNSET
    # The patch, against what is served now.
    served_changes: Sequence[ServedChangeJson] | UnsetType = UNSET
    # What is still wrong with the line's other releases, each with the command that mends it.
    left: Sequence[str]


class ReleaseJson(PublishJson, kw_only=True):
    """`destination` to `served_changes` are absent if it stopped before publishing."""

    name: str  # the provider's name
    run_exports: Sequence[str]  # what the release promises
    stages: Sequence[StageJson]  # each stage of the pipeline
    report: Text  # the path of report.html, which a refused release has too
    error: str | UnsetType = UNSET  # why the release was refused
    # The earlier releases that were rebuilt, or in a dry run would be.
    rebuilds: Sequence[RebuildJson]
