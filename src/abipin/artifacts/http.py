"""HTTP with the user's network settings: retrying a request, reading a URL, downloading a file."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

from abipin.artifacts.settings import ca_bundle, conda_settings, pip_settings
from abipin.cache import cache_key, cache_root, is_offline
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.files import locked, replacing, sha256_of

if TYPE_CHECKING:
    import requests


T = TypeVar("T")

RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)
MAX_RETRY_AFTER = 60.0
MAX_CAUSE_CHARACTERS = 200
MAX_DOWNLOAD_BYTES = 8 << 30
TIMEOUTS = (15, 120)
MIN_BYTES_PER_SECOND = 1000
RATE_WINDOW_SECONDS = 60.0
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class RequestFailed(Exception):
    """A request that the server refused or did not answer.

    `status` is None where no answer came, or the client does not tell it.
    """

    def __init__(self, cause: str, status: int | None = None, retry_after: str = "") -> None:
        super().__init__(" ".join(cause.split())[:MAX_CAUSE_CHARACTERS])
        self.status = status
        self.wait = min(float(retry_after), MAX_RETRY_AFTER) if retry_after.isdecimal() else 0.0

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


def with_retries(request: Callable[[], T], what: str, login: str) -> T:
    """Repeat a request for as long as it fails in a way that may pass.

    `what` is like "uploading x to y", and `login` names the credentials.
    """
    delays = iter(RETRY_DELAYS)
    while True:
        try:
            return request()
        except RequestFailed as failure:
            if not failure.may_pass:
                suspect = login if failure.status in (401, 403) else "the server's address"
                raise NetworkError(f"{what} was refused ({failure})", f"check {suspect}") from None
            if (delay := next(delays, None)) is None:
                raise NetworkError(
                    f"{what} failed {len(RETRY_DELAYS) + 1} times ({failure})",
                    f"check the network, the server and {login}, then run the command again",
                ) from None
            time.sleep(max(delay, failure.wait))


def local_path(url: str) -> Path | None:
    parts = urlsplit(url)
    if parts.scheme != "file":
        return None
    path = unquote(parts.path)
    return Path(windows_path(unquote(parts.netloc), path) if os.name == "nt" else path)


def windows_path(host: str, path: str) -> str:
    """The path that a file URL's host and path stand for: on a drive, or on a network share."""
    if host.endswith(":"):
        return host + path
    if host not in ("", "localhost"):
        return f"//{host}{path}"
    return path[1:] if path[2:3] == ":" else path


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
    url: str, consume: "Callable[[requests.Response], T]", headers: Mapping[str, str] | None = None
) -> T:
    """GET `url` and read it with `consume`. A transfer that breaks halfway is retried whole."""
    if is_offline() and not is_local(url):
        raise NetworkError(f"{url} is not in the cache", "run once without --offline")
    import requests

    def attempt(session: requests.Session) -> T:
        options: dict[str, Any] = {"verify": session.verify, "proxies": dict(session.proxies)}
        try:
            with session.get(url, headers=headers, stream=True, timeout=TIMEOUTS, **options) as got:
                if got.ok:
                    return consume(got)
        except requests.exceptions.SSLError:
            raise NetworkError(
                f"{url}: its certificate is not trusted", "set PIP_CERT to your CA bundle"
            ) from None
        except requests.RequestException as error:
            cause = "no answer" if isinstance(error, requests.Timeout) else "no connection"
            raise RequestFailed(cause) from None
        status = got.status_code
        if status in (404, 410):
            raise NotFoundError(f"{url} does not exist (HTTP {status})", "check the name")
        raise RequestFailed(f"HTTP {status}", status, got.headers.get("Retry-After", ""))

    with session_for(url) as session:
        return with_retries(lambda: attempt(session), f"reading {url}", "your credentials")


def download(url: str, filename: str, sha256: str | None) -> Path:
    """The file at `url` on disk, checked against `sha256` each time that it is asked for."""
    if (path := local_path(url)) is not None:
        if not path.is_file():
            raise NotFoundError(
                f"{path}: listed but missing", "restore it, or index the folder again"
            )
        if sha256 and sha256_of(path) != sha256:
            raise _mismatch(str(path), sha256)
        return path
    folder = cache_root() / "downloads" / (sha256 or cache_key(url))
    path = folder / Path(filename).name
    with locked(folder / ".lock"):
        if not (sha256 and path.is_file() and sha256_of(path) == sha256):
            get(url, lambda response: save(response, path, sha256))
    return path


def chunks_of(response: "requests.Response") -> Iterator[bytes]:
    """The body as it arrives. Raises if less than the lowest rate arrives for a while."""
    import urllib3

    since, arrived = time.monotonic(), 0
    try:
        while chunk := response.raw.read1(1 << 20, decode_content=True):
            yield chunk
            arrived, elapsed = arrived + len(chunk), time.monotonic() - since
            if elapsed >= RATE_WINDOW_SECONDS:
                if arrived < MIN_BYTES_PER_SECOND * elapsed:
                    cause = (
                        f"{response.url}: sends less than {MIN_BYTES_PER_SECOND:,} bytes a second"
                    )
                    raise NetworkError(cause, "check the network and the server")
                since, arrived = time.monotonic(), 0
    except urllib3.exceptions.HTTPError:
        raise RequestFailed("the transfer broke off") from None


def save(response: "requests.Response", path: Path, sha256: str | None = None) -> None:
    """Write the body to `path`, unless it is over the limit or has another `sha256`."""
    digest = hashlib.sha256()
    with replacing(path) as stream:
        for chunk in chunks_of(response):
            digest.update(chunk)
            stream.write(chunk)
            if stream.tell() > MAX_DOWNLOAD_BYTES:
                raise AbipinError(f"{response.url}: over the limit of {MAX_DOWNLOAD_BYTES:,} bytes")
        if sha256 and digest.hexdigest() != sha256:
            raise _mismatch(response.url, sha256)


def _mismatch(where: str, sha256: str) -> AbipinError:
    return AbipinError(
        f"{where}: its sha256 is not the listed {sha256[:12]}…",
        "the file is damaged or was replaced, so tell whoever serves it",
    )
