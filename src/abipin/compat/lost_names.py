"""Asking a release about the names that its snapshot does not settle."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts import capable
from abipin.contracts.base import Inspection
from abipin.contracts.public import ListsNames, is_of_a_name, is_possible_loss, loss
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.packages.installed import InstalledPackage
from abipin.packages.package import Package
from abipin.packages.snapshot import SavedSnapshot, Snapshot
from abipin.sources.refs import Selection


def settled(
    findings: Iterable[Finding],
    new: Snapshot,
    file: Callable[[], Package | None],
    selection: Selection,
) -> list[Finding]:
    """The findings but for ignored names. The `file` of `new` is asked about each possible loss."""
    ignores = selection.project.for_provider(new.name).provider.ignores_name
    findings = [each for each in findings if not (is_of_a_name(each) and ignores(each.subject))]
    names = sorted({each.subject for each in findings if is_possible_loss(each)})
    found = file() if names else None
    answers = asked(names, found, new.python, selection) if found else {}
    kept = []
    for each in findings:
        if not (is_possible_loss(each) and each.subject in answers):
            kept.append(each)
        elif not answers[each.subject]:
            kept.append(loss(each.module or "", each.symbol))
    return kept


def asked(
    names: Sequence[str], file: Package, python: str, selection: Selection
) -> dict[str, bool]:
    """Whether the installed release has each name, for as many as it can be asked."""
    answers: dict[str, bool] = {}
    if not isinstance(file, SavedSnapshot):
        for contract in capable(ListsNames):
            with contextlib.suppress(AbipinError):
                answers |= _ask(contract, names, file, python, selection)
    return answers


def _ask(
    contract: ListsNames[Any], names: Sequence[str], file: Package, python: str, like: Selection
) -> dict[str, bool]:
    from abipin.compat.installing import ways_to_install  # slow to import

    settings = like.project.for_provider(file.name).provider
    if isinstance(file, InstalledPackage):
        in_place = contextlib.nullcontext(file.executable)
        inspection = Inspection(settings, "wanted", installers=[lambda: in_place])
        return contract.ask(names, file, inspection)
    sha256 = file.sha256 or file.fetch().sha256
    key = cache_key(contract.name, contract.version, sha256, python, names)
    if known := cache_get("answers", key, dict[str, bool]):
        return known
    artifact = file.fetch()
    ways = ways_to_install(artifact, python, settings, like.channels, file.uploaded)
    answers = contract.ask(names, artifact, Inspection(settings, "wanted", installers=ways))
    return cache_put("answers", key, answers) if len(answers) == len(names) else answers
