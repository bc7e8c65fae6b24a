"""The releases of a provider that a consumer was most likely built against."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from abipin.artifacts.listing import ListedFile
from abipin.artifacts.refs import Selection, nearest_file
from abipin.compat.attribution import Standing
from abipin.compat.declared import DeclaredPin
from abipin.errors import AbipinError
from abipin.versions import same_version, version_order


@dataclass(frozen=True)
class Provenance:
    """What a consumer tells of the provider that it was built against."""

    pins: Sequence[DeclaredPin]
    version: str | None = None  # in its recorded host environment, like the next
    build: str | None = None
    built: Callable[[], str | None] = lambda: None  # gives when, in ISO 8601


def witness_files(
    provenance: Provenance,
    sources: Iterable[Callable[[], Sequence[ListedFile]]],
    selection: Selection,
) -> Iterator[tuple[ListedFile, Standing]]:
    """The files to read, the likeliest first. A source is asked only if those before do not do."""
    seen = set()
    for file, standing in _likeliest(provenance, sources, selection):
        if file is not None and file.filename not in seen:
            seen.add(file.filename)
            yield file, standing


def _likeliest(
    provenance: Provenance,
    sources: Iterable[Callable[[], Sequence[ListedFile]]],
    selection: Selection,
) -> Iterator[tuple[ListedFile | None, Standing]]:
    def file_of(files: Sequence[ListedFile], version: str | None) -> ListedFile | None:
        same = [each for each in files if version and same_version(each.version, version)]
        return nearest_file([f for f in same if f.build == provenance.build] or same, selection)

    exact = provenance.version or next(filter(None, (pin.only for pin in provenance.pins)), None)
    files: list[ListedFile] = []
    given: list[ListedFile] = []  # those of the first source
    for source in sources:
        with contextlib.suppress(AbipinError):  # the verdict says so, if it turns out to matter
            files += source()
        if (found := file_of(files, exact)) and provenance.build in (None, found.build):
            # Two builds of one version may differ, so only a recorded build is the very file.
            yield found, "exact" if provenance.build else "strong"
        given = given or list(files)
    yield file_of(files, exact), "strong"
    admitted = [
        file
        for file in sorted(files, key=lambda each: version_order(each.version))
        if file.fits(selection.subdir, None)
        and not version_order(file.version)[0].is_prerelease
        and all(pin.admits(file.version) for pin in provenance.pins)
    ]
    built = provenance.built()
    then = [file for file in admitted if built and file.uploaded and file.uploaded <= built]
    if then:
        yield file_of(then, then[-1].version), "strong"
    if admitted and not all(pin.admits("0") for pin in provenance.pins):
        yield file_of(admitted, admitted[0].version), "weak"
    if admitted:
        yield file_of(admitted, admitted[-1].version), "none"
    oldest = min((version_order(file.version) for file in given), default=None)
    if earlier := [file for file in admitted if oldest and version_order(file.version) < oldest]:
        yield file_of(earlier, earlier[-1].version), "none"
