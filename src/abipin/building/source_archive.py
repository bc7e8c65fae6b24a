"""The source archive of a release, from a git checkout. The same commit gives the same bytes."""

import bz2
import gzip
import io
import lzma
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from abipin.errors import AbipinError
from abipin.files import scratch_folder, write_atomic
from abipin.process import run

_Member = tuple[tarfile.TarInfo, bytes]

_COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "gz": partial(gzip.compress, mtime=0),
    "bz2": bz2.compress,
    "xz": lzma.compress,
}
_NAME = re.compile(r"(.+?)\.(?:(?:tar\.|t)(gz|bz2|xz)|zip)")


def write_source_archive(checkout: Path, archive: Path) -> None:
    """Pack what is committed in `checkout` and its submodules, below one top folder."""
    named = _NAME.fullmatch(archive.name)
    if named is None:
        fix = "end build.source_url in .tar.gz, .tar.bz2, .tar.xz or .zip"
        raise AbipinError(f"{archive.name}: not the name of a source archive", fix)
    top, compression = named.groups()
    submodules = _git(checkout, "submodule", "-q", "foreach", "--recursive", 'echo "$displaypath"')
    folders = [".", *(each for each in submodules.splitlines() if not each.startswith("../"))]
    members = {
        info.name: (info, data)
        for folder in folders
        for info, data in _committed(checkout / folder, Path(top, folder).as_posix())
    }
    listed = [members[name] for name in sorted(members)]
    write_atomic(archive, _COMPRESSORS[compression](_tar(listed)) if compression else _zip(listed))


def _committed(folder: Path, prefix: str) -> Iterator[_Member]:
    """By `git archive`, which fills in the keywords that tell a tree without .git its version."""
    committed = int(_git(folder, "log", "-1", "--format=%ct"))
    with scratch_folder() as scratch:
        packed = scratch / "source.tar"
        _git(folder, "archive", f"--prefix={prefix}/", f"--output={packed}", "HEAD")
        with tarfile.open(packed) as tar:
            for info in tar:
                stream = tar.extractfile(info) if info.isfile() else None
                info.mtime = committed  # for a subfolder, git would take the clock's
                yield info, stream.read() if stream else b""


def _tar(members: list[_Member]) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for info, data in members:
            tar.addfile(info, io.BytesIO(data))
    return packed.getvalue()


def _zip(members: list[_Member]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for info, data in (each for each in members if not each[0].isdir()):
            entry = zipfile.ZipInfo(info.name)
            entry.external_attr = (
                info.mode | (stat.S_IFLNK if info.issym() else stat.S_IFREG)
            ) << 16
            archive.writestr(entry, info.linkname or data, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


def _git(folder: Path, *arguments: str) -> str:
    done = run(["git", *arguments], cwd=folder)
    if not done.ok:
        cause = f"{folder}: git cannot archive it ({done.last_line})"
        raise AbipinError(cause, "give a git checkout, or an archive, with --from")
    return done.stdout
