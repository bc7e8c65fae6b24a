"""The user's pip settings, and how to reach the network: proxies, and whom to trust."""

import configparser
import contextlib
import functools
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from abipin.artifacts.condarc import MAX_SETTINGS_BYTES, conda_settings
from abipin.cache import cache_get, cache_put, is_offline
from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.progress import caution

LOOPBACK = ("localhost", "127.0.0.1", "::1")
_SCHEMES = ("http", "https")
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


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
        cert=_path(values.get("cert")),
        client_cert=_path(values.get("client-cert")),
        proxy=values.get("proxy"),
    )


def _path(setting: str | None) -> str | None:
    return str(Path(setting).expanduser()) if setting else None


def ca_bundle() -> str | None:
    """The certificates that the user has named for pip, for conda, or for everything."""
    named = [pip_settings().cert, *map(os.environ.get, _CA_VARIABLES)]
    if bundle := next(filter(None, named), None):
        return bundle
    for_conda = str(conda_settings().ssl_verify)
    return for_conda if for_conda and Path(for_conda).is_file() else None


def client_certificate() -> str | tuple[str, str] | None:
    """The file that identifies the user to a server, with its key's if that is apart."""
    conda = conda_settings()
    if for_pip := pip_settings().client_cert:
        files = [for_pip]
    else:
        files = list(filter(None, map(_path, (conda.client_ssl_cert, conda.client_ssl_cert_key))))
    for missing in (file for file in files if not Path(file).is_file()):
        raise AbipinError(
            f"{missing}: no such client certificate", "check pip's or conda's setting"
        )
    return (files[0], files[1]) if len(files) > 1 else next(iter(files), None)


def proxies() -> dict[str, str]:
    """By scheme, or scheme and host, the proxies in the user's files. They beat the variables."""
    proxy = pip_settings().proxy
    named = dict.fromkeys(("http", "https"), proxy) if proxy else conda_settings().proxy_servers
    return {key: url if "://" in url else f"http://{url}" for key, url in named.items() if url}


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


def export_network_settings() -> None:
    """Export the user's CA bundle and proxies in the variables that rattler and uv read."""
    if bundle := ca_bundle():
        os.environ.setdefault("SSL_CERT_FILE", bundle)
    variables = {f"{key}_proxy": url for key, url in proxies().items() if key in _SCHEMES}
    if variables:
        os.environ.update(_with_no_proxy(variables, _no_proxy()))


def proxy_variables(program: str, urls: Iterable[str]) -> dict[str, str]:
    """The variables that take each URL through its proxy, where conda has some for single hosts.

    The program takes one proxy a scheme, and a list of domains that have none. Raises if the
    settings cannot be put that way.
    """
    named = proxies()
    if is_offline() or named.keys() <= {*_SCHEMES}:
        return {}
    routes = {
        (parts.scheme, parts.hostname): proxy_for(parts.geturl())
        for parts in map(urlsplit, urls)
        if parts.scheme in _SCHEMES and parts.hostname and parts.hostname not in LOOPBACK
    }
    if not routes:
        return {}
    chosen = {scheme: named[scheme] for scheme in _SCHEMES if scheme in named}
    chosen |= {scheme: proxy for (scheme, _), proxy in routes.items() if proxy}
    proxied = [host for (_, host), proxy in routes.items() if proxy]
    direct = [host for (_, host), proxy in routes.items() if not proxy]
    for (scheme, host), proxy in routes.items():
        if proxy and (proxy != chosen[scheme] or any(_covers(each, host) for each in direct)):
            raise AbipinError(
                f"{program} cannot use one proxy for {host} and another, or none, for the others "
                f"of {', '.join(dict.fromkeys(host for _, host in routes))}",
                "give them all the same one in conda's proxy_servers",
            )
    for key, proxy in named.items():
        if "://" in key and proxy != chosen.get(key.partition(":")[0].replace("all", "https")):
            caution(f"{program} will not use the proxy for {key}, should a link lead there")
    direct += [each for each in _no_proxy() if not any(_covers(each, host) for host in proxied)]
    variables = {f"{scheme}_proxy": proxy for scheme, proxy in chosen.items()}
    return _with_no_proxy(variables, direct) if proxied else {}


def proxy_for(url: str) -> str | None:
    """The proxy of abipin's own requests for a URL on another machine."""
    from requests.utils import get_environ_proxies, select_proxy

    proxy: str | None = select_proxy(url, get_environ_proxies(url) | proxies())
    return proxy


def _covers(entry: str, host: str) -> bool:
    """Whether an entry of no_proxy may stand for the host."""
    is_network = "/" in entry and not host[-1].isalpha()
    return entry == "*" or is_network or f".{host}".endswith(f".{entry.lstrip('*.').lower()}")


def _no_proxy() -> list[str]:
    return (os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")).replace(",", " ").split()


def _with_no_proxy(variables: dict[str, str], direct: list[str]) -> dict[str, str]:
    variables = variables | {"no_proxy": ",".join(dict.fromkeys((*direct, *LOOPBACK)))}
    return variables | {name.upper(): value for name, value in variables.items()}


def explain_missing_certificate(program: str, urls: Iterable[str]) -> None:
    """Name a likely cause, after a program that takes no client certificate has failed."""
    if any(url.startswith("https:") for url in urls) and client_certificate():
        caution(
            f"{program} cannot present your client certificate; "
            "if the server asks for one, use a mirror that takes a login"
        )
