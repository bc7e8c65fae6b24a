"""The public functions. Each does what the command of its name does, and raises AbipinError."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from abipin.checking.check import CheckReport, open_newest
from abipin.checking.check import check as check_consumer
from abipin.checking.own_pins import check_own_pins
from abipin.compat.diff import Diff, diff_refs
from abipin.compat.needs import open_consumer, read_needs
from abipin.config.load import load_project
from abipin.contracts import named_contracts
from abipin.contracts.needs import Needs
from abipin.net.once import fresh_settings
from abipin.pruning import cache_within_limit
from abipin.sources.refs import Selection

if TYPE_CHECKING:
    from abipin.auditing.model import Audit

Location = str | PathLike[str]  # a path, or a ref such as pypi:NAME==VERSION


class Choices(TypedDict, total=False):
    """The keyword arguments that all four functions take."""

    python: str  # the Python to choose files for, as a string such as "3.10"
    platform: str  # the platform to choose files for, such as "linux-64"
    channels: Location | Sequence[Location]  # where `conda:` refs are looked up
    # An abipin.toml or its folder. By default it is the built-in project, whatever the working
    # folder is.
    project: Location
    contracts: str | Sequence[str]  # the contracts to judge by; by default, or if it is empty, all


@fresh_settings()
@cache_within_limit()
def needs(consumer: Location, **choices: Unpack[Choices]) -> Needs:
    """Read what a built package takes from others. None of its code runs."""
    selection = _selection(choices)
    return read_needs(open_consumer(str(consumer), selection), selection.project)


@fresh_settings()
@cache_within_limit()
def check(
    consumer: Location,
    against: Location | Sequence[Location] | None = None,
    *,
    providers: str | Sequence[str] = (),
    confirm: bool = False,
    **choices: Unpack[Choices],
) -> CheckReport:
    """Judge a built package against provider releases. `confirm` also really imports each pair.

    Without `against`, the releases are those that its own pins admit, of all that it takes
    something from, or of `providers`.
    """
    selection = _selection(choices)
    if against is None:
        file = open_newest(str(consumer), selection)
        return check_own_pins([file], _texts(providers), selection, confirm=confirm)[0]
    if providers:
        raise TypeError("against and providers do not go together")
    return check_consumer(str(consumer), _texts(against), selection, confirm=confirm)


@fresh_settings()
@cache_within_limit()
def diff(
    old: Location, new: Location, *, private: bool = False, **choices: Unpack[Choices]
) -> Diff:
    """Compare two releases' binary interfaces and public names. `private` adds private modules."""
    return diff_refs(str(old), str(new), _selection(choices), private=private)


@fresh_settings()
@cache_within_limit()
def audit(
    channel: Location,
    *,
    provider: str | None = None,
    against: Location | Sequence[Location] = (),
    packages: str | Sequence[str] = (),
    **choices: Unpack[Choices],
) -> Audit:
    """Judge a provider's dependents in a channel or a folder of wheels, or those in `packages`.

    `packages` takes globs or match specs. The folder may also hold conda packages.
    """
    # These are slow to import, and the other functions need none of them.
    from abipin.auditing.survey import AuditOptions, survey_target
    from abipin.auditing.targets import find_target
    from abipin.report.judgements import as_audit

    selection = _selection(choices)
    target = find_target(selection, provider, str(channel))
    options = AuditOptions(_texts(against), _texts(packages), selection.python)
    return as_audit(survey_target(target, options))


def _texts(given: Location | Sequence[Location]) -> list[str]:
    return [str(given)] if isinstance(given, str | PathLike) else list(map(str, given))


def _selection(choices: Choices) -> Selection:
    if unknown := choices.keys() - Choices.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    if not isinstance(choices.get("python") or "", str):
        raise TypeError('python is a string, such as "3.10"')
    project = load_project(Path(choices["project"]) if "project" in choices else None)
    if contracts := _texts(choices.get("contracts", ())):
        project = replace(project, contracts=named_contracts(contracts))
    python, platform = choices.get("python"), choices.get("platform")
    return Selection.parse(project, python, platform, _texts(choices.get("channels", ())))
