"""The user's pip settings."""

import configparser
import contextlib
import functools
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

from abipin.cache import cache_get, cache_put
from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.net.condarc import MAX_SETTINGS_BYTES
from abipin.net.once import environment_key
from abipin.net.urls import as_url

_TRUE, _FALSE = ("y", "yes", "t", "true", "on", "1"), ("n", "no", "f", "false", "off", "0")


@dataclass(frozen=True)
class PipSettings:
    """Where pip looks for packages, and how it gets there."""

    indexes: tuple[str, ...]
    find_links: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    cert: str | None
    client_cert: str | None
    proxy: str | None


def simple_url(repository: str = "pypi") -> str:
    """The simple index of `pypi` or `testpypi`, from twine's addresses for them."""
    # Importing twine would double the time of a command that has all else in the cache.
    if known := cache_get("listings", f"index-{repository}", str):
        return known
    from twine.repository import TEST_WAREHOUSE, WAREHOUSE_WEB

    url = urljoin(WAREHOUSE_WEB if repository == "pypi" else TEST_WAREHOUSE, "simple")
    with contextlib.suppress(OSError):  # a cache that is read-only is no reason to stop
        cache_put("listings", f"index-{repository}", url)
    return url


def pip_settings() -> PipSettings:
    """What pip would make of its files and its PIP_* variables."""
    return _pip_settings(environment_key())


@functools.lru_cache(maxsize=1)
def _pip_settings(environment: object) -> PipSettings:
    values = _pip_values()
    indexes = [values.get("index-url") or simple_url(), *values.get("extra-index-url", "").split()]
    no_index = _is_set(values, "no-index")
    return PipSettings(
        indexes=() if no_index else tuple(as_url(index).rstrip("/") for index in indexes),
        find_links=tuple(map(as_url, values.get("find-links", "").split())),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        cert=expanded_path(values.get("cert")),
        client_cert=expanded_path(values.get("client-cert")),
        proxy=values.get("proxy"),
    )


def _is_set(values: dict[str, str], key: str) -> bool:
    """A boolean as pip reads it. pip stops on any other text, such as a quoted one."""
    value = values.get(key, "0")
    if value.lower() not in (*_TRUE, *_FALSE):
        raise AbipinError(
            f"pip's {key} is {value!r}, which is no boolean", "write true or false alone"
        )
    return value.lower() in _TRUE


def expanded_path(setting: str | None) -> str | None:
    """A path from a settings file, with `~` written out."""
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
    parser = configparser.RawConfigParser()
    for file in filter(Path.is_file, _pip_files()):
        try:
            parser.read_string(read_text(file, MAX_SETTINGS_BYTES))
        except configparser.Error:
            raise AbipinError(f"{file}: not a valid pip configuration", "fix the file") from None
    sections = filter(parser.has_section, ("global", "install"))
    pairs = [pair for section in sections for pair in parser.items(section)]
    pairs += [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in pairs if value}
