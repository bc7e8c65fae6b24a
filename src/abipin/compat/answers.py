"""Importing a release, for the names that it makes at run time."""

import contextlib
from collections.abc import Sequence
from typing import Any

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts import capable, offers_in
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Need, Needs
from abipin.errors import AbipinError
from abipin.packages.installed import InstalledPackage
from abipin.packages.snapshot import Snapshot
from abipin.platforms import host_python
from abipin.sources.catalog import Candidate


def with_answers(release: Snapshot, taken: Needs, candidate: Candidate) -> Snapshot:
    """The snapshot, with what an import shows of the needs that its files do not settle.

    A release that cannot be imported leaves them open, and its verdict says so.
    """
    for contract, offer in offers_in(release, capable(LooksUpNames, taken.contracts)):
        is_installed = isinstance(candidate.files[0], InstalledPackage)
        questions = contract.questions(taken.of(contract.name), offer, is_installed)
        if questions and not candidate.is_saved:
            with contextlib.suppress(AbipinError):
                answers = _answers(contract, questions, candidate)
                release = contract.store(release, contract.answered(offer, answers))
    return release


def _answers(
    contract: LooksUpNames[Any], questions: Sequence[Need], candidate: Candidate
) -> dict[str, str]:
    from abipin.toolchain.installs import installers  # slow to import

    file = candidate.files[0]
    if isinstance(file, InstalledPackage):
        return contract.ask(questions, file.executable, file.platform)
    python = candidate.python or file.python or host_python()
    asked = sorted({(each.module, each.symbol, each.kind) for each in questions})
    key = cache_key(
        contract.name, contract.version, file.sha256 or file.fetch().sha256, python, asked
    )
    answers: dict[str, str] = cache_get("answers", key, dict[str, str]) or {}
    if answers:
        return answers
    artifact = file.fetch()
    ways = installers([artifact], python, candidate.settings, candidate.channels, file.uploaded)
    for install in ways:
        with contextlib.suppress(AbipinError), install() as interpreter:
            answers |= contract.ask(questions, interpreter, artifact.platform)
        if all(each.dotted in answers for each in questions):
            return cache_put("answers", key, answers)
    return answers
