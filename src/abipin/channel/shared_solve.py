"""Solving for files by their requirements, once for all files that have the same.

A stand-in with those requirements is solved for. An environment that holds a file would also do
for its stand-in, so where the stand-in has no solution, neither has the file. The stand-in's
solution does for the file unless something in it names the file's package.

A solve is first tried among the records of earlier solutions, which takes a fraction of the time.
What it finds is a solution in the whole channels too. Where it finds none, they are solved in.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import msgspec
import rattler

from abipin.channel.affected import RecordKey
from abipin.channel.repodata import SECTIONS, Repodata, entries_of, section_of
from abipin.channel.solve import Solution, Solver, SolveTimeout
from abipin.sources.repodata_v3 import needs_v3
from abipin.specs import name_of

_NAME, _VERSION = "abipin-stand-in", "0.1.2.3.4.5"
# What a solver does not read, or reads only to choose among the files of one package.
_IDENTITY = {
    *("name", "version", "build", "build_number", "timestamp", "indexed_timestamp"),
    *("sha256", "md5", "size", "license", "license_family"),
}


class FileSolver:
    """Solves for one file of repodata that is not served yet. Unless `shares`, each on its own."""

    def __init__(
        self, channels: Sequence[str | Path], staged: Mapping[str, Repodata], *, shares: bool = True
    ) -> None:
        self.solver = Solver(channels, staged, strict=False)
        self._staged, self._shares = staged, shares
        self._used: dict[str, dict[str, rattler.RepoDataRecord]] = {}  # by platform, then by URL
        self._listed = cache(self._find_listed)
        self._for_stand_in = cache(self._solve_stand_in)

    def record(self, file: RecordKey) -> rattler.RepoDataRecord | None:
        """The file as the solver lists it, if it does."""
        return self._listed(file.subdir, file.name).get(file.filename)

    def solve(self, file: RecordKey, platform: str, *also: str) -> Solution:
        """An environment with the file and the specs `also`. It may lack the file's own record."""
        if (record := self.record(file)) is None:
            return Solution(conflict="the solver does not list the file")
        if self._shares and (requirements := self._requirements(file)):
            shared, named = self._for_stand_in(requirements, platform, also)
            if isinstance(shared, SolveTimeout):
                raise SolveTimeout(shared.cause.replace(_NAME, file.name), shared.fix)
            if shared.conflict is not None:
                text = shared.conflict.replace(_VERSION, str(record.version))
                return Solution(conflict=text.replace(_NAME, file.name))
            if file.name.lower() not in named:
                return shared
        return self.solver.solve([file.name, *also], platform, pinned=[record])

    def _find_listed(self, subdir: str, name: str) -> dict[str, rattler.RepoDataRecord]:
        return {each.file_name: each for each in self.solver.staged_records(subdir, name)}

    def _requirements(self, file: RecordKey) -> bytes | None:
        """The file's record without its identity; None if no stand-in would do.

        That is so if a twin that differs hides it, or if its extras or conditions may name it.
        """
        repodata, twin = self._staged[file.subdir], file.filename.replace(".tar.bz2", ".conda")
        record = repodata[section_of(file.filename)][file.filename]
        if entries_of(repodata.get(SECTIONS[1], {}).get(twin, record)) != entries_of(record):
            return None
        if needs_v3(record):
            return None
        kept = {key: value for key, value in record.items() if key not in _IDENTITY}
        return msgspec.json.encode(kept | {"subdir": file.subdir}, order="sorted")

    def _solve_beside(
        self, listing: rattler.SparseRepoData, platform: str, also: tuple[str, ...]
    ) -> Solution:
        solve = partial(self.solver.solve, [_NAME, *also], platform, beside=listing)
        used = self._used.setdefault(platform, {})
        # What is asked for beside a file is a release that the patch should keep from it.
        if used and not also and (solution := solve(among=list(used.values()))).solved:
            return solution
        solution = solve()
        used |= {each.url: each for each in solution.records if each.name.normalized != _NAME}
        return solution

    def _solve_stand_in(
        self, requirements: bytes, platform: str, also: tuple[str, ...]
    ) -> tuple[Solution | SolveTimeout, set[str]]:
        """The solution, and the packages that are in it or that it names."""
        fields = msgspec.json.decode(requirements)
        fields |= {"name": _NAME, "version": _VERSION, "build": "0", "build_number": 0}
        text = msgspec.json.encode({SECTIONS[1]: {f"{_NAME}-{_VERSION}-0.conda": fields}})
        listing = rattler.SparseRepoData.from_bytes(
            rattler.Channel("file:///stand-in"), fields["subdir"], text
        )
        try:
            solution = self._solve_beside(listing, platform, also)
        except SolveTimeout as error:
            return error, set()
        entries = (entry for r in solution.records for entry in (*r.depends, *r.constrains))
        names = (each.name.normalized for each in solution.records)
        return solution, {*(name_of(entry).lower() for entry in entries), *names}
