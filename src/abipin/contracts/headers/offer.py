"""The headers that a provider ships with its libraries."""

import contextlib
import hashlib
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import PurePosixPath

import msgspec
from msgspec.structs import replace

from abipin.contracts.base import read_linked
from abipin.contracts.native.offer import Library, libraries_of
from abipin.errors import AbipinError
from abipin.packages import archives
from abipin.packages.build_record import Host, host_of
from abipin.packages.installed import InstalledPackage
from abipin.packages.modules import is_private
from abipin.packages.package import Artifact, LocalPackage, Package
from abipin.platforms import NOARCH, Cell, host_platform, host_python
from abipin.specs import name_of
from abipin.text import readable

_ENDINGS = r"\.(h|hh|hpp|hxx|h\+\+)"
HEADER = re.compile(rf"{_ENDINGS}$")
WORD = re.compile(r"\w+")
INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]', re.M)
_EXTERN = re.compile(r"""^\s*cdef\s+extern\s+from\s+["']<?([^"'>]+)""", re.M)
# Runtimes and tools, whose headers the front end has or no library's headers include.
_RUNTIME = re.compile(
    r"_.*|lib(gcc|stdcxx|cxx|gomp|gfortran\d*)(-ng)?|python(_abi)?|pip|setuptools|wheel"
    r"|vc|vc\d+_runtime|vs\d+_runtime|ucrt|ca-certificates|tzdata|ld_impl_.*"
)
# What headers may include besides each other.
_FRAGMENT = re.compile(r"(^|/)include/(.*/)?([^./]+|[^/]+\.(inc|inl|ipp|tcc|tpp|txx|def|cuh))$")
_NOT_SHIPPED_FOR_USE = re.compile(r"^/(info|share)/|(^|/)(tests?|examples?)/(?!.*include/)")
_COMMENT_OR_STRING = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.S)


class Source(msgspec.Struct, frozen=True):
    """Where a release came from, and so where its requirements are. It is never stored."""

    file: Package
    channels: tuple[str, ...]
    toolkit: tuple[str, ...]  # the refs of wheels whose headers it takes for granted


class HeaderFiles(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """Headers as text, so that one front end reads both of two releases, and only if need be."""

    texts: dict[str, str] = {}  # by path, without comments
    exports: tuple[str, ...] = ()  # of the public libraries
    platform: str = ""
    # The exports that only a header can show to be needed: weak ones, and an internal library's.
    unpromised: tuple[str, ...] = ()
    requires: tuple[str, ...] = ()  # the refs of the packages whose headers they may include
    source: Source | None = None
    entries: tuple[str, ...] = ()  # if any, only these are read, with what they include

    @cached_property
    def digest(self) -> str:
        """What identifies all that the front end is given."""
        return hashlib.sha256(msgspec.msgpack.encode(replace(self, source=None))).hexdigest()

    @cached_property
    def names_no_export(self) -> bool:
        """Whether these only configure a C library, as libglib's glibconfig.h does."""
        names = {each for each in self.exports if each == readable(each)}
        is_of_c = len(names) * 2 > len(self.exports)
        return is_of_c and all(names.isdisjoint(WORD.findall(e)) for e in self.texts.values())


def header_files(packages: Sequence[LocalPackage]) -> HeaderFiles:
    """The headers of packages that are installed together; none if they describe no binary."""
    texts = header_texts(packages)
    if not any(map(HEADER.search, texts)):
        return HeaderFiles()
    libraries = libraries_of(list(map(read_linked, packages)), ())
    public = [each for each in libraries if not each.is_private]
    platform = next((e.platform for e in packages if e.platform != NOARCH), host_platform())
    own = {each.name for each in packages}
    requires = (ref for each in packages for ref in requirements_of(each, _host(each), own))
    files = HeaderFiles(platform=platform, requires=tuple(dict.fromkeys(requires)))
    if not public:
        behind = _behind_pxd_files(packages[0], texts)
        return replace(files, texts=behind) if behind else HeaderFiles()
    weak = {name for each in public for name in each.weak_functions}
    promised = _exports(each for each in public if not each.is_internal) - weak
    exports = _exports(public)
    return replace(
        files,
        texts=dict(sorted(texts.items())),
        exports=tuple(sorted(exports)),
        unpromised=tuple(sorted(exports - promised)),
    )


def requirements_of(package: Package, host: Host, own: Collection[str] = ()) -> list[str]:
    """The refs of what a package requires: as in its `host` environment, and then as it says."""
    if package.kind == "wheel":
        platform = host_platform() if package.platform == NOARCH else package.platform
        cell = Cell(platform, package.python or host_python())
        wanted = filter(cell.requires, package.requirements())
        refs = [(each.name, f"pypi:{each.name}{each.specifier}") for each in wanted]
    else:
        refs = [(name, f"conda:{name}={e.version}") for name, e in host.items() if e.version]
        depends = package.pins().depends
        required = set(map(name_of, depends))
        refs.sort(key=lambda each: each[0] not in required)
        refs += [(name_of(e), f"conda:{' '.join(e.split()[:2])}") for e in depends]
    return [ref for name, ref in refs if name not in own and not _RUNTIME.fullmatch(name)]


def header_texts(packages: Sequence[LocalPackage]) -> dict[str, str]:
    """The headers of packages and what those may include, by path and without comments."""
    files = (each for package in packages for each in _files(package))
    return {path.removeprefix("/"): _without_comments(data) for path, data in files}


def folders_above(path: str) -> list[str]:
    """The folders that a file lies in, nearest first. Any may be on a consumer's include path."""
    return [each.as_posix() for each in PurePosixPath(path).parents]


def _behind_pxd_files(package: LocalPackage, texts: Mapping[str, str]) -> dict[str, str]:
    """The headers that public .pxd files name by their path, and those that these include."""

    def shipped(user: str, names: Iterable[str]) -> list[str]:
        places = (posixpath.join(e, name) for name in names for e in folders_above(user))
        return [each for each in map(posixpath.normpath, places) if each in texts]

    found: list[str] = []
    for path, data in package.read_files(lambda path: path.endswith(".pxd")):
        if not is_private(path.removesuffix("/__init__.pxd").replace("/", ".")):
            found += shipped(path, _EXTERN.findall(data.decode(errors="replace")))
    for path in found:  # which grows
        found += [each for each in shipped(path, INCLUDE.findall(texts[path])) if each not in found]
    return {path: texts[path] for path in sorted(found)}


def _host(package: LocalPackage) -> Host:
    if isinstance(package, InstalledPackage):
        with contextlib.suppress(AbipinError):  # its run requirements may have the headers too
            return package.host or {}
    return (host_of(package) if isinstance(package, Artifact) else None) or {}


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
