"""What each command prints with --json. Scripts rely on these names, so fields are only added.

They are filled from the library's results by attribute, and so a rename there fails loudly.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from abipin.findings import Finding, Verdict

Text = Any  # a version or a path, which is printed as a string
Texts = Sequence[str]
Findings = Sequence[Finding]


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


class DiffJson(Struct):
    old: FileJson
    new: FileJson
    findings: Findings


class GateJson(Struct):
    name: str
    version: str
    python: str
    platform: str
    sha256: str
    baseline: str | None
    successor: str | None
    findings: Findings
    advice: str | None


class NeedJson(Struct, omit_defaults=True):
    contract: str
    module: str
    symbol: str
    kind: str
    signature: str | None = None
    alias: str | None = None
    size: int | None = None
    check: str | None = None
    alignment: int | None = None
    vtable: bool = False
    used_by: tuple[str, ...] = ()


class UnreadJson(Struct):
    module: str
    reason: str


class NeedsJson(Struct):
    consumer: FileJson
    needs: Sequence[NeedJson]
    modules: Texts
    variants: Texts
    unknown: Sequence[UnreadJson]


class FitJson(Struct):
    provider: str
    version: str
    verdict: Verdict
    findings: Findings
    yanked: bool
    confirmed: Verdict | None


class ProviderJson(Struct):
    name: str
    cimports: int | None
    summary: str
    declared: Texts
    range: RangeJson | None


class SkippedJson(Struct):
    provider: str
    version: str
    reason: str


class CheckJson(Struct):
    consumer: FileJson
    results: Sequence[FitJson]
    range: RangeJson | None
    findings: Findings
    providers: Sequence[ProviderJson]
    skipped: Sequence[SkippedJson]


class EditJson(Struct):
    key: str
    old: str | None
    new: str


class JudgementJson(Struct):
    file: str
    subdir: str
    name: str
    version: str
    python: str | None
    declared: Texts
    verdict: Verdict
    evidence: str
    reason: str
    built_against: Text
    results: Sequence[FitJson]
    range: RangeJson | None
    edits: Sequence[EditJson]


class AuditJson(Struct):
    provider: str
    dependents: Sequence[JudgementJson]
    findings: Findings


class PairJson(Struct):
    consumer: str
    consumer_version: str
    provider: str | None
    version: str | None
    verdict: Verdict
    findings: Findings


class RemedyJson(Struct):
    provider: str | None
    command: str
    checked: bool
    note: str


class DoctorJson(Struct):
    environment: Text
    pairs: Sequence[PairJson]
    findings: Findings
    remedies: Sequence[RemedyJson]
    skipped: Texts


class BreakJson(Struct):
    version: Text
    kind: str
    reason: str
    symbols: Texts


class BrokenJson(Struct):
    version: Text
    reason: str


class ExportsJson(Struct):
    channel: str
    status: str
    version: str | None
    run_exports: Texts
    cause: str | None


class _RecipePinsJson(Struct):
    run: Texts
    dependencies: Texts
    breaks: Sequence[BreakJson]
    broken: Sequence[BrokenJson]
    notes: Texts


class ConsumerPinsJson(_RecipePinsJson):
    consumer: str
    declared: Texts
    run_constraints: Texts
    constraints: Texts


class LinePinsJson(_RecipePinsJson):
    line: str
    version: str
    host: Texts
    conda_build_config: str
    build_requires: Texts
    channels: Sequence[ExportsJson]


class PinsJson(Struct):
    pins: Sequence[LinePinsJson]


class JobJson(Struct):
    line: str
    platform: str
    python: str
    kind: str
    identifier: str
    runner: str


class MatrixJson(Struct):
    include: Sequence[JobJson]


class ChangeJson(Struct):
    package: str
    old: str | None
    new: str | None


class BumpJson(Struct):
    files: Sequence[Text]
    changes: Sequence[ChangeJson]
    notes: Texts


class StaleJson(Struct):
    stale: Sequence[Text]


class InitJson(Struct):
    files: Sequence[Text]


class AreaJson(Struct):
    name: str
    entries: int
    bytes: int


class CacheJson(Struct):
    folder: Text
    areas: Sequence[AreaJson]
    freed: int


class StageJson(Struct):
    name: str
    status: str
    detail: str


class TrialJson(StageJson):
    platform: str
    python: str
    file: str


class BuildJson(Struct):
    findings: Findings
    checks: Sequence[TrialJson]
    notes: Texts
    staged: Sequence[Text]
    error: str | UnsetType = UNSET


class FileDiffJson(Struct):
    file: str
    removed: Texts
    added: Texts


class UploadJson(Struct):
    file: str
    kind: str
    sha256: str
    action: str


class PublishJson(Struct):
    """The fields with a default are absent from a release that stopped before publishing."""

    version: Text
    changed: bool
    findings: Findings
    notes: Texts
    destination: str | UnsetType = UNSET
    dry_run: bool | UnsetType = UNSET
    files: Sequence[UploadJson] | UnsetType = UNSET
    patched: Sequence[FileDiffJson] | UnsetType = UNSET
    unserved: Texts | UnsetType = UNSET
    commands: dict[str, str] | UnsetType = UNSET


class ReleaseJson(PublishJson, kw_only=True):
    name: str
    run_exports: Texts
    stages: Sequence[StageJson]
    report: Text
    error: str | UnsetType = UNSET


class StatusRowJson(Struct):
    version: Text
    package: str
    platform: str
    python: str | None
    tag: str | None
    index: str | None
    channel: str | None
    build: int | None
    expected_build: int | None
    ok: bool


class StatusJson(Struct):
    ok: bool
    cells: Sequence[StatusRowJson]


class WithdrawJson(Struct):
    version: Text
    build: str | None
    undo: bool
    dry_run: bool
    wheels: Texts
    packages: Texts
    stranded: Texts
    unchecked: str | None
    emptied: Texts
    steps: Texts


class CellJson(Struct):
    platform: str
    python: str


class RebuildJson(Struct):
    version: Text
    run_exports: Texts
    build_number: int
    cells: Sequence[CellJson]
    elsewhere: Sequence[CellJson]


class RepairJson(Struct):
    version: Text
    dry_run: bool
    complete: bool
    patched: Sequence[FileDiffJson]
    unserved: Texts
    findings: Findings
    rebuilds: Sequence[RebuildJson]
    published: Texts


class WrittenJson(Struct):
    subdir: str
    path: Text
    records: int
    written: bool


class GenerateJson(Struct):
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
    removed: Texts
    added: Texts
    rules: Texts
    files: Texts


class PatchDiffJson(Struct):
    groups: Sequence[GroupJson]


class OutcomeJson(Struct):
    rule: str
    result: str
    reason: str
    removed: Texts
    added: Texts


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
    files: Texts


class DeriveJson(Struct):
    output: Text
    text: str
    rules: Sequence[RuleJson]
    findings: Findings


class VerifyJson(Struct):
    findings: Findings


class ProposeJson(VerifyJson):
    rule_file: Text
    request: Text
