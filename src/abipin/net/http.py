"""HTTP with the user's network settings: retrying a request, reading a URL, downloading a file."""

import functools
import hashlib
import html
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote, urlsplit

import msgspec

from abipin.cache import cache_key, cache_root, is_offline
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.files import locked, replacing, sha256_of
from abipin.net.pip_config import pip_settings
from abipin.net.proxies import ca_bundle, client_certificate, proxies
from abipin.net.urls import is_local, local_path
from abipin.process import redact

if TYPE_CHECKING:
    import requests


T = TypeVar("T")

RETRY_DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)
MAX_RETRY_AFTER = 60.0
MAX_CAUSE_CHARACTERS = 400
MAX_DOWNLOAD_BYTES = 8 << 30
LISTING_MAX_AGE = 600.0  # how long a listing is trusted without asking again
TIMEOUTS = (15, 120)
MIN_BYTES_PER_SECOND = 1000
RATE_WINDOW_SECONDS = 60.0


class RequestFailed(Exception):
    """A request that the server refused or did not answer.

    `status` is None where no answer came, or the client does not tell it.
    """

    def __init__(self, cause: str, status: int | None = None, retry_after: str = "") -> None:
        super().__init__(" ".join(redact(cause).split())[:MAX_CAUSE_CHARACTERS])
        self.status = status
        self.wait = min(float(retry_after), MAX_RETRY_AFTER) if retry_after.isdecimal() else 0.0

    @property
    def may_pass(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in (408, 429) or self.status >= 500


class RequestRefused(NetworkError):
    """The server answered, and asking again would not change its mind."""


class RequestForbidden(RequestRefused):
    """HTTP 403, which a bucket that may not be listed also answers for a file that it lacks."""


class _Refusal(msgspec.Struct):
    message: str = ""
    error: str = ""
    detail: str = ""
    description: str = ""
    errors: "list[_Refusal]" = []

    def reasons(self) -> list[str]:
        own = filter(None, (self.message, self.error, self.detail, self.description))
        return [*own, *(reason for each in self.errors for reason in each.reasons())]


@functools.cache
def session() -> "requests.Session":
    """The one session, which keeps its connections open."""
    import requests

    return requests.Session()


def failure_of(answer: "requests.Response", *secrets: str) -> RequestFailed:
    """A refusal with the server's own reason, which is seldom in the status line."""
    text = answer.text
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    try:  # JSON from Artifactory or PyPI's token service
        reason = ": ".join(msgspec.json.decode(text, type=_Refusal).reasons()) or text
    except msgspec.DecodeError:  # or a page, whose title says it if that is PyPI's
        titles = re.findall(r"<(?:title|h1)>(?:\d{3} )?([^<]*)", text)
        reason = html.unescape("".join(titles[:1]) or re.sub(r"<[^<>]*>", " ", text))
    status = f"HTTP {answer.status_code} {answer.reason}"
    cause = status if reason.strip() in status else f"{status}: {reason}"
    return RequestFailed(cause, answer.status_code, answer.headers.get("Retry-After", ""))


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
                fix = f"check {login}" if failure.status in (401, 403) else "check its address"
                if failure.status in (400, 413, 422):
                    fix = "act on the server's reason"
                refusal = RequestForbidden if failure.status == 403 else RequestRefused
                raise refusal(f"{what} was refused ({failure})", fix) from None
            if (delay := next(delays, None)) is None:
                raise NetworkError(
                    f"{what} failed {len(RETRY_DELAYS) + 1} times ({failure})",
                    f"check the network, any proxy, the server and {login}, then run this again",
                ) from None
            time.sleep(max(delay, failure.wait))


def request_options(url: str) -> dict[str, Any]:
    """The user's settings as arguments of a request. On a session, variables would beat them."""
    parts = urlsplit(url)
    trusted = {parts.hostname, f"{parts.hostname}:{parts.port}"} & set(pip_settings().trusted_hosts)
    return {
        "verify": False if trusted else ca_bundle() or True,
        "cert": client_certificate(),
        "proxies": {} if is_local(url) else proxies(),
    }


def get(
    url: str,
    consume: "Callable[[requests.Response], T]",
    headers: Mapping[str, str] | None = None,
    login: str = "the login in its URL or in ~/.netrc",
) -> T:
    """GET `url` and read it with `consume`. A transfer that breaks halfway is retried whole."""
    if is_offline() and not is_local(url):
        raise NetworkError(f"{url} is not in the cache", "run once without --offline")
    import requests

    def attempt() -> T:
        options = request_options(url) | {"auth": _own_login(url, headers or {})}
        try:
            with session().get(
                url, headers=headers, stream=True, timeout=TIMEOUTS, **options
            ) as got:
                if got.ok:
                    return consume(got)
        except requests.exceptions.SSLError:
            raise NetworkError(
                f"{url}: its certificate is not trusted, or it does not trust yours",
                "set PIP_CERT to your CA bundle, or PIP_CLIENT_CERT to your certificate",
            ) from None
        except requests.RequestException as error:
            cause = "no answer" if isinstance(error, requests.Timeout) else "no connection"
            raise RequestFailed(cause) from None
        status = got.status_code
        if status in (404, 410):
            raise NotFoundError(f"{url} does not exist (HTTP {status})", "check the name")
        raise RequestFailed(f"HTTP {status}", status, got.headers.get("Retry-After", ""))

    return with_retries(attempt, f"reading {url}", login)


def _own_login(url: str, headers: Mapping[str, str]) -> Any:
    """The request's own login, if it has one. Unlike pip, requests would put .netrc's first."""
    if "Authorization" in headers:
        return lambda request: request
    parts = urlsplit(url)
    return (unquote(parts.username), unquote(parts.password or "")) if parts.username else None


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

    def is_whole() -> bool:
        return bool(sha256) and path.is_file() and sha256_of(path) == sha256

    if not is_whole():
        with locked(folder / ".lock"):
            if not is_whole():  # another process may have had the lock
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
