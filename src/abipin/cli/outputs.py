"""What each command prints with --json. Scripts rely on these names, so fields are only added.

They are filled from the library's results by attribute, and so a rename there fails loudly.
"""

from collections.abc import Sequence
from types import GenericAlias
from typing import Any

from msgspec import UNSET, Struct, UnsetType, defstruct

from abipin.findings import Finding, Verdict

Text = Any  # a version or a path, which is printed as a string


def _object(*bases: type, **fields: Any) -> Any:
    """The type of a JSON object with these fields, where `[T]` stands for a list of T."""
    declared: list[Any] = [
        (name, *kind) if isinstance(kind, tuple) else (name, _type(kind))
        for name, kind in fields.items()
    ]
    return defstruct("Json", declared, bases=bases or None, kw_only=True)


def _optional(kind: Any) -> tuple[Any, UnsetType]:
    """A field that is absent where a command stops before it has the value."""
    return _type(kind) | UnsetType, UNSET


def _type(kind: Any) -> Any:
    return GenericAlias(Sequence, kind[0]) if isinstance(kind, list) else kind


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


# fmt: off
# Any command
ErrorJson = _object(error=str)
FileJson = _object(name=str, version=str, python=str | None, platform=str, filename=str, sha256=str)
RangeJson = _object(conda=str, pep440=str)

# diff and gate
DiffJson = _object(old=FileJson, new=FileJson, findings=[Finding])
GateJson = _object(
    name=str, version=str, python=str, platform=str, sha256=str, baseline=str | None,
    successor=str | None, interim=[str],
    findings=[Finding], advice=str | None, emulator=str | None,
)

# needs and check
UnreadJson = _object(module=str, reason=str)
NeedsJson = _object(
    consumer=FileJson, needs=[NeedJson], modules=[str], variants=[str], unknown=[UnreadJson],
)
FitJson = _object(
    provider=str, version=str, verdict=Verdict, findings=[Finding], yanked=bool,
    confirmed=Verdict | None, checked=dict[str, int], build=str | None,
)
ProviderJson = _object(
    name=str, cimports=int | None, summary=str, declared=[str], range=RangeJson | None,
)
SkippedJson = _object(provider=str, version=str, reason=str)
CheckJson = _object(
    consumer=FileJson, results=[FitJson], range=RangeJson | None, findings=[Finding],
    providers=[ProviderJson], skipped=[SkippedJson],
)

# audit and doctor
EditJson = _object(key=str, old=str | None, new=str)
JudgementJson = _object(
    file=str, subdir=str, name=str, version=str, python=str | None, declared=[str],
    verdict=Verdict, evidence=str, reason=str, built_against=Text, results=[FitJson],
    range=RangeJson | None, edits=[EditJson], builds=[FitJson],
)
AuditJson = _object(provider=str, dependents=[JudgementJson], findings=[Finding])
PairJson = _object(
    consumer=str, consumer_version=str, provider=str | None, version=str | None, verdict=Verdict,
    findings=[Finding], checked=dict[str, int], confirmed=Verdict | None,
)
RemedyJson = _object(provider=str | None, command=str, checked=bool, note=str)
DoctorJson = _object(
    environment=Text, pairs=[PairJson], findings=[Finding], remedies=[RemedyJson], skipped=[str],
    notes=[Finding],
)

# pins
BreakJson = _object(version=Text, kind=str, reason=str, symbols=[str])
BrokenJson = _object(version=Text, reason=str)
ExportsJson = _object(
    channel=str, status=str, version=str | None, run_exports=[str], cause=str | None,
)
_RecipePinsJson = _object(
    run=[str], dependencies=[str], breaks=[BreakJson], broken=[BrokenJson], notes=[str],
)
ConsumerPinsJson = _object(
    _RecipePinsJson, consumer=str, declared=[str], run_constraints=[str], constraints=[str],
)
LinePinsJson = _object(
    _RecipePinsJson, line=str, version=str, host=[str], conda_build_config=str,
    build_requires=[str], channels=[ExportsJson],
)
PinsJson = _object(pins=[LinePinsJson])

