"""The download cache, keyed by sha256."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from abipin.artifacts import http
from abipin.artifacts.cache import cache_key, cache_root
from abipin.errors import AbipinError, NotFoundError
from abipin.files import locked, replacing, sha256_of

if TYPE_CHECKING:
    import requests

MAX_DOWNLOAD_BYTES = 8 << 30


def download(url: str, filename: str, sha256: str | None) -> Path:
    """The file at `url` on disk, checked against `sha256` each time that it is asked for."""
    if (path := http.local_path(url)) is not None:
        if not path.is_file():
            raise NotFoundError(
                f"{path}: listed but missing; restore it, or index the folder again"
            )
        if sha256 and sha256_of(path) != sha256:
            raise _mismatch(str(path), sha256)
        return path
    folder = cache_root() / "downloads" / (sha256 or cache_key(url))
    path = folder / Path(filename).name
    with locked(folder / ".lock"):
        if not (sha256 and path.is_file() and sha256_of(path) == sha256):
            http.get(url, lambda response: save(response, path, sha256))
    return path


def save(response: "requests.Response", path: Path, sha256: str | None = None) -> None:
    digest = hashlib.sha256()
    with replacing(path) as stream:
        for chunk in response.iter_content(1 << 20):
            digest.update(chunk)
            stream.write(chunk)
            if stream.tell() > MAX_DOWNLOAD_BYTES:
                raise AbipinError(f"{response.url}: over the limit of {MAX_DOWNLOAD_BYTES:,} bytes")
        if sha256 and digest.hexdigest() != sha256:
            raise _mismatch(response.url, sha256)


def _mismatch(where: str, sha256: str) -> AbipinError:
    return AbipinError(
        f"{where}: its sha256 is not the listed {sha256[:12]}…; the file is damaged or was "
        "replaced, so tell whoever serves it"
    )
