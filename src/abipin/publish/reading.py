"""Reading a destination as installers do."""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence

from abipin.artifacts import http
from abipin.artifacts.channels import list_packages
from abipin.artifacts.listing import ListedFile
from abipin.errors import NotFoundError

# Long enough that one look at a large channel downloads each subdir once.
FRESH_SECONDS = 20.0


def channel_listing(url: str, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
    """Nothing for a channel that has no repodata yet."""
    found: dict[str, ListedFile] = {}
    for platform in platforms:
        for name in names:
            with contextlib.suppress(NotFoundError):
                files = list_packages(url, name, platform, FRESH_SECONDS)
                found |= {key_of(file): file for file in files}
    return list(found.values())


def key_of(file: ListedFile) -> str:
    """As `Entry.key`."""
    return f"{file.platforms[0]}/{file.filename}" if file.kind == "conda" else file.filename


def sha256_at(url: str) -> str:
    """Of the bytes that the server sends now, so past every cache of ours."""
    return http.get(url, lambda response: sha256_of_chunks(response.iter_content(1 << 20)))


def sha256_of_chunks(chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