# matrix, bump, feedstock, init and cache
JobJson = _object(
    line=str, platform=str, python=str, kind=str, identifier=str, runner=str,
    pythons=_optional(str), sdist=_optional(bool),
)
MatrixJson = _object(include=[JobJson])
ChangeJson = _object(package=str, old=str | None, new=str | None)
BumpJson = _object(files=[Text], changes=[ChangeJson], notes=[str])
StaleJson = _object(stale=[Text])
OutputExportsJson = _object(
    name=str, version=str, build_number=int, run_exports=[str], promised=[str], ok=bool, jobs=[str],
)
FeedstockJson = _object(
    recipe=Text, builder=str, ok=bool, outputs=[OutputExportsJson], diff=str | None,
    request=str | None, written=bool,
)
InitJson = _object(files=[Text], workflows=[Text], to_do=[str], notes=[str])
AreaJson = _object(name=str, entries=int, bytes=int)
CacheJson = _object(folder=Text, areas=[AreaJson], freed=int, limit=int | None)

# build, publish, release and draft
StageJson = _object(name=str, status=str, detail=str)
TrialJson = _object(StageJson, platform=str, python=str, file=str, emulator=str | None)
BuildJson = _object(
    findings=[Finding], checks=[TrialJson], notes=[str], staged=[Text], error=_optional(str),
)
CibuildwheelJson = _object(command=[str], config=str, notes=[str])
FileDiffJson = _object(file=str, removed=[str], added=[str])
ServedChangeJson = _object(FileDiffJson, action=str)
UploadJson = _object(file=str, kind=str, sha256=str, action=str)
CellJson = _object(platform=str, python=str)
RebuildJson = _object(
    version=Text, run_exports=[str], build_number=int, cells=[CellJson], elsewhere=[CellJson],
)
PublishJson = _object(
    version=Text, changed=bool, findings=[Finding], notes=[str], destination=_optional(str),
    dry_run=_optional(bool), files=_optional([UploadJson]), patched=_optional([FileDiffJson]),
    unserved=_optional([str]), commands=_optional(dict[str, str]),
    served_changes=_optional([ServedChangeJson]), left=[str],
)
ReleaseJson = _object(
    PublishJson, name=str, run_exports=[str], stages=[StageJson], report=Text,
    error=_optional(str), rebuilds=[RebuildJson],
)
DraftJson = _object(tag=str, title=str, prerelease=bool, notes=Text, assets=[Text])

# status, withdraw and repair
StatusRowJson = _object(
    version=Text, package=str, platform=str, python=str | None, tag=str | None, index=str | None,
    channel=str | None, build=int | None, expected_build=int | None, ok=bool,
)
StatusJson = _object(ok=bool, cells=[StatusRowJson], left=[str])
WithdrawJson = _object(
    version=Text, build=str | None, undo=bool, dry_run=bool, wheels=[str], packages=[str],
    stranded=[str], unchecked=str | None, emptied=[str], along=[str], steps=[str], sdists=[str],
    notes=[str], patched=[FileDiffJson], served_changes=[ServedChangeJson], unserved=[str],
    findings=[Finding],
)
RepairJson = _object(
    version=Text, dry_run=bool, complete=bool, patched=[FileDiffJson], unserved=[str],
    findings=[Finding], rebuilds=[RebuildJson], published=[str], served_changes=[ServedChangeJson],
    left=[str],
)

# patch
WrittenJson = _object(subdir=str, path=Text, records=int, written=bool)
GenerateJson = _object(outputs=[WrittenJson], changes=_optional([FileDiffJson]))
ProblemJson = _object(file=str, line=int, severity=str, code=str, message=str)
LintJson = _object(problems=[ProblemJson], checked_on_repodata=bool)
GroupJson = _object(removed=[str], added=[str], rules=[str], files=[str])
PatchDiffJson = _object(groups=[GroupJson])
OutcomeJson = _object(rule=str, result=str, reason=str, removed=[str], added=[str])
ExplanationJson = _object(file=str, changed=bool, outcomes=[OutcomeJson], other_rules=int)
ExplainJson = _object(explanations=[ExplanationJson])
RuleJson = _object(text=str, evidence=str, files=[str])
DeriveJson = _object(output=Text, text=str, rules=[RuleJson], findings=[Finding])
VerifyJson = _object(findings=[Finding])
ProposeJson = _object(VerifyJson, rule_file=Text, request=Text)
# fmt: on
