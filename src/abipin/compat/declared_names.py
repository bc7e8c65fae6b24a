"""The Python names that a narrow break lists, as they bear on a consumer's source.

A use in a function is no need, since no import comes to it. It counts once the name is declared.
A listed symbol may as well have changed only for C, so the release has to lack the name too.
"""

from collections.abc import Iterator
from functools import cached_property

from packaging.version import Version

from abipin.compat.judge import Consumer, Fit
from abipin.compat.lost_names import asked
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest
from abipin.compat.snapshots import inspect_file
from abipin.config.model import Break
from abipin.contracts import capable, not_imported, offers_in
from abipin.contracts.base import Inspection
from abipin.contracts.needs import families, is_under, named_for
from abipin.contracts.public import ListsNames
from abipin.errors import AbipinError
from abipin.findings import DECLARED_BREAK, Finding, unknown
from abipin.sources.catalog import Candidate, Catalog
from abipin.sources.refs import Selection
from abipin.versions import reaches

_FIX = "use a release in the range that fits, or a later release of the consumer"


class DeclaredNames:
    """One consumer against the declared losses. It is given the releases oldest first."""

    def __init__(self, consumer: Consumer, catalog: Catalog, reader: ReleaseReader) -> None:
        self._consumer, self._catalog, self._reader = consumer, catalog, reader
        self._project = catalog.project
        self._contracts = capable(ListsNames, self._project.contracts)
        # By break and symbol: whether the first release after it that was looked at lacks the name.
        self._is_loss: dict[tuple[Version, str], bool] = {}

    @property
    def limits(self) -> list[Version]:
        """The versions of the breaks that have been seen to take a name from the consumer."""
        return sorted({version for (version, _), is_loss in self._is_loss.items() if is_loss})

    def applied(self, candidate: Candidate, fit: Fit) -> Fit:
        """The verdict, with the declared names that the consumer uses and the release lacks."""
        passed = [e for e in self._project.breaks if e.symbols and reaches(fit.release, e.version)]
        if fit.verdict != "ok" or not passed:
            return fit
        try:
            found = [each for entry in passed for each in self._lost(entry, candidate, fit.release)]
        except AbipinError as error:
            found = [
                unknown(None, f"declared names were not looked up: {error.cause}", error.fix or "")
            ]
        return fit.bound_by([each for each in found if each.rule == DECLARED_BREAK] or found)

    def _lost(self, declared: Break, candidate: Candidate, version: Version) -> Iterator[Finding]:
        line_of = self._project.line_name_or_none
        is_own_line = line_of(declared.version) == line_of(version)
        idle = self._idle_variants(candidate.version)
        for name in declared.symbols:
            users = [each for each in self._users.get(name, ()) if not is_under(each, idle)]
            if not (users and self._is_loss.get((declared.version, name), is_own_line)):
                continue
            has, at = self._has(candidate, name), str(declared.version)
            uses = f"{users[0]} uses {name}"
            if has is None:
                cause = f"{uses}, which is declared at {at} and could not be looked up"
                yield unknown(name, cause, "give a file or a snapshot that has its public names")
                continue
            self._is_loss.setdefault((declared.version, name), not has)
            if not has:
                module, _, symbol = name.rpartition(".")
                cause = f"{uses}, whose loss is declared at {at}: {declared.reason}"
                yield Finding(DECLARED_BREAK, "warning", module, symbol, None, at, cause, _FIX)

    def _idle_variants(self, version: str) -> list[str]:
        """The consumer's variants that are for another major version than this."""
        chosen = (
            (each, named_for(each, version)) for each in families(self._consumer.needs.variants)
        )
        return [each for family, loaded in chosen for each in family if loaded not in (None, each)]

    @cached_property
    def _users(self) -> dict[str, list[str]]:
        """The declared symbols that its source uses, each with the modules that do."""
        if not self._consumer.pins.on(*self._catalog.names).text:
            return {}
        symbols = {symbol for each in self._project.breaks for symbol in each.symbols}
        found = (each.used_by(self._consumer.package, symbols) for each in self._contracts)
        return {name: users for each in found for name, users in each.items()}

    def _has(self, candidate: Candidate, name: str) -> bool | None:
        """Whether a release has a name, by the least look that tells."""
        outline = self._reader.read(SnapshotRequest(candidate, self._consumer.contracts))
        if name in not_imported(outline):
            return True
        file = next((e for e in candidate.files if e.name == outline.name), candidate.files[0])
        selection = Selection(candidate.python, None, candidate.channels, project=self._project)
        whole = Inspection(candidate.settings, "compiled")
        release = inspect_file(file, whole, selection, [each.name for each in self._contracts])
        for contract, offer in offers_in(release, self._contracts):
            if (has := contract.has(name, offer)) is not None:
                return has
        return asked([name], file, release.python, selection).get(name)
