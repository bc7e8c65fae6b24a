"""Reading wheels and conda packages, within limits and never outside the target folder."""

import bz2
import errno
import hashlib
import io
import lzma
import os
import posixpath
import re
import sys
import tarfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

from abipin.errors import AbipinError

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAX_MEMBERS = 200_000
MAX_MEMBER_BYTES = 2 << 30  # of one member that is read into memory
MAX_INFO_BYTES = 64 << 20  # of a metadata file
MAX_UNPACKED_BYTES = 16 << 30
MAX_RATIO = 200
RATIO_APPLIES_FROM_BYTES = 64 << 20
_UNPACKED_ONCE_BYTES = range(1 << 18, 48 << 20)  # the sizes of conda package for which that pays

CONDA_SUFFIXES = (".conda", ".tar.bz2")

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_MISREAD = (EOFError, OSError, LookupError, ValueError, RuntimeError, AssertionError, OverflowError)
_LEADS_OUT = re.compile(r"^[/\\]|^\w:|(^|[/\\])\.\.([/\\]|$)|\x00")
_SITE_PACKAGES = re.compile(
    r"(?:lib/python[^/]+/|Lib/)?site-packages/|[^/]+\.data/(?:pure|plat)lib/"
)


@dataclass(frozen=True)
class Member:
    """A regular file or a link in an archive. Read it before asking for the next one."""

    archive: Path
    name: str
    size: int
    opener: Callable[[], IO[bytes] | None]
    link: str | None = None  # the name of the member that it points to
    is_executable: bool = False
    modified: float = 0  # which the bytecode in a conda package is valid for; 0 if not known

    @property
    def site_path(self) -> str | None:
        """Where it is installed below site-packages, if it is."""
        if prefix := _SITE_PACKAGES.match(self.name):
            return self.name[prefix.end() :]
        is_wheel = self.archive.name.endswith(".whl")
        return self.name if is_wheel and not re.match(r"[^/]+\.data/", self.name) else None

    @property
    def path(self) -> str:
        """Its path below site-packages, or else from the top, which then starts with a slash."""
        return self.site_path or f"/{self.name}"

    def chunks(self) -> Iterator[bytes]:
        """Its bytes, a megabyte at a time."""
        with _reading(self.archive):
            stream = self.opener()
            while stream and (chunk := stream.read(1 << 20)):
                yield chunk

    def read(self, limit: int = MAX_MEMBER_BYTES) -> bytes:
        """Its bytes. Raises if there are more than `limit`."""
        if self.size > limit:
            raise _over_limit(self.archive, f"{limit:,} bytes for {self.name}")
        with _reading(self.archive):
            stream = self.opener()
            return stream.read(self.size + 1) if stream else b""

    def sha256(self) -> str:
        """The hash of its bytes, which are never all in memory."""
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def copy_to(self, target: Path) -> None:
        """Write it to a file, in place of any that is there."""
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # it may be a link into an installer's cache
        with target.open("wb") as stream:
            stream.writelines(self.chunks())
        if self.is_executable:
            target.chmod(0o755)
        if 0 < self.modified < 1 << 32:
            os.utime(target, (self.modified, self.modified))

    def link_in(self, root: Path) -> None:
        """Make the link below `root`, unless it leads out, where a later member could follow it."""
        if self.link is not None and not _LEADS_OUT.search(self.link):
            (root / self.name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # a folder is in its place, or the system has no links
                (root / self.name).unlink(missing_ok=True)
                (root / self.name).symlink_to(root / self.link)


def members(archive: Path, *, info_only: bool = False, links: bool = False) -> Iterator[Member]:
    """Each regular file, and with `links` each link. `info_only` is conda's `info/`."""
    with _reading(archive):
        size = archive.stat().st_size
        is_wheel = archive.name.endswith(".whl")
        listed = _zip_members(archive) if is_wheel else _conda_members(archive, info_only)
        unpacked = 0
        for count, (member, is_file) in enumerate(listed, start=1):
            unpacked += member.size
            if count > MAX_MEMBERS:
                raise _over_limit(archive, f"{MAX_MEMBERS:,} members")
            _require_within_ratio(archive, size, unpacked)
            if _LEADS_OUT.search(member.name):
                raise AbipinError(
                    f"{archive}: the member {member.name!r} would land outside its folder",
                    "do not install this file",
                )
            is_wanted = is_file or (links and member.link is not None)
            if is_wanted and (not info_only or member.name.startswith("info/")):
                yield member


def read_info(archive: Path, name: str) -> bytes | None:
    """One metadata file of a conda package, such as `info/index.json`."""
    for member in members(archive, info_only=True):
        if member.name == name:
            return member.read(MAX_INFO_BYTES)
    return None


def unpack_site(
    archive: Path, folder: Path, wanted: Callable[[str], bool] = lambda site_path: True
) -> None:
    """Unpack what an installer would put in site-packages."""
    for member in members(archive):
        if member.site_path and wanted(member.site_path):
            member.copy_to(folder / member.site_path)


def _zip_members(archive: Path) -> Iterator[tuple[Member, bool]]:
    with zipfile.ZipFile(archive) as opened:
        for entry in opened.infolist():
            opener = partial(opened.open, entry)
            yield Member(archive, entry.filename, entry.file_size, opener), not entry.is_dir()


def _conda_members(archive: Path, info_only: bool) -> Iterator[tuple[Member, bool]]:
    for tar, entry in _tar_entries(archive, info_only):
        opener, can_run = partial(tar.extractfile, entry), bool(entry.mode & 0o100)
        name = entry.name.removeprefix("./")
        member = Member(archive, name, entry.size, opener, _target(entry), can_run, entry.mtime)
        yield member, entry.isfile()


def _tar_entries(
    archive: Path, info_only: bool
) -> Iterator[tuple[tarfile.TarFile, tarfile.TarInfo]]:
    from conda_package_streaming.package_streaming import stream_conda_component

    name, components, status = archive.name, ["pkg"], archive.stat()
    if name.endswith(".conda"):
        components = ["info"] if info_only else ["info", "pkg"]
        # The parts are named after the package, which a renamed file no longer is.
        with zipfile.ZipFile(archive) as opened:
            inner = [each for each in opened.namelist() if each.startswith("info-")]
        name = inner[0].removeprefix("info-").removesuffix(".tar.zst") + ".conda"
    for component in components:
        pays = component == "pkg" and status.st_size in _UNPACKED_ONCE_BYTES
        reader = (os.getpid(), threading.get_ident())
        if pays and (tar := _plain_tar(archive, name, status.st_size, status.st_ctime_ns, reader)):
            yield from ((tar, entry) for entry in tar)
            continue
        with archive.open("rb") as stream:
            yield from stream_conda_component(name, stream, component)


@lru_cache(maxsize=4)
def _plain_tar(
    archive: Path, name: str, size: int, changed: int, reader: tuple[int, int]
) -> tarfile.TarFile | None:
    """The package's files, decompressed into a temporary file; None if there is no room for it.

    A package is read several times. Each thread needs its own, since reading moves its position.
    """
    import tempfile

    try:
        with ExitStack() as stack:
            plain = stack.enter_context(tempfile.TemporaryFile())
            with _decompressed(archive, name) as stream:
                for chunk in iter(partial(stream.read, 1 << 20), b""):
                    plain.write(chunk)
                    _require_within_ratio(archive, size, plain.tell())
            plain.seek(0)
            tar = tarfile.TarFile(fileobj=plain, encoding="utf-8")
            weakref.finalize(tar, stack.pop_all().close)
            return tar
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        return None


@contextmanager
def _decompressed(archive: Path, name: str) -> Iterator[io.BufferedIOBase]:
    if name.endswith(".tar.bz2"):
        with bz2.open(archive) as stream:
            yield stream
        return
    with zipfile.ZipFile(archive) as opened:
        prefix = f"pkg-{name.removesuffix('.conda')}"
        parts = [each for each in opened.infolist() if each.filename.startswith(prefix)]
        if len(parts) != 1:
            raise LookupError(f"it has {len(parts)} parts named {prefix}")
        with zstd.ZstdFile(opened.open(parts[0])) as stream:
            yield stream


def _require_within_ratio(archive: Path, size: int, unpacked: int) -> None:
    if unpacked > min(max(RATIO_APPLIES_FROM_BYTES, MAX_RATIO * size), MAX_UNPACKED_BYTES):
        limits = f"{MAX_RATIO} times its size or {MAX_UNPACKED_BYTES >> 30} GiB unpacked"
        raise _over_limit(archive, limits)


def _target(entry: tarfile.TarInfo) -> str | None:
    """Where a link points, from the top of the archive."""
    if not (entry.issym() or entry.islnk()):
        return None
    start = posixpath.dirname(entry.name) if entry.issym() else ""
    return posixpath.normpath(posixpath.join(start, entry.linkname))


@contextmanager
def _reading(archive: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise AbipinError(
            f"{archive}: cannot be read ({error.strerror})", "check the path"
        ) from None
    except (*_DAMAGE, *_MISREAD) as error:
        raise AbipinError(
            f"{archive}: truncated or damaged ({error})", "download or build it again"
        ) from None


def _over_limit(archive: Path, limit: str) -> AbipinError:
    return AbipinError(f"{archive}: over the limit of {limit}", "check where the file came from")
