"""Proving a patch with the solver, before it is served."""

import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import product
from pathlib import Path

from rattler import RepoDataRecord

from abipin.channel.affected import RecordKey, affected_by, lets_in
from abipin.channel.apply import apply_by_subdir
from abipin.channel.optional import is_kept_out_where_needed, made_mandatory
from abipin.channel.repodata import SECTIONS, Instructions, Record, Repodata, records_of, section_of
from abipin.channel.shared_solve import FileSolver
from abipin.channel.solve import Solution, Solver, SolveTimeout, is_staged
from abipin.errors import AbipinError
from abipin.findings import NOT_SOLVED, Finding, unknown
from abipin.platforms import file_key, host_platform
from abipin.progress import progress
from abipin.specs import name_of, why_invalid

NameAndVersion = tuple[str, str]  # the version may be followed by a space and a build

UNINSTALLABLE = "uninstallable"
BROKEN_PAIR = "broken-pair"
PATCH_IGNORED = "patch-ignored"
PATCH_PROVED = "patch-proved"
MADE_MANDATORY = "made-mandatory"

MAX_FREE_DEPENDENTS = 200

_FILES_PER_LINE = 20
_MAX_CONFLICT_CHARACTERS = 400
NAME_CHANNELS = "Name the channels that hold its dependencies in provider.channels."


def verify(
    repodata: Mapping[str, Repodata],
    instructions: Mapping[str, Instructions],
    channels: Sequence[str | Path] = (),
    breaks: Mapping[str, Sequence[NameAndVersion]] | None = None,
    *,
    exhaustive: bool = True,
    shares: bool = True,
) -> list[Finding]:
    """Solve, before and after, for each file that is patched or that some release breaks.

    `repodata` is unpatched, and like `instructions` is keyed by subdir. `channels` supply other
    dependencies. `breaks` maps "subdir/filename" to the releases that break that file. A finding's
    module is such a key. Files that depend on a patched or removed one must stay installable too.
    Unless `exhaustive`, many such files that have others to choose from are only sampled.
    With `shares`, files that have the same requirements need one proof.
    """
    breaks = {key: releases for key, releases in (breaks or {}).items() if releases}
    patched = apply_by_subdir(repodata, instructions)
    touched = set(_touched(repodata, patched))
    files = {key: file for key in breaks if (file := _find(key, repodata))}
    subjects = touched | set(files.values())
    findings = [
        unknown(key, "is not in the repodata, so it cannot be solved for", "Index the channel.")
        for key in sorted(breaks.keys() - files.keys())
    ]
    findings += _ignored(instructions, repodata)
    if not subjects:
        return findings
    proof = _Verifier(repodata, patched, channels, shares)
    for file in _counting(sorted(subjects), "patched or broken files"):
        if _listed(file, patched) is None:
            findings.append(Finding(PATCH_PROVED, "info", file.key, cause="is removed"))
        else:
            findings += _in_time(file, partial(proof.of_subject, file, breaks.get(file.key, ())))
    affected = affected_by(touched, repodata, patched)
    others = [file for file in affected.files if file not in subjects]
    if not exhaustive and len(set(others) - affected.bound) > MAX_FREE_DEPENDENTS:
        chosen = [file for file in others if file in affected.bound or file in affected.sample]
        findings.append(_not_solved(len(chosen), len(others)))
        others = chosen
    # The farthest first, whose solutions hold nearer ones.
    for file in _counting(others[::-1], "files that depend on them"):
        findings += _in_time(file, partial(proof.of_dependent, file))
    return findings


