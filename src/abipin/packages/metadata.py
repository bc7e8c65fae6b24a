"""Reading what a wheel or a conda package says of itself."""

import codecs
import contextlib
import csv
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename

from abipin.cache import cache_get, cache_key, cache_put
from abipin.errors import AbipinError
from abipin.packages import archives
from abipin.packages.modules import (
    is_module,
    may_be_a_module,
    module_paths,
)
from abipin.platforms import NOARCH, conda_python, wheel_platforms, wheel_python

_METADATA_FORMAT = 4


class CoreMetadata(msgspec.Struct, frozen=True):
    """What a wheel's METADATA says. A conda package that pip built has that file too."""

    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()
    requires_python: str = ""
    license: str = ""


class Metadata(msgspec.Struct, frozen=True):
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
    extras: tuple[str, ...] = ()
    uploaded: str | None = None  # when a conda package was built


class _CondaIndex(msgspec.Struct):
    name: str
    version: str
    build: str
    build_number: int = 0
    subdir: str = NOARCH
    depends: tuple[str, ...] = ()
    constrains: tuple[str, ...] = ()
    extra_depends: dict[str, tuple[str, ...]] = {}
    timestamp: float | None = None


class _CondaPath(msgspec.Struct):
    path: str = msgspec.field(name="_path")
    path_type: str = "hardlink"


class _CondaPaths(msgspec.Struct):
    paths: tuple[_CondaPath, ...] = ()


def read_metadata(path: Path, sha256: str) -> Metadata:
    """The metadata of the package file with this hash, from the cache if it was read before."""
    key = cache_key(_METADATA_FORMAT, sha256, path.name)
    read = _read_wheel if path.name.endswith(".whl") else _read_conda
    return cache_get("metadata", key, Metadata) or cache_put("metadata", key, read(path))


def iso_time(timestamp: object) -> str | None:
    """A conda timestamp in ISO 8601. It is in milliseconds, but for old packages' seconds."""
    if not isinstance(timestamp, int | float) or not 0 < timestamp < 1e14:
        return None
    return datetime.fromtimestamp(timestamp / (1000 if timestamp > 1e11 else 1), UTC).isoformat()


def _read_wheel(path: Path) -> Metadata:
    site_files, texts, odd = [], {}, []
    for member in archives.members(path):
        odd += _odd_module(member)
        if match := re.fullmatch(r"[^/]+\.dist-info/(METADATA|WHEEL|RECORD)", member.name):
            texts[match[1]] = member.read(archives.MAX_INFO_BYTES).removeprefix(codecs.BOM_UTF8)
        if member.site_path:
            site_files.append(member.site_path)
    core, tags = _core_metadata(texts.get("METADATA", b"")), _tags(path, texts.get("WHEEL", b""))
    if not (core.name and core.version and tags):
        raise AbipinError(f"{path}: its .dist-info lacks a name, version or tag", "build it again")
    rows = csv.reader(texts.get("RECORD", b"").decode(errors="replace").splitlines())
    _require_modules(path, (row[0] for row in rows if row), site_files)
    python, or_later = wheel_python(tags) or (None, False)
    return Metadata(
        name=canonicalize_name(core.name),
        version=core.version,
        platforms=wheel_platforms(tags) or (min(tag.platform for tag in tags),),
        python=python,
        or_later=or_later,
        requires=core.requires,
        constrains=(),
        build="",
        build_number=_build_number(path),
        site_files=tuple(site_files),
        core=core,
        odd_modules=tuple(odd),
    )


def _tags(path: Path, wheel_file: bytes) -> frozenset[Tag]:
    """A wheel's tags: by its name, as installers go, or if it was renamed, by its WHEEL file."""
    with contextlib.suppress(ValueError):
        return parse_wheel_filename(path.name)[3]
    listed = re.findall(rb"^Tag: *([\w.]+-[\w.]+-[\w.]+)", wheel_file, re.M)
    try:
        return frozenset(tag for text in listed for tag in parse_tag(text.decode()))
    except ValueError:
        raise AbipinError(f"{path}: its tags are not valid", "build it again") from None


def _build_number(wheel: Path) -> int:
    with contextlib.suppress(ValueError):
        if build_tag := parse_wheel_filename(wheel.name)[2]:
            return build_tag[0]
    return 0


def _odd_module(member: archives.Member) -> list[str]:
    """The member's path, if it is an extension module though its name or place does not say so."""
    is_doubtful = not member.name.startswith("info/") and may_be_a_module(
        member.path, in_site_packages=bool(member.site_path)
    )
    return [member.path] if is_doubtful and is_module(member.path, member.chunks()) else []


def _core_metadata(text: bytes) -> CoreMetadata:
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


def _read_conda(path: Path) -> Metadata:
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
    return Metadata(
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
        core=_core_metadata(texts.get("METADATA", b"")),
        extras=tuple(entry for group in index.extra_depends.values() for entry in group),
        uploaded=iso_time(index.timestamp),
        odd_modules=tuple(odd),
    )
