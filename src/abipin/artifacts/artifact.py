"""A wheel or conda package on disk, with its metadata."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import msgspec
from packaging.requirements import InvalidRequirement, Requirement
from packaging.tags import parse_tag
from packaging.utils import canonicalize_name

from abipin.artifacts import archives
from abipin.artifacts.binaries import BinaryFile, binaries_in
from abipin.artifacts.modules import (
    by_name,
    is_module,
    may_be_a_module,
    module_paths,
    python_modules,
)
from abipin.cache import cache_get, cache_key, cache_put
from abipin.errors import AbipinError, NotFoundError
from abipin.files import sha256_of
from abipin.manifest import Kind
from abipin.platforms import NOARCH, conda_python, host_platform, wheel_platforms, wheel_python

_LICENSE_FILE = re.compile(
    r"[\w.+!-]+\.dist-info/(licenses/[\w./-]+|(LICEN[CS]E|COPYING|NOTICE)[\w.-]*)", re.I
)
_METADATA_FORMAT = 3


class CoreMetadata(msgspec.Struct, frozen=True):
    """What a wheel's METADATA says. A conda package that pip built has that file too."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    requires_python: str = ""
    license: str = ""


class _Identity(msgspec.Struct, frozen=True):
    """What a package says of itself, which is cached."""

    name: str  # normalised for a wheel
    version: str
    platforms: tuple[str, ...]  # conda subdirs, or a wheel's own tag where conda has no name for it
    python: str | None  # None where any will do
    or_later: bool  # whether later Pythons fit too, as with abi3
    requires: tuple[str, ...]  # PEP 508 for a wheel, match specs for a conda package
    constrains: tuple[str, ...]
    build: str
    build_number: int
    site_files: tuple[str, ...]  # paths below site-packages
    core: CoreMetadata
    odd_modules: tuple[str, ...]  # those that only their contents show, by `Member.path`


class _CondaIndex(msgspec.Struct):
    name: str
    version: str
    build: str
    build_number: int = 0
    subdir: str = NOARCH
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()


