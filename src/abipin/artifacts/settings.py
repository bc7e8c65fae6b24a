"""The user's pip settings."""

import configparser
import contextlib
import functools
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from abipin.artifacts.condarc import MAX_SETTINGS_BYTES
from abipin.cache import cache_get, cache_put
from abipin.errors import AbipinError
from abipin.files import read_text


@dataclass(frozen=True)
class PipSettings:
    indexes: tuple[str, ...]
    find_links: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    cert: str | None
    client_cert: str | None
    proxy: str | None


def as_url(location: str) -> str:
    """A path as a file URL, or a URL once it is known to be well formed."""
    if "://" not in location:
        return Path(location).expanduser().resolve().as_uri()
    if re.search(r"^[\"']|\s[#;]", location):  # the server would only say that it has nothing
        cause = "a URL in your settings has quotes around it or a comment after it"
        raise AbipinError(cause, "pip reads both as part of it, so take them out")
    try:
        parts = urlsplit(location)
        if parts.port != 0 and " " not in parts.netloc:
            return location
    except ValueError:
        pass
    # Not quoted, since where its password ends cannot be told.
    raise AbipinError("a URL's host or port is not valid", "percent-encode any password in it")


def simple_url(repository: str = "pypi") -> str:
    """The simple index of `pypi` or `testpypi`, from twine's addresses for them."""
    # Importing twine would double the time of a command that has all else in the cache.
    if known := cache_get("listings", f"index-{repository}", str):
        return known
    from twine.utils import DEFAULT_REPOSITORY, TEST_REPOSITORY

    upload = DEFAULT_REPOSITORY if repository == "pypi" else TEST_REPOSITORY
    url = urljoin(upload.replace("//upload.", "//"), "/simple")
    with contextlib.suppress(OSError):  # a cache that is read-only is no reason to stop
        cache_put("listings", f"index-{repository}", url)
    return url


def pip_settings() -> PipSettings:
    values = _pip_values()
    indexes = [values.get("index-url") or simple_url(), *values.get("extra-index-url", "").split()]
    no_index = values.get("no-index", "").lower() in ("1", "true", "yes", "on")
    return PipSettings(
        indexes=() if no_index else tuple(as_url(index).rstrip("/") for index in indexes),
        find_links=tuple(map(as_url, values.get("find-links", "").split())),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        cert=expanded_path(values.get("cert")),
        client_cert=expanded_path(values.get("client-cert")),
        proxy=values.get("proxy"),
    )


def expanded_path(setting: str | None) -> str | None:
    return str(Path(setting).expanduser()) if setting else None


def _pip_files() -> list[Path]:
    """pip's files, weakest first. Asking pip itself would cost a third of a second a command."""
    import platformdirs

    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    name, legacy = ("pip.ini", "pip") if sys.platform == "win32" else ("pip.conf", ".pip")
    site = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    folders = [*map(Path, site.split(os.pathsep)), Path("/etc")]
    if not (chosen and Path(chosen).exists()):
        folders += [Path.home() / legacy, Path.home() / ".config/pip"]
        folders.append(platformdirs.user_config_path("pip", appauthor=False, roaming=True))
    files = [folder / name for folder in (*folders, Path(sys.prefix))]
    return [*files, Path(chosen)] if chosen else files


def _pip_values() -> dict[str, str]:
    files = filter(Path.is_file, _pip_files())
    pairs = [*_pip_pairs(*((file, read_text(file, MAX_SETTINGS_BYTES)) for file in files))]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs if value}


@functools.lru_cache(maxsize=8)
def _pip_pairs(*files: tuple[Path, str]) -> list[tuple[str, str]]:
    parser = configparser.RawConfigParser()
    for file, text in files:
        try:
            parser.read_string(text)
        except configparser.Error:
            raise AbipinError(f"{file}: not a valid pip configuration", "fix the file") from None
    sections = filter(parser.has_section, ("global", "install"))
    return [pair for section in sections for pair in parser.items(section)]
