"""The --json types that commands share. Scripts rely on these names, so fields are only added.

They are filled from the library's results by attribute, and so a rename there fails loudly.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from abipin.findings import Finding, Verdict

Text = Any  # a version or a path, which is printed as a string


class ErrorJson(Struct):
    error: str


class FileJson(Struct):
    name: str
    version: str
    python: str | None
    platform: str
    filename: str
    sha256: str


class RangeJson(Struct):
    conda: str
    pep440: str


class GateJson(Struct):
    name: str
    version: str
    python: str
    platform: str
    sha256: str
    baseline: str | None
    successor: str | None
    interim: Sequence[str]
    findings: Sequence[Finding]
    advice: str | None
    emulator: str | None


class FitJson(Struct):
    provider: str
    version: str
    verdict: Verdict
    findings: Sequence[Finding]
    yanked: bool
    confirmed: Verdict | None
    checked: dict[str, int]
    types_compared: bool | None
    build: str | None


class SkippedJson(Struct):
    provider: str
    version: str
    reason: str


class CountsJson(Struct):
    breaking: int
    unknown: int
    fitting: int
    not_compared: int


class BreakJson(Struct):
    version: Text
    kind: str
    reason: str
    symbols: Sequence[str]


class BrokenJson(Struct):
    version: Text
    reason: str


class ExportsJson(Struct):
    channel: str
    status: str
    version: str | None
    run_exports: Sequence[str]
    cause: str | None


class _RecipePinsJson(Struct):
    run: Sequence[str]
    dependencies: Sequence[str]
    breaks: Sequence[BreakJson]
    broken: Sequence[BrokenJson]
    notes: Sequence[str]


class ConsumerPinsJson(_RecipePinsJson):
    consumer: str
    declared: Sequence[str]
    run_constraints: Sequence[str]
    constraints: Sequence[str]


class LinePinsJson(_RecipePinsJson):
    line: str
    version: str
    host: Sequence[str]
    conda_build_config: str
    build_requires: Sequence[str]
    channels: Sequence[ExportsJson]


class PinsJson(Struct):
    pins: Sequence[LinePinsJson]


class OutputExportsJson(Struct):
    name: str
    version: str
    build_number: int
    run_exports: Sequence[str]
    promised: Sequence[str]
    ok: bool
    jobs: Sequence[str]


class FeedstockJson(Struct):
    recipe: Text
    builder: str
    ok: bool
    outputs: Sequence[OutputExportsJson]
    diff: str | None
    request: str | None
    written: bool


class InitJson(Struct):
    files: Sequence[Text]
    workflows: Sequence[Text]
    to_do: Sequence[str]
    notes: Sequence[str]


class StageJson(Struct):
    name: str
    status: str
    detail: str


class TrialJson(StageJson):
    platform: str
    python: str
    file: str
    emulator: str | None


class BuildJson(Struct, kw_only=True):
    findings: Sequence[Finding]
    checks: Sequence[TrialJson]
    notes: Sequence[str]
    staged: Sequence[Text]
    error: str | UnsetType = UNSET


class FileDiffJson(Struct):
    file: str
    removed: Sequence[str]
    added: Sequence[str]


class ServedChangeJson(FileDiffJson):
    action: str


class UploadJson(Struct):
    file: str
    kind: str
    sha256: str
    action: str


class CellJson(Struct):
    platform: str
    python: str


class RebuildJson(Struct):
    version: Text
    run_exports: Sequence[str]
    build_number: int
    cells: Sequence[CellJson]
    elsewhere: Sequence[CellJson]


class PublishJson(Struct, kw_only=True):
    version: Text
    changed: bool
    findings: Sequence[Finding]
    notes: Sequence[str]
    destination: str | UnsetType = UNSET
    dry_run: bool | UnsetType = UNSET
    files: Sequence[UploadJson] | UnsetType = UNSET
    patched: Sequence[FileDiffJson] | UnsetType = UNSET
    unserved: Sequence[str] | UnsetType = UNSET
    commands: dict[str, str] | UnsetType = UNSET
    served_changes: Sequence[ServedChangeJson] | UnsetType = UNSET
    left: Sequence[str]


class ReleaseJson(PublishJson, kw_only=True):
    name: str
    run_exports: Sequence[str]
    stages: Sequence[StageJson]
    report: Text
    error: str | UnsetType = UNSET
    rebuilds: Sequence[RebuildJson]