class _CondaPath(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    path_type: str = "hardlink"


class _CondaPaths(msgspec.Struct):
    paths: tuple[_CondaPath, ...] = ()


class Artifact(_Identity, frozen=True, dict=True):
    """A wheel or conda package on disk."""

    path: Path
    sha256: str
    kind: Kind
    platform: str  # of its platforms, this machine's or else the first

    @cached_property
    def module_paths(self) -> dict[str, str]:
        """Each extension module's name, by its path as in `read_files`."""
        return module_paths(self.site_files, self.odd_modules)

    @cached_property
    def extension_modules(self) -> dict[str, str]:
        """Module name to path."""
        return by_name(self.module_paths)

    @cached_property
    def python_modules(self) -> tuple[str, ...]:
        return python_modules(self.site_files)

    @property
    def filename(self) -> str:
        return self.path.name

    @property
    def license_files(self) -> list[str]:
        return sorted(filter(_LICENSE_FILE.fullmatch, self.site_files))

    def binaries(self) -> Iterator[BinaryFile]:
        return binaries_in(self.path, self.module_paths)

    def read_files(self, wanted: Callable[[str], object]) -> Iterator[tuple[str, bytes]]:
        """The wanted files below site-packages, and modules elsewhere, each with its path."""
        for member in self.members(wanted):
            yield member.path, member.read()

    def digests(self, wanted: Callable[[str], object]) -> dict[str, str]:
        """The SHA-256 of each wanted file by its path, with none of them held in memory."""
        return {member.path: member.sha256() for member in self.members(wanted)}

    def members(self, wanted: Callable[[str], object]) -> Iterator[archives.Member]:
        """As `read_files`, but not yet read."""
        for member in archives.members(self.path):
            if (member.site_path or member.path in self.odd_modules) and wanted(member.path):
                yield member

    def run_exports(self, *, constraints: bool = True) -> tuple[str, ...]:
        """The specs that a conda package exports, with or without those that only constrain."""
        text = archives.read_info(self.path, "info/run_exports.json") or b"{}"
        try:
            kinds = msgspec.json.decode(text, type=dict[str, list[str]])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise AbipinError(f"{self.path}: bad run_exports ({error})", "build it again") from None
        wanted = [kinds[kind] for kind in kinds if constraints or not kind.endswith("constrains")]
        return tuple(sorted({" ".join(spec.split()) for specs in wanted for spec in specs}))

    def requirements(self) -> list[Requirement]:
        """A wheel's requirements, markers and extras included."""
        try:
            return [Requirement(text) for text in self.requires]
        except InvalidRequirement as error:
            cause = str(error).splitlines()[0]
            raise AbipinError(f"{self.path}: a bad Requires-Dist ({cause})", "rebuild it") from None


def open_artifact(path: Path) -> Artifact:
    if not path.is_file():
        cause = f"{path}: {'is a folder' if path.is_dir() else 'no such file'}"
        raise NotFoundError(cause, "give a path, pypi:NAME==V or conda:NAME=V")
    if not path.name.endswith((".whl", *archives.CONDA_SUFFIXES)):
        raise AbipinError(f"{path}: not a package", "give a .whl, .conda or .tar.bz2 file")
    kind: Kind = "wheel" if path.name.endswith(".whl") else "conda"
    sha256 = sha256_of(path)
    key = cache_key(_METADATA_FORMAT, sha256, path.name)
    read = _read_wheel if kind == "wheel" else _read_conda
    found = cache_get("metadata", key, _Identity) or cache_put("metadata", key, read(path))
    platform = host_platform() if host_platform() in found.platforms else found.platforms[0]
    fields = msgspec.structs.asdict(found)
    return Artifact(**fields, path=path.absolute(), sha256=sha256, kind=kind, platform=platform)


def _read_wheel(path: Path) -> _Identity:
    site_files, texts, odd = [], {}, []
    for member in archives.members(path):
        odd += _odd_module(member)
        if match := re.fullmatch(r"[^/]+\.dist-info/(METADATA|WHEEL|RECORD)", member.name):
            texts[match[1]] = member.read(archives.MAX_INFO_BYTES).decode(
                "utf-8-sig", errors="replace"
            )
        if member.site_path:
            site_files.append(member.site_path)
    core = _core_metadata(texts.get("METADATA", ""))
    tag_texts = re.findall(r"^Tag: *([\w.]+-[\w.]+-[\w.]+)", texts.get("WHEEL", ""), re.M)
    if named := re.search(r"-((?:cp|py)\d[\w.]*-[\w.]+-[\w.]+)\.whl$", path.name):
        tag_texts = [named[1]]  # installers go by the name
    if not (core.name and core.version and tag_texts):
        raise AbipinError(f"{path}: its .dist-info lacks a name, version or tag", "build it again")
    recorded = (line.split(",")[0] for line in texts.get("RECORD", "").splitlines())
    _require_modules(path, recorded, site_files)
    try:
        tags = {tag for text in tag_texts for tag in parse_tag(text)}
    except ValueError:
        raise AbipinError(f"{path}: its tags are not valid", "build it again") from None
    python, or_later = wheel_python(tags) or (None, False)
    numbered = re.fullmatch(r"[^-]+-[^-]+-(\d+)[^-]*(-[^-]+){3}", path.name)
    return _Identity(
        name=canonicalize_name(core.name),
        version=core.version,
        platforms=wheel_platforms(tags) or (min(tag.platform for tag in tags),),
        python=python,
        or_later=or_later,
        requires=core.requires,
        constrains=(),
        build="",
        build_number=int(numbered[1]) if numbered else 0,
        site_files=tuple(site_files),
        core=core,
        odd_modules=tuple(odd),
    )


def _odd_module(member: archives.Member) -> list[str]:
    """The member's path, if it is an extension module though its name or place does not say so."""
    is_doubtful = not member.name.startswith("info/") and may_be_a_module(
        member.path, in_site_packages=bool(member.site_path)
    )
    return [member.path] if is_doubtful and is_module(member.path, member.chunks()) else []


def _core_metadata(text: str | bytes) -> CoreMetadata:
    if not text:
        return CoreMetadata()
    from packaging.metadata import parse_email

    fields = parse_email(text)[0]
    return CoreMetadata(
        fields.get("name", "").strip(),
        fields.get("version", "").strip(),
        tuple(each.strip() for each in fields.get("requires_dist", ())),
        fields.get("requires_python", ""),
        fields.get("license_expression") or fields.get("license", ""),
    )


def _require_modules(path: Path, recorded: Iterable[str], present: Iterable[str]) -> None:
    """Refuse an archive that lacks a module which it lists, since that would hide its needs."""
    if lost := sorted(set(module_paths(recorded)).difference(present)):
        raise AbipinError(f"{path}: lacks {lost[0]}, which it lists", "download or build it again")


def _lists_no_module(paths_json: bytes) -> bool:
    """Whether a package lists files, and none in site-packages or that may be a module."""
    try:
        listed = msgspec.json.decode(paths_json, type=_CondaPaths).paths
    except (msgspec.DecodeError, UnicodeDecodeError):
        return False
    files = (each.path for each in listed if each.path_type != "softlink")
    return bool(listed) and not any(
        "site-packages/" in path or may_be_a_module(f"/{path}", in_site_packages=False)
        for path in files
    )


def _read_conda(path: Path) -> _Identity:
    site_files, texts, odd = [], {}, []
    for member in archives.members(path):
        odd += _odd_module(member)
        if member.name in ("info/index.json", "info/paths.json"):
            texts[member.name] = member.read(archives.MAX_INFO_BYTES)
            is_whole = "info/index.json" in texts and "info/paths.json" in texts
            if is_whole and _lists_no_module(texts["info/paths.json"]):
                break  # which spares unpacking the rest
        elif member.site_path:
            site_files.append(member.site_path)
            if member.site_path.endswith(".dist-info/METADATA"):
                texts.setdefault("METADATA", member.read(archives.MAX_INFO_BYTES))
    try:
        index = msgspec.json.decode(texts.get("info/index.json", b""), type=_CondaIndex)
        listed = msgspec.json.decode(texts.get("info/paths.json", b"{}"), type=_CondaPaths).paths
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AbipinError(f"{path}: its info/ is not valid ({error})", "build it again") from None
    regular = (each.path for each in listed if each.path_type == "hardlink")
    _require_modules(path, (name.partition("site-packages/")[2] for name in regular), site_files)
    python, or_later = conda_python(index.depends, index.build)
    return _Identity(
        name=index.name,
        version=index.version,
        platforms=(index.subdir,),
        python=python,
        or_later=or_later,
        requires=index.depends,
        constrains=index.constrains,
        build=index.build,
        build_number=index.build_number,
        site_files=tuple(site_files),
        core=_core_metadata(texts.get("METADATA", b"").decode(errors="replace")),
        odd_modules=tuple(odd),
    )
