"""Conda channels by name, path or URL: their repodata and the files that they list."""

import contextlib
import re
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import msgspec

from abipin.artifacts import http
from abipin.artifacts.compressed import read_json_text
from abipin.artifacts.http import save
from abipin.artifacts.listing import LISTING_MAX_AGE, ListedFile
from abipin.artifacts.settings import as_url, conda_settings
from abipin.cache import cache_get, cache_key, cache_put, cache_root, is_offline
from abipin.errors import AbipinError, NotFoundError
from abipin.files import sha256_of
from abipin.platforms import NOARCH, conda_python


class _ListedRecord(msgspec.Struct):
    name: str
    version: str
    build: str
    build_number: int = 0
    sha256: str | None = None
    depends: list[str] = []
    timestamp: float | None = None


class _ListedSubdir(msgspec.Struct):
    packages: dict[str, _ListedRecord] = {}
    conda: dict[str, _ListedRecord] = msgspec.field(default_factory=dict, name="packages.conda")


def channel_url(channel: str | Path) -> str:
    """The base URL, without a final slash. Names follow the user's conda settings."""
    text = str(channel)
    if "://" in text:
        return as_url(text).rstrip("/")
    is_channel_folder = any(Path(text).glob("*/repodata*.json*"))
    if isinstance(channel, Path) or is_channel_folder or re.match(r"[./~\\]|\w:", text):
        return as_url(text)
    return named_channel_url(text)


def named_channel_url(name: str) -> str:
    """The base URL of the channel that the user's conda settings know by this name."""
    settings = conda_settings()
    if mirrors := settings.get("mirrored_channels", {}).get(name):
        return str(mirrors[0]).rstrip("/")
    custom = settings.get("custom_channels", {}).get(name.split("/")[0])
    if base := custom or settings.get("channel_alias"):
        return f"{str(base).rstrip('/')}/{name}"
    import rattler

    return str(rattler.Channel(name).base_url).rstrip("/")


def fetch_repodata(
    channel: str | Path,
    subdir: str,
    unpatched: bool = True,
    max_age: float | None = LISTING_MAX_AGE,
) -> Path | None:
    """A subdir's repodata on disk, maybe compressed; None if the channel lacks the subdir.

    With `unpatched`, `repodata_from_packages.json` is preferred where the channel serves it.
    """
    url = f"{channel_url(channel)}/{subdir}"
    stems = ["repodata_from_packages", "repodata"] if unpatched else ["repodata"]
    if (folder := http.local_path(url)) is not None:
        if not folder.parent.is_dir():
            raise NotFoundError(f"{folder.parent}: no such channel folder", "check the path")
        names = [f"{stem}.json{ending}" for stem in stems for ending in ("", ".zst", ".bz2")]
        return next(filter(Path.is_file, (folder / name for name in names)), None)
    folder = cache_root() / "repodata" / cache_key(url, unpatched)
    age = 0 if http.is_local(url) else None if is_offline() else max_age
    known = sorted(folder.glob("repodata*"), key=lambda path: path.stat().st_mtime)
    is_recent = known and (age is None or time.time() - known[-1].stat().st_mtime < age)
    if is_recent and _is_whole(known[-1]):
        return known[-1]
    for name in (f"{stem}.json{ending}" for stem in stems for ending in (".zst", "")):
        with contextlib.suppress(NotFoundError):
            return _download(f"{url}/{name}", folder / name)
    return None


def list_packages(
    channel: str | Path, name: str, platform: str, max_age: float | None = LISTING_MAX_AGE
) -> list[ListedFile]:
    """The files of one package that a channel serves for a platform, noarch included."""
    base = channel_url(channel)
    files, found_any = [], False
    for subdir in dict.fromkeys((platform, NOARCH)):
        if path := fetch_repodata(channel, subdir, unpatched=False, max_age=max_age):
            found_any = True
            key = cache_key(base, subdir, name, path.stat().st_mtime_ns, path.stat().st_size)
            known = cache_get("listings", key, list[ListedFile])
            if known is None:
                known = cache_put("listings", key, _listed(path, subdir, name))
            files += [msgspec.structs.replace(file, url=f"{base}/{file.url}") for file in known]
    if not found_any:
        raise NotFoundError(f"{channel}: not a conda channel (no repodata)", "check the name")
    return files


def _download(url: str, path: Path) -> Path:
    http.get(url, lambda response: save(response, path))
    cache_put("listings", cache_key(path), sha256_of(path))
    return path


def _is_whole(path: Path) -> bool:
    return cache_get("listings", cache_key(path), str) == sha256_of(path)


def _listed(path: Path, subdir: str, name: str) -> list[ListedFile]:
    try:
        repodata = msgspec.json.decode(read_json_text(path), type=_ListedSubdir)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AbipinError(f"{path}: not valid repodata ({error})", "index it again") from None
    return [
        ListedFile(
            "conda",
            record.name,
            record.version,
            filename,
            f"{subdir}/{quote(filename)}",
            record.sha256 if re.fullmatch(r"[0-9a-f]{64}", record.sha256 or "") else None,
            (subdir,),
            *conda_python(record.depends, record.build),
            build=record.build,
            build_number=record.build_number,
            uploaded=_iso_time(record.timestamp),
        )
        for filename, record in (repodata.packages | repodata.conda).items()
        if record.name.replace("_", "-") == name.lower().replace("_", "-")
    ]


def _iso_time(milliseconds: float | None) -> str | None:
    if not milliseconds or not 1e11 < milliseconds < 1e14:
        return None
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat()