def _counting(files: Sequence[RecordKey], what: str) -> Iterator[RecordKey]:
    """The files, with progress. A log gets ten lines at most."""
    step = max(_FILES_PER_LINE, len(files) // 10 + 1)
    for done, file in enumerate(files):
        progress(f"Solving for {what} ({done:,} of {len(files):,} done)", stage=done % step == 0)
        yield file


def _in_time(file: RecordKey, prove: Callable[[], list[Finding]]) -> list[Finding]:
    try:
        return prove()
    except SolveTimeout as error:
        return [unknown(file.key, f"is not proved: {error.cause}", "Name fewer channels.")]


def filled_platforms(repodata: Mapping[str, Repodata]) -> list[str]:
    """Where noarch packages are solved for: on each platform that has records, else on this one."""
    filled = {subdir for subdir, records in repodata.items() if any(records_of(records))}
    return sorted(filled - {"noarch"}) or [host_platform()]


class _Verifier:
    def __init__(
        self,
        unpatched: Mapping[str, Repodata],
        patched: Mapping[str, Repodata],
        channels: Sequence[str | Path],
        shares: bool,
    ) -> None:
        self._before = FileSolver(channels, unpatched, shares=shares)
        self._after = FileSolver(channels, patched, shares=shares)
        self._unpatched, self._patched = unpatched, patched
        self._platforms = filled_platforms(unpatched)
        self._installable: set[str] = set()
        self._noted: dict[int, Solution] = {}  # by id, as many files share one
        self._exists = cache(self._can_be_installed)
        self._is_available = cache(lambda spec, on: bool(self._after.solver.available(spec, on)))

    def of_subject(self, file: RecordKey, releases: Sequence[NameAndVersion]) -> list[Finding]:
        record = self._after.record(file)
        if record is None:
            cause = "is named otherwise than its record says, so the solver does not list it"
            return [unknown(file.key, cause, "Name the file NAME-VERSION-BUILD.")]
        after = self._solutions(self._after, file)
        findings = (self._lost(file, after) or self._lost_extras(file)) + self._made_mandatory(file)
        platforms = tuple(platform for platform, solution in after.items() if solution.solved)
        if not platforms:
            before = self._solutions(self._before, file)
            return findings or [_unprovable(file, next(iter(before.values())))]
        for name, version in releases:
            findings += self._pairing(file, record, name, version, platforms)
        return findings or [_proved(file, releases)]

    def of_dependent(self, file: RecordKey) -> list[Finding]:
        if file.subdir != "noarch" and file.key in self._installable:
            return self._lost_extras(file)
        return self._lost(file, self._solutions(self._after, file)) or self._lost_extras(file)

    def _made_mandatory(self, file: RecordKey) -> list[Finding]:
        before, after = (_listed(file, each) or {} for each in (self._unpatched, self._patched))
        fix = "Keep the dependency's condition, or put the limit in constrains."
        return [
            Finding(MADE_MANDATORY, "break", file.key, cause=f"would always need {name}", fix=fix)
            for name in made_mandatory(before, after)
        ]

    def _lost_extras(self, file: RecordKey) -> list[Finding]:
        extras = (_listed(file, self._patched) or {}).get("extra_depends") or ()
        specs = [f"{file.name}[extras=[{extra}]]" for extra in extras]
        return [
            finding
            for spec in specs
            for finding in self._lost(file, self._solutions(self._after, file, spec), spec)
        ]

    def _solutions(self, solver: FileSolver, file: RecordKey, *also: str) -> dict[str, Solution]:
        platforms = self._platforms if file.subdir == "noarch" else [file.subdir]
        found = {name: solver.solve(file, name, *also) for name in platforms}
        if solver is self._after:
            for solution in found.values():
                # A solution proves each of its records installable.
                if id(solution) not in self._noted:
                    self._noted[id(solution)] = solution
                    used = filter(is_staged, solution.records)
                    self._installable.update(file_key(each.subdir, each.file_name) for each in used)
        return found

    def _can_be_installed(self, spec: str, platforms: tuple[str, ...]) -> bool:
        return any(self._after.solver.solve([spec], on).solved for on in platforms)

    def _lost(self, file: RecordKey, after: Mapping[str, Solution], *also: str) -> list[Finding]:
        if all(solution.solved for solution in after.values()):
            return []
        before = self._solutions(self._before, file, *also)
        return [
            Finding(
                UNINSTALLABLE,
                "break",
                file.key,
                cause=f"can be installed on {platform} only without the patch: {_why(solution)}",
                fix="Loosen the rule, or first publish a release that meets the new pin.",
            )
            for platform, solution in after.items()
            if before[platform].solved and not solution.solved
        ]

    def _pairing(
        self,
        file: RecordKey,
        record: RepoDataRecord,
        name: str,
        version: str,
        platforms: tuple[str, ...],
    ) -> list[Finding]:
        release, spec = f"{name} {version}", f"{name} =={version}"
        fix = f"Add a rule that keeps {release} from this file."
        if is_kept_out_where_needed(record, name, version):
            return []
        if any(self._after.solve(file, on, spec).solved for on in platforms):
            cause = f"can still be installed with {release}, which it does not fit"
            return [Finding(BROKEN_PAIR, "break", file.key, new=release, cause=cause, fix=fix)]
        # The solver's "no" proves nothing if it is only for want of the release.
        pins = [entry for entry in (*record.depends, *record.constrains) if name_of(entry) == name]
        is_open = pins and all(lets_in(pin, *version.split(" ")) for pin in pins)
        if not is_open or self._exists(spec, platforms):
            return []
        if self._is_available(spec, platforms):
            cause = f"admits {release}, which it does not fit, but which cannot be solved for"
            return [unknown(file.key, cause, NAME_CHANNELS)]
        cause = f"admits {release}, which it does not fit, but which is not in these channels"
        return [Finding(BROKEN_PAIR, "warning", file.key, new=release, cause=cause, fix=fix)]


def _touched(
    repodata: Mapping[str, Repodata], patched: Mapping[str, Repodata]
) -> Iterator[RecordKey]:
    for subdir, section in product(repodata, SECTIONS):
        after = patched[subdir].get(section, {})
        for filename, record in repodata[subdir].get(section, {}).items():
            if (served := after.get(filename)) is not record and served != record:
                yield RecordKey(subdir, filename, record["name"])


def _find(key: str, repodata: Mapping[str, Repodata]) -> RecordKey | None:
    subdir, _, filename = key.partition("/")
    tables = (repodata.get(subdir, {}).get(section, {}) for section in SECTIONS)
    return next(
        (RecordKey(subdir, filename, t[filename]["name"]) for t in tables if filename in t), None
    )


def _listed(file: RecordKey, repodata: Mapping[str, Repodata]) -> Record | None:
    records: Mapping[str, Record] = repodata[file.subdir].get(section_of(file.filename), {})
    return records.get(file.filename)


def _ignored(
    instructions: Mapping[str, Instructions], repodata: Mapping[str, Repodata]
) -> list[Finding]:
    cause = "is patched but not in the repodata, so the indexer ignores its instruction"
    return [
        Finding(PATCH_IGNORED, "warning", key, cause=cause, fix="Check the file name and subdir.")
        for subdir, each in instructions.items()
        for filename, _ in records_of(each)
        if not _find(key := file_key(subdir, filename), repodata)
    ]


def _proved(file: RecordKey, releases: Sequence[NameAndVersion]) -> Finding:
    kept_out = ", ".join(" ".join(release) for release in releases)
    cause = f"can be installed, and not with {kept_out}" if releases else "can be installed"
    return Finding(PATCH_PROVED, "info", file.key, cause=cause)


def _not_solved(solved: int, total: int) -> Finding:
    cause = (
        f"{total:,} other files could be installed with a patched one. {solved:,} were solved for, "
        f"and {total - solved:,} were not, each of which has unpatched files to choose from"
    )
    return Finding(NOT_SOLVED, "info", None, cause=cause, fix="--exhaustive solves for them too.")


def _unprovable(file: RecordKey, solution: Solution) -> Finding:
    cause = f"cannot be installed even without the patch, so nothing is proved: {_why(solution)}"
    return unknown(file.key, cause, NAME_CHANNELS)


def _why(solution: Solution) -> str:
    """The solver's tree of reasons, on one line."""
    lines = filter(None, solution.reasons)
    text = " ".join(line if line.endswith((":", "require")) else f"{line};" for line in lines)
    return textwrap.shorten(text.rstrip(";"), _MAX_CONFLICT_CHARACTERS, placeholder=" …")


def declared_breaks(
    pairs: Sequence[tuple[str, str]],
    repodata: Mapping[str, Repodata],
    channels: Sequence[str | Path] = (),
) -> dict[str, list[NameAndVersion]]:
    """By file, the releases that break it, from pairs of a consumer's and a provider's spec."""
    solver = Solver(channels, repodata)
    platforms = filled_platforms(repodata)
    breaks: dict[str, list[NameAndVersion]] = {}
    for consumer, provider in pairs:
        files = [
            file_key(subdir, record.file_name)
            for subdir in repodata
            for record in solver.staged_records(subdir, _checked(consumer))
        ]
        releases = {
            (record.name.normalized, str(record.version))
            for record in solver.available(_checked(provider), platforms)
        }
        if not files or not releases:
            spec = provider if files else consumer
            raise AbipinError(f"no package matches '{spec}'", "check the spec and the channels")
        for file in files:
            breaks[file] = sorted(releases.union(breaks.get(file, ())))
    return breaks


def _checked(text: str) -> str:
    if reason := why_invalid(text):
        raise AbipinError(f"'{text}' is not a conda spec ({reason})", "write it like 'name >=1.2'")
    return text
