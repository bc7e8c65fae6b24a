"""How to reach the network, by the user's pip and conda settings: proxies, and whom to trust."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from abipin.cache import is_offline
from abipin.errors import AbipinError
from abipin.net.condarc import conda_settings
from abipin.net.pip_config import expanded_path, pip_settings
from abipin.net.urls import LOOPBACK
from abipin.progress import caution

_SCHEMES = ("http", "https")
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")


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
        files = list(
            filter(None, map(expanded_path, (conda.client_ssl_cert, conda.client_ssl_cert_key)))
        )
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
