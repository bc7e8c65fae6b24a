"""Conda channels by name, path or URL: their repodata and the files that they list."""

import itertools
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, urljoin

import msgspec

from abipin.cache import cache_get, cache_key, cache_put, cache_root, is_offline
from abipin.errors import AbipinError, NotFoundError
from abipin.files import sha256_of
from abipin.net import http
from abipin.net.condarc import CondaSettings, conda_settings
from abipin.net.http import LISTING_MAX_AGE, save
from abipin.net.urls import as_url, is_local, local_path, with_login
from abipin.packages.metadata import iso_time
from abipin.packages.package import Package
from abipin.platforms import NOARCH, conda_python
from abipin.sources.compressed import read_json_text
from abipin.sources.repodata_v3 import v3_records
from abipin.text import without_logins

T = TypeVar("T")
# From a subdir and a file name to the file's path or URL.
Locate = Callable[[str, str], Path | str]


@dataclass(frozen=True)
class _Way:
    locate: Locate = field(compare=False)  # a package is the same however it is reached


class ChannelPackage(Package, frozen=True, kw_only=True):
    """A package that is located only when it is wanted, since in a bucket that is a download."""

    way: _Way

    @property
    def location(self) -> str:
        if Path(self.filename).name != self.filename:
            raise AbipinError(f"{self.filename}: not a plain file name", "index the channel again")
        return as_url(str(self.way.locate(self.platform, self.filename)))


class _Record(msgspec.Struct):
    name: str
    version: str
    build: str
    build_number: int = 0
    sha256: str | None = None
    depends: list[str] = []
    timestamp: float | None = None
    size: int | None = None


class _Info(msgspec.Struct):
    base_url: str | None = None


class _ListedSubdir(msgspec.Struct):
    info: _Info | None = None
    packages: dict[str, _Record] = {}
    conda: dict[str, _Record] = msgspec.field(default_factory=dict, name="packages.conda")
    v3: dict[str, dict[str, dict[str, Any]]] = {}


def channel_urls(channels: Iterable[str | Path]) -> list[str]:
    """The channels' base URLs, without final slashes. Names follow the user's conda settings."""
    return list(dict.fromkeys(url for channel in channels for url in _urls_of(channel)))


def channel_url(channel: str | Path) -> str:
    """The base URL of one channel, which a name such as `defaults` may not be."""
    url, *others = _urls_of(channel)
    if others:
        raise AbipinError(f"{channel} is several channels", f"name one of them, such as {url}")
    return url


def _urls_of(channel: str | Path) -> list[str]:
    text = str(channel)
    is_folder = "://" not in text and any(Path(text).glob("*/repodata*.json*"))
    if isinstance(channel, Path) or is_folder or _is_location(text):
        return [as_url(text).rstrip("/")]
    settings = conda_settings()
    members = settings.custom_multichannels.get(text)
    if text == "defaults" and not (members := members or settings.default_channels):
        raise AbipinError(
            "the channel 'defaults' has no address in your conda settings",
            "list its channels under default_channels in .condarc, or give their URLs",
        )
    by_alias = CondaSettings(settings.channel_alias)  # all that conda applies to a member
    return [_url_by(by_alias, name) for name in members] if members else [_url_by(settings, text)]


def _is_location(text: str) -> bool:
    return bool(re.match(r"[./~\\]|\w:|.*://", text))


def named_channel_url(name: str) -> str:
    """The base URL of the channel that the user's conda settings know by this name."""
    return _url_by(conda_settings(), name)


def channel_name(url: str) -> str:
    """The name that the user's conda settings know a channel's URL by; else that, with no login."""
    name = url.rstrip("/").rpartition("/")[2]
    is_named = re.fullmatch(r"[\w-]+", name) and named_channel_url(name) == url
    return name if is_named else without_logins(url)


def _url_by(settings: CondaSettings, name: str) -> str:
    if mirrors := settings.mirrored_channels.get(name):
        name = mirrors[0]
    if _is_location(name):
        return as_url(name).rstrip("/")
    custom = (each for each in settings.custom_channels if f"{name}/".startswith(f"{each}/"))
    base = settings.custom_channels.get(max(custom, key=len, default="")) or settings.channel_alias
    return f"{as_url(base).rstrip('/')}/{name}" if base else default_channel_url(name)


def default_channel_url(name: str) -> str:
    """Where a channel is when no setting says otherwise."""
    if _is_location(name):
        return name
    import rattler

    return str(rattler.Channel(name).base_url).rstrip("/")


