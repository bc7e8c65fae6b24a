"""Importing a release, for the names that it makes at run time."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts import capable, modules_to_import, offers_in
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Need, Needs
from abipin.errors import AbipinError
from abipin.packages.installed import InstalledPackage
from abipin.packages.package import Package
from abipin.packages.snapshot import Snapshot
from abipin.platforms import host_platform, host_python
from abipin.sources.catalog import Candidate

Answers = dict[str, dict[str, str]]  # by contract


def with_answers(release: Snapshot, answers: Answers) -> Snapshot:
    """The snapshot, with what `answers_to` found out."""
    for contract, offer in offers_in(release, capable(LooksUpNames, answers)):
        release = contract.store(release, contract.answered(offer, answers[contract.name]))
    return release


def answers_to(taken: Needs, release: Snapshot, candidate: Candidate) -> Answers:
    """What an import shows of the needs that a release's files do not settle.

    A release that cannot be imported leaves them open, and its verdict says so.
    """
    answers: Answers = {}
    if candidate.is_saved or candidate.is_stand_in:
        return answers
    for contract, offer in offers_in(release, capable(LooksUpNames, taken.contracts)):
        is_installed = isinstance(candidate.files[0], InstalledPackage)
        questions = contract.questions(taken.of(contract.name), offer, is_installed)
        with contextlib.suppress(AbipinError):
            questions += _on_binaries(contract, offer, taken, candidate.files[0])
        if questions:
            with contextlib.suppress(AbipinError):
                answers[contract.name] = _answers(contract, questions, candidate)
    return answers


def _on_binaries(
    contract: LooksUpNames[Any], offer: Any, taken: Needs, file: Package
) -> list[Need]:
    """The needs on compiled modules that are worth an import: private ones, and unspelt names."""
    public, private = contract.on_binaries(taken.of(contract.name), offer)
    if isinstance(file, InstalledPackage):  # whose binaries are judged as consumers themselves
        return contract.unspelt([*public, *private], offer, file)
    if not file.fits(host_platform(), None):  # an emulator takes too long for a mere suspicion
        return []
    # Installing each release a second time would double the cost of checking a Cython consumer.
    if not public or modules_to_import(taken):
        return private
    key = _key(contract, public, file, "unspelt")
    unspelt = cache_get("answers", key, list[str])
    if unspelt is None:
        found = contract.unspelt(public, offer, file.fetch())
        unspelt = cache_put("answers", key, [each.dotted for each in found])
    return [*private, *(each for each in public if each.dotted in unspelt)]


def _key(contract: LooksUpNames[Any], needs: Sequence[Need], file: Package, *more: str) -> str:
    asked = {(e.module, e.symbol, e.kind, *(p.text for p in e.premises)) for e in needs}
    sha256 = file.sha256 or file.fetch().sha256
    return cache_key(contract.name, contract.version, sha256, sorted(asked), *more)


def _answers(
    contract: LooksUpNames[Any], questions: Sequence[Need], candidate: Candidate
) -> dict[str, str]:
    from abipin.compat.installing import ways_to_install  # slow to import

    file = candidate.files[0]
    if isinstance(file, InstalledPackage):
        return contract.ask(questions, file.executable, file.platform)
    python = candidate.python or file.python or host_python()
    beside = sorted({p.requirement for each in questions for p in each.premises if p.requirement})
    key = _key(contract, questions, file, python, *beside)
    answers: dict[str, str] = cache_get("answers", key, dict[str, str]) or {}
    if answers:
        return answers
    artifact = file.fetch()
    requirements = (*candidate.settings.import_requirements, *beside)
    settings = dataclasses.replace(candidate.settings, import_requirements=requirements)
    ways = ways_to_install(artifact, python, settings, candidate.channels, file.uploaded)
    for install in ways:
        with contextlib.suppress(AbipinError), install() as interpreter:
            found = contract.ask(questions, interpreter, artifact.platform)
            final = (each.dotted for each in questions if contract.is_settled([each], answers))
            answers |= found | {name: answers[name] for name in final}
        if contract.is_settled(questions, answers):
            return cache_put("answers", key, answers)
    return answers
