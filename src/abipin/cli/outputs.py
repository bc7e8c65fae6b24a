"""What each command prints with --json. Scripts rely on these names, so fields are only added.

They are filled from the library's results by attribute, and so a rename there fails loudly.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from abipin.findings import Finding, Verdict

Text = Any  # a version or a path, which is printed as a string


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
    version: str | None = None
    libraries: tuple[str, ...] = ()


# Any command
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


# diff and gate
class DiffJson(Struct):
    old: FileJson
    new: FileJson
    findings: Sequence[Finding]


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


# needs and check
class UnreadJson(Struct):
    module: str
    reason: str


class NeedsJson(Struct):
    consumer: FileJson
    needs: Sequence[NeedJson]
    modules: Sequence[str]
    variants: Sequence[str]
    unknown: Sequence[UnreadJson]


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


class ProviderJson(Struct):
    name: str
    cimports: int | None
    summary: str
    declared: Sequence[str]
    range: RangeJson | None


class SkippedJson(Struct):
    provider: str
    version: str
    reason: str


class CheckJson(Struct):
    consumer: FileJson
    results: Sequence[FitJson]
    range: RangeJson | None
    findings: Sequence[Finding]
    providers: Sequence[ProviderJson]
    skipped: Sequence[SkippedJson]


# audit and doctor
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
    declared: Sequence[str]
    verdict: Verdict
    evidence: str
    reason: str
    built_against: Text
    results: Sequence[FitJson]
    range: RangeJson | None
    edits: Sequence[EditJson]
    builds: Sequence[FitJson]
    compared: bool


class CountsJson(Struct):
    breaking: int
    unknown: int
    fitting: int
    not_compared: int


class AuditJson(Struct):
    provider: str
    dependents: Sequence[JudgementJson]
    findings: Sequence[Finding]
    counts: CountsJson


class PairJson(Struct):
    consumer: str
    consumer_version: str
    provider: str | None
    version: str | None
    verdict: Verdict
    findings: Sequence[Finding]
    checked: dict[str, int]
    types_compared: bool | None
    confirmed: Verdict | None


class RemedyJson(Struct):
    provider: str | None
    command: str
    checked: bool
    note: str


class DoctorJson(Struct):
    environment: Text
    pairs: Sequence[PairJson]
    findings: Sequence[Finding]
    remedies: Sequence[RemedyJson]
    skipped: Sequence[str]
    notes: Sequence[Finding]
    types: str


# pins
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


# matrix, bump, feedstock, init and cache
class JobJson(Struct, kw_only=True):
    line: str
    platform: str
    python: str
    kind: str
    identifier: str
    runner: str
    pythons: str | UnsetType = UNSET
    sdist: bool | UnsetType = UNSET


class MatrixJson(Struct):
    include: Sequence[JobJson]


class ChangeJson(Struct):
    package: str
    old: str | None
    new: str | None


class BumpJson(Struct):
    files: Sequence[Text]
    changes: Sequence[ChangeJson]
    notes: Sequence[str]


class StaleJson(Struct):
    stale: Sequence[Text]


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


class AreaJson(Struct):
    name: str
    entries: int
    bytes: int


class CacheJson(Struct):
    folder: Text
    areas: Sequence[AreaJson]
    freed: int
    limit: int | None


# build, publish, release and draft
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


class CibuildwheelJson(Struct):
    command: Sequence[str]
    config: str
    notes: Sequence[str]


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


class DraftJson(Struct):
    tag: str
    title: str
    prerelease: bool
    notes: Text
    assets: Sequence[Text]


# status, withdraw and repair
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
    left: Sequence[str]


class WithdrawJson(Struct):
    version: Text
    build: str | None
    undo: bool
    dry_run: bool
    wheels: Sequence[str]
    packages: Sequence[str]
    stranded: Sequence[str]
    unchecked: str | None
    emptied: Sequence[str]
    along: Sequence[str]
    steps: Sequence[str]
    sdists: Sequence[str]
    notes: Sequence[str]
    patched: Sequence[FileDiffJson]
    served_changes: Sequence[ServedChangeJson]
    unserved: Sequence[str]
    findings: Sequence[Finding]


class RepairJson(Struct):
    version: Text
    dry_run: bool
    complete: bool
    patched: Sequence[FileDiffJson]
    unserved: Sequence[str]
    findings: Sequence[Finding]
    rebuilds: Sequence[RebuildJson]
    published: Sequence[str]
    served_changes: Sequence[ServedChangeJson]
    left: Sequence[str]


# patch
class WrittenJson(Struct):
    subdir: str
    path: Text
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
    output: Text
    text: str
    rules: Sequence[RuleJson]
    findings: Sequence[Finding]
    counts: CountsJson
    not_compared: Sequence[str]


class VerifyJson(Struct):
    findings: Sequence[Finding]


class ProposeJson(VerifyJson):
    rule_file: Text
    request: Text