def package_url(channel: str, subdir: str, filename: str, base_url: str = "") -> str:
    """Where a package is: beside its repodata, unless that has a `base_url` (CEP 15)."""
    beside = f"{channel}/{subdir}/{quote(filename)}"
    if not base_url or ((path := local_path(beside)) and path.is_file()):
        return beside
    return with_login(urljoin(beside, f"{base_url.rstrip('/')}/{quote(filename)}"), beside)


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
    if (folder := local_path(url)) is not None:
        if not folder.parent.is_dir():
            raise NotFoundError(f"{folder.parent}: no such channel folder", "check the path")
        names = [f"{stem}.json{ending}" for stem in stems for ending in ("", ".zst", ".bz2")]
        return next(filter(Path.is_file, (folder / name for name in names)), None)
    folder = cache_root() / "repodata" / cache_key(url, unpatched)
    age = 0 if is_local(url) else None if is_offline() else max_age
    known = sorted(folder.glob("repodata*"), key=lambda path: path.stat().st_mtime)
    is_recent = known and (age is None or time.time() - known[-1].stat().st_mtime < age)
    if is_recent and _is_whole(known[-1]):
        return known[-1]
    for name in (f"{stem}.json{ending}" for stem in stems for ending in (".zst", "")):
        try:
            return _download(f"{url}/{name}", folder / name)
        except NotFoundError:
            pass
        except http.RequestRefused:
            # A bucket that may not be listed answers 403 for a file that it lacks.
            if name == "repodata.json":
                raise
    return None


def list_packages(
    channel: str | Path, name: str, platform: str, max_age: float | None = LISTING_MAX_AGE
) -> list[Package]:
    """The files of one package that a channel serves for a platform, noarch included."""
    files, found_any = [], False
    for base, subdir in itertools.product(_urls_of(channel), dict.fromkeys((platform, NOARCH))):
        if path := fetch_repodata(base, subdir, unpatched=False, max_age=max_age):
            found_any = True
            files += [
                msgspec.structs.replace(
                    file, url=package_url(base, subdir, file.filename, file.url)
                )
                for file in _known(path, base, subdir, name)
            ]
    if not found_any:
        raise NotFoundError(f"{channel}: not a conda channel (no repodata)", "check the name")
    return files


def _download(url: str, path: Path) -> Path:
    http.get(url, lambda response: save(response, path))
    cache_put("listings", cache_key(path), sha256_of(path))
    return path


def _is_whole(path: Path) -> bool:
    return cache_get("listings", cache_key(path), str) == sha256_of(path)


def _known(path: Path, base: str, subdir: str, name: str) -> list[Package]:
    """As `_listed`, but cached. So are all the names, which spares a search for an absent one."""
    state = (base, subdir, path.stat().st_mtime_ns, path.stat().st_size)
    known = cache_get("listings", cache_key(name, *state), list[Package])
    if known is not None:
        return known
    names = cache_get("listings", cache_key(state), frozenset[str])
    if names is not None and name.lower().replace("_", "-") not in names:
        return []
    known, names = _listed(path, subdir, name)
    cache_put("listings", cache_key(state), names)
    return cache_put("listings", cache_key(name, *state), known)


def _listed(path: Path, subdir: str, name: str) -> tuple[list[Package], frozenset[str]]:
    """The package's files, and the names of all packages.

    Each file has the `base_url` for its URL, since the channel's may hold a login.
    """
    try:
        repodata = msgspec.json.decode(read_json_text(path) or b"{}", type=_ListedSubdir)
        records = repodata.packages | repodata.conda
        for section in v3_records(repodata.v3).values():
            records |= msgspec.convert(section, dict[str, _Record])
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AbipinError(f"{path}: not valid repodata ({error})", "index it again") from None
    base_url = (repodata.info and repodata.info.base_url) or ""
    files = [
        listed_package(msgspec.structs.asdict(record), subdir, filename, base_url)
        for filename, record in records.items()
        if record.name.replace("_", "-") == name.lower().replace("_", "-")
    ]
    return files, frozenset(each.name.replace("_", "-") for each in records.values())


def listed_package(record: Mapping[str, Any], subdir: str, filename: str, url: str = "") -> Package:
    """The package that a record of repodata describes. A field of the wrong type is left out."""

    def value(key: str, default: T) -> T:
        found = record.get(key)
        return found if isinstance(found, type(default)) else default

    depends, build, sha256 = (
        tuple(record.get("depends") or ()),
        value("build", ""),
        value("sha256", ""),
    )
    extras: dict[str, list[str]] = value("extra_depends", {})
    return Package(
        *("conda", record["name"], str(record.get("version", "")), filename, url),
        sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None,
        (subdir,),
        *conda_python(depends, build),
        build=build,
        build_number=value("build_number", 0),
        uploaded=iso_time(record.get("timestamp")),
        size=value("size", 0),
        requires=depends,
        constrains=tuple(record.get("constrains") or ()),
        extras=tuple(entry for group in extras.values() for entry in group),
    )


def located_by(locate: Locate, package: Package) -> ChannelPackage:
    """A package of repodata, with the way to its file."""
    return ChannelPackage(**msgspec.structs.asdict(package), way=_Way(locate))
