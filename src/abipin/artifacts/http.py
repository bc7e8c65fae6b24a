"""Reading URLs, with retries and the user's network settings."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import unquote, urlsplit

from abipin.artifacts.cache import is_offline
from abipin.artifacts.settings import ca_bundle, conda_settings, pip_settings
from abipin.errors import NetworkError, NotFoundError

if TYPE_CHECKING:
    import requests

Result = TypeVar("Result")

RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0)
MAX_RETRY_AFTER = 60.0
TIMEOUTS = (15, 120)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    if parts.scheme != "file":
        return None
    path = unquote(parts.path)
    return Path(path.lstrip("/") if os.name == "nt" else path)


def is_local(url: str) -> bool:
    """A folder or a server on this machine, which --offline still allows."""
    return url.startswith("file:") or urlsplit(url).hostname in _LOOPBACK


def session_for(url: str) -> "requests.Session":
    import requests

    pip = pip_settings()
    parts = urlsplit(url)
    trusted = {parts.hostname, f"{parts.hostname}:{parts.port}"} & set(pip.trusted_hosts)
    session = requests.Session()
    session.verify = False if trusted else ca_bundle() or True
    proxies = dict.fromkeys(("http", "https"), pip.proxy) if pip.proxy else None
    if not is_local(url):
        session.proxies.update(proxies or conda_settings().get("proxy_servers") or {})
    return session


def get(
    url: str,
    consume: "Callable[[requests.Response], Result]",
    headers: Mapping[str, str] | None = None,
) -> Result:
    """GET `url` and read it with `consume`. A transfer that breaks halfway is retried whole."""
    if is_offline() and not is_local(url):
        raise NetworkError(f"{url} is not in the cache; run once without --offline")
    import requests

    with session_for(url) as session:
        for delay in (*RETRY_DELAYS, None):
            asked_to_wait = 0.0
            try:
                with session.get(
                    url,
                    headers=headers,
                    stream=True,
                    timeout=TIMEOUTS,
                    verify=session.verify,
                    proxies=dict(session.proxies),
                ) as response:
                    if response.ok:
                        return consume(response)
                    problem = _refusal(url, response.status_code)
                    retry_after = response.headers.get("Retry-After", "")
                    asked_to_wait = float(retry_after) if retry_after.isdecimal() else 0.0
            except requests.exceptions.SSLError:
                raise NetworkError(
                    f"{url}: its certificate is not trusted; set PIP_CERT to your CA bundle"
                ) from None
            except requests.RequestException as error:
                problem = "no answer" if isinstance(error, requests.Timeout) else "no connection"
            if delay is not None:
                time.sleep(max(delay, min(asked_to_wait, MAX_RETRY_AFTER)))
    raise NetworkError(f"cannot reach {url} ({problem}); check the network and proxy settings")


def _refusal(url: str, status: int) -> str:
    """Words for a status that is worth another try; raises for any other."""
    if status in (404, 410):
        raise NotFoundError(f"{url} does not exist (HTTP {status}); check the name")
    if status != 429 and status < 500:
        raise NetworkError(f"{url} was refused (HTTP {status}); check your credentials")
    return f"HTTP {status}"
