"""Keeping a clean diagnosis for as long as nothing that it rests on has changed."""

import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

import abipin
from abipin.cache import cache_get, cache_key, cache_put, is_offline
from abipin.compat.judge import Fit
from abipin.config.model import Project
from abipin.contracts import CONTRACTS
from abipin.contracts.needs import Needs
from abipin.doctor.diagnose import Diagnosis, diagnose
from abipin.doctor.environment import NOT_ITS_OWN, SITE_FOLDERS, InstalledEnvironment
from abipin.doctor.pairs import Pair
from abipin.findings import NOT_COMPARED, Finding
from abipin.process import inherited_variables

# A file's times are no finer than this on some file systems, so a second change may not show.
SETTLED_AFTER_SECONDS = 2.0

_AREA = "diagnoses"
_MAX_AGE = 24 * 3600.0  # for the rest of the machine, which an import may also read
_OF_THE_LOADER = ("/etc/ld.so.cache", "/etc/ld.so.preload")


class _Stored(msgspec.Struct):
    """A clean diagnosis, with each package as its place in the environment's list."""

    pairs: list[tuple[int, int | None, Needs, Fit]]
    skipped: list[int]
    notes: tuple[Finding, ...]


def diagnose_or_recall(
    project: Project,
    environment: InstalledEnvironment,
    names: Sequence[str] = (),
    *,
    confirm: bool = False,
) -> Diagnosis:
    """As `diagnose`, but from the cache if it found no fault before, and no file has changed.

    A fault is always looked for again, since its cause may lie elsewhere on the machine. So is
    everything with `confirm`, and beside an editable install, whose code may be anywhere.
    """
    is_editable = any(each.is_editable for each in environment.packages)
    key = None if confirm or is_editable else _key(project, environment, names)
    if key and (stored := cache_get(_AREA, key, _Stored, _MAX_AGE)):
        return _restored(stored, environment)
    found = diagnose(project, environment, names, confirm=confirm)
    if key and _is_final(found) and key == _key(project, environment, names):
        cache_put(_AREA, key, _stored(found))
    return found


def _is_final(diagnosis: Diagnosis) -> bool:
    """Whether it is clean, and a better network could add nothing to it."""
    is_compared = all(each.rule != NOT_COMPARED for each in diagnosis.notes)
    return diagnosis.exit_code == 0 and diagnosis.is_complete and is_compared


def _stored(diagnosis: Diagnosis) -> _Stored:
    places = {each: place for place, each in enumerate(diagnosis.environment.packages)}
    pairs = [
        (places[e.package], places[e.provider] if e.provider else None, e.taken, e.fit)
        for e in diagnosis.pairs
    ]
    return _Stored(pairs, [places[each] for each in diagnosis.skipped], diagnosis.notes)


def _restored(stored: _Stored, environment: InstalledEnvironment) -> Diagnosis:
    packages = environment.packages
    pairs = (
        Pair(packages[consumer], None if provider is None else packages[provider], taken, fit)
        for consumer, provider, taken, fit in stored.pairs
    )
    skipped = tuple(packages[each] for each in stored.skipped)
    return Diagnosis(environment, environment, (), tuple(pairs), skipped, stored.notes)


def _key(project: Project, environment: InstalledEnvironment, names: Sequence[str]) -> str | None:
    """What identifies the question and all that answers it; None while files are being changed."""
    others = {environment.prefix / name for name in NOT_ITS_OWN}
    # A site folder inside the standard library counts only if it is on the path itself.
    others |= {each / name for each in environment.search_path for name in SITE_FOLDERS}
    if (files := _fingerprint(_places(environment), set(map(str, others)))) is None:
        return None
    return cache_key(
        files,
        [(each.label, str(each.site)) for each in environment.packages],
        (project, project.builtin),
        [(each.name, each.version) for each in CONTRACTS],
        (tuple(names), is_offline(), inherited_variables(), sys.version),
    )


def _places(environment: InstalledEnvironment) -> list[str]:
    """The files and folders that a diagnosis may read, abipin's own among them."""
    prefix = environment.prefix
    places = [environment.executable, *environment.search_path, Path(abipin.__file__).parent]
    if (prefix / "conda-meta").is_dir() or (prefix / "pyvenv.cfg").is_file():
        places.append(prefix)
    else:  # a system's prefix holds far more than its Python
        places += [e.place_of(path) for e in environment.packages for path in e.other_files]
    return [*map(str, places), *_OF_THE_LOADER]


def _fingerprint(places: Iterable[str], but: set[str]) -> str | None:
    """A digest of what `stat` says of each file; None if one has only just been changed."""
    digest, settled = hashlib.sha256(), time.time() - SETTLED_AFTER_SECONDS
    for path, found in _walk(places, but):
        facts: tuple[int, ...] = (found.st_mode,)
        # A folder's times also change when an import writes bytecode.
        if stat.S_ISREG(found.st_mode):
            if found.st_ctime > settled:
                return None
            facts += (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        digest.update(ascii((path, facts)).encode())
    return digest.hexdigest()


def _walk(places: Iterable[str], but: set[str]) -> Iterator[tuple[str, os.stat_result]]:
    """All that is at or below these places, through links, without the caches of bytecode."""
    pending, seen = list(places), set[tuple[int, int]]()
    while pending:
        path = pending.pop()
        try:
            found = os.stat(path)  # noqa: PTH116 - a Path would cost more than the call
            yield path, found
            if stat.S_ISDIR(found.st_mode) and (found.st_dev, found.st_ino) not in seen:
                seen.add((found.st_dev, found.st_ino))
                with os.scandir(path) as entries:
                    inside = (each.path for each in entries if each.name != "__pycache__")
                    pending += sorted(each for each in inside if each not in but)
        except OSError:
            continue  # what is absent or shut shows by being left out
