"""The headers that a provider ships with its libraries."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from abipin.contracts.base import read_linked
from abipin.contracts.native.offer import Library, libraries_of
from abipin.packages import archives
from abipin.packages.installed import InstalledPackage
from abipin.packages.package import Artifact, LocalPackage

_ENDINGS = r"\.(h|hh|hpp|hxx|h\+\+)"
HEADER = re.compile(rf"{_ENDINGS}$")
# What headers may include besides each other.
_FRAGMENT = re.compile(r"(^|/)include/(.*/)?([^./]+|[^/]+\.(inc|inl|ipp|tcc|tpp|txx|def|cuh))$")
_NOT_SHIPPED_FOR_USE = re.compile(r"^/(info|share)/|(^|/)(tests?|examples?)/(?!.*include/)")
_COMMENT_OR_STRING = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.S)


class HeaderFiles(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """Headers as text, so that one front end reads both of two releases, and only if need be."""

    texts: dict[str, str] = {}  # by path, without comments
    exports: tuple[str, ...] = ()  # of the public libraries
    platform: str = ""
    # The exports that only a header can show to be needed: weak ones, and an internal library's.
    unpromised: tuple[str, ...] = ()

    @cached_property
    def digest(self) -> str:
        """What identifies all that the front end is given."""
        return hashlib.sha256(msgspec.msgpack.encode(self)).hexdigest()


def header_files(packages: Sequence[LocalPackage]) -> HeaderFiles:
    """The headers of packages that are installed together; none if they have no public library."""
    texts = {
        path.removeprefix("/"): _without_comments(data)
        for package in packages
        for path, data in _files(package)
    }
    if not any(map(HEADER.search, texts)):
        return HeaderFiles()
    libraries = libraries_of(list(map(read_linked, packages)), ())
    public = [each for each in libraries if not each.is_private]
    if not public:
        return HeaderFiles()
    weak = {name for each in public for name in each.weak_functions}
    promised = _exports(each for each in public if not each.is_internal) - weak
    exports = _exports(public)
    return HeaderFiles(
        dict(sorted(texts.items())),
        tuple(sorted(exports)),
        packages[0].platform,
        unpromised=tuple(sorted(exports - promised)),
    )


def _exports(libraries: Iterable[Library]) -> set[str]:
    return {name for each in libraries for names in each.exports.values() for name in names}


def _is_wanted(path: str) -> bool:
    is_source = HEADER.search(path) or _FRAGMENT.search(path)
    return bool(is_source) and not _NOT_SHIPPED_FOR_USE.search(path)


def _files(package: LocalPackage) -> Iterator[tuple[str, bytes]]:
    if isinstance(package, InstalledPackage):
        for path in filter(_is_wanted, (*package.site_files, *package.other_files)):
            if package.place_of(path).is_file():
                yield path, package.place_of(path).read_bytes()
    elif isinstance(package, Artifact) and _may_have_headers(package):
        for member in archives.members(package.path):
            if _is_wanted(member.path):
                # The folder for a wheel's data has the version in its name.
                yield re.sub(r"^/[^/]+\.data/", "/", member.path), member.read()


def _may_have_headers(package: Artifact) -> bool:
    """Asks a conda package's list of files, which spares unpacking it."""
    listed = package.kind == "conda" and archives.read_info(package.path, "info/paths.json")
    return not listed or bool(re.search(f'{_ENDINGS}"'.encode(), listed))


def _without_comments(data: bytes) -> str:
    text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    text = _COMMENT_OR_STRING.sub(lambda found: found[1] or " ", text)
    return "".join(f"{line.rstrip()}\n" for line in text.split("\n"))
