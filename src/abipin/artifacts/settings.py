"""The user's pip and conda settings: where packages come from, and whom to trust."""

import configparser
import contextlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from abipin.cache import cache_get, cache_put
from abipin.errors import AbipinError
from abipin.files import read_text

MAX_SETTINGS_BYTES = 1 << 20
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


@dataclass(frozen=True)
class PipSettings:
    indexes: tuple[str, ...]
    find_links: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    cert: str | None
    proxy: str | None


def as_url(location: str) -> str:
    """A path as a file URL, or a URL once it is known to be well formed."""
    if "://" not in location:
        return Path(location).expanduser().resolve().as_uri()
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
        cert=values.get("cert"),
        proxy=values.get("proxy"),
    )


def conda_settings() -> dict[str, Any]:
    """The merged .condarc files, under the CONDA_* variables that abipin reads."""
    import yaml

    home = Path.home()
    files = [Path("/etc/conda/.condarc"), Path("/etc/conda/condarc")]
    files += [home / ".config/conda/.condarc", home / ".conda/.condarc"]
    files += [home / ".condarc", home / ".mambarc", Path(os.environ.get("CONDARC", os.devnull))]
    values: dict[str, Any] = {}
    for file in filter(Path.is_file, files):
        try:
            loaded = dict(yaml.safe_load(read_text(file, MAX_SETTINGS_BYTES)) or {})
        except (yaml.YAMLError, TypeError, ValueError):
            raise AbipinError(f"{file}: not a YAML mapping", "fix the file") from None
        values |= {key: value for key, value in loaded.items() if value is not None}
        for key in ("custom_channels", "mirrored_channels", "proxy_servers"):
            if not isinstance(values.get(key, {}), dict):
                raise AbipinError(
                    f"{file}: {key} is not a mapping", "write it as NAME: VALUE lines"
                )
    for key in ("channel_alias", "ssl_verify"):
        if value := os.environ.get(f"CONDA_{key.upper()}"):
            values[key] = value
    return values


def ca_bundle() -> str | None:
    """The certificates that the user has named for pip, for conda, or for everything."""
    named = [pip_settings().cert, *map(os.environ.get, _CA_VARIABLES)]
    if bundle := next(filter(None, named), None):
        return bundle
    for_conda = str(conda_settings().get("ssl_verify", ""))
    return for_conda if for_conda and Path(for_conda).is_file() else None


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


def trust_user_certificates() -> None:
    """Export the user's CA bundle in the one variable that rattler and uv read."""
    if bundle := ca_bundle():
        os.environ.setdefault("SSL_CERT_FILE", bundle)
