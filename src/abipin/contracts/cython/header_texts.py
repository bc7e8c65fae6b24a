"""The C headers that `cdef extern from` names, as text: a package's own, or a toolkit's."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from abipin.contracts.cython.model import Modules, Pxd
from abipin.contracts.headers.offer import HEADER, INCLUDE, folders_above, header_texts
from abipin.packages.package import LocalPackage

Texts = Mapping[str, str]  # by path
_TOOLKIT = "include/"  # where a toolkit's headers lie among the package's own


def shipped_headers(package: LocalPackage, pxds: Mapping[str, Pxd]) -> dict[str, str]:
    """The package's headers that these files name by their path, and all that those include."""
    shipped = set(filter(HEADER.search, package.site_files))
    named = [path for path in _named(pxds) if path in shipped]
    return _with_included(named, header_texts([package]).get) if named else {}


def toolkit_headers(folders: Sequence[Path], pxds: Mapping[str, Pxd], own: Texts) -> dict[str, str]:
    """The package's `own` headers, with those in the folders that they or these files lead to."""

    def text_of(path: str) -> str | None:
        if path in own or not path.startswith(_TOOLKIT):
            return own.get(path)
        files = (folder / path.removeprefix(_TOOLKIT) for folder in folders)
        return next((f.read_text("utf-8", "replace") for f in files if f.is_file()), None)

    return _with_included(_named(pxds), text_of)


def path_of(header: str, module: str, texts: Texts) -> str | None:
    """Which of the texts a module's .pxd means by a header's name."""
    return next((path for path in _places_for(header, module) if path in texts), None)


def own_constants(release: Modules, modules: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The constants that modules take from the package's own headers, by module and name.

    They travel as plain numbers, so a caller of any of the module's functions may pass one.
    """
    for module in release.pxds.keys() & modules:
        pxd = release.pxds[module]
        constants = {n: d.header for n, d in pxd.declarations.items() if d.kind == "constant"}
        for name, header in (constants | pxd.macros).items():
            if header and path_of(header, module, release.headers):
                yield module, name


def _named(pxds: Mapping[str, Pxd]) -> list[str]:
    """Each path at which a header that these files name may lie."""
    named = ((header, module) for module, pxd in pxds.items() for header in pxd.headers)
    return [path for header, module in named for path in _places_for(header, module)]


def _places_for(header: str, module: str) -> list[str]:
    path = module.replace(".", "/")  # a folder, if the file is an __init__.pxd
    return _places(header.strip("<>"), posixpath.dirname(path), path)


def _places(name: str, *folders: str) -> list[str]:
    return [posixpath.normpath(posixpath.join(each, name)) for each in (*folders, "", _TOOLKIT)]


def _with_included(paths: Iterable[str], text_of: Callable[[str], str | None]) -> dict[str, str]:
    found: dict[str, str] = {}
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path not in found and (text := text_of(path)) is not None:
            found[path] = text
            for name in INCLUDE.findall(text):
                pending += _places(name, *folders_above(path))
    return dict(sorted(found.items()))
