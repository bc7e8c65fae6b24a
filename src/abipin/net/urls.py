"""Paths as URLs and back, and what a URL says of its server."""

import os
import re
import sys
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from abipin.errors import AbipinError

LOOPBACK = ("localhost", "127.0.0.1", "::1")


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


def local_path(url: str) -> Path | None:
    """The path that a file URL stands for; None for any other URL."""
    parts = urlsplit(url)
    if parts.scheme != "file":
        return None
    host = "" if parts.netloc in ("", "localhost") else f"//{parts.netloc}"
    if sys.platform != "win32":  # urllib.request brings an HTTP client, which is slow to import
        return Path(os.fsdecode(unquote_to_bytes(os.fsencode(host + parts.path))))
    from urllib.request import url2pathname

    return Path(url2pathname(host + parts.path))


def with_login(url: str, page: str) -> str:
    """A file's URL with the login of the page that lists it, if both are on one server."""
    login = re.match(r"(\w+://)([^/]*@)([^/]+/)", page)
    if login and url.startswith(login[1] + login[3]):
        return login[0] + url[len(login[1] + login[3]) :]
    return url


def is_local(url: str) -> bool:
    """A folder or a server on this machine, which --offline still allows."""
    return url.startswith("file:") or urlsplit(url).hostname in LOOPBACK
