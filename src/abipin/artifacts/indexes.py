"""The wheels that a simple index (PEP 503, 691) or a find-links folder lists."""

import contextlib
import re
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from abipin.artifacts import http
from abipin.artifacts.listing import LISTING_MAX_AGE, ListedFile
from abipin.artifacts.settings import pip_settings
from abipin.cache import cache_get, cache_key, cache_put, is_offline
from abipin.errors import AbipinError, NotFoundError
from abipin.platforms import wheel_platforms, wheel_python

_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}


class _Link(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    yanked: bool | str | None = False
    upload_time: str | None = None


class _ProjectPage(msgspec.Struct):
    files: list[_Link]


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[dict[str, str]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "a" and attributes.get("href"):
            self.found.append(attributes)


def anchors_in(page: bytes) -> list[dict[str, str]]:
    """The attributes of each link on an HTML page."""
    anchors = _Anchors()
    anchors.feed(page.decode(errors="replace"))
    return anchors.found


def linked_filename(href: str) -> str:
    return unquote(urlsplit(href).path.rpartition("/")[2])


def list_wheels(name: str, max_age: float | None = LISTING_MAX_AGE) -> list[ListedFile]:
    """A project's wheels wherever the user's pip would look. `max_age=None` takes any cached."""
    settings = pip_settings()
    pages = [f"{index}/{canonicalize_name(name)}/" for index in settings.indexes]
    found: dict[str, ListedFile] = {}
    for page in (*pages, *settings.find_links):
        for file in wheels_on_page(page, name, max_age):
            found.setdefault(file.filename, file)
    return list(found.values())


def wheels_on_page(url: str, name: str, max_age: float | None = 0) -> list[ListedFile]:
    """The wheels of `name` on one project page, or in one folder; none if there is no such page."""
    name = canonicalize_name(name)
    if (folder := http.local_path(url)) is not None:
        return list(_wheels(_local_links(folder), url.rstrip("/") + "/", name))
    key = cache_key(url, name)
    age = 0 if http.is_local(url) else None if is_offline() else max_age
    if (known := cache_get("listings", key, list[ListedFile], age)) is not None:
        return [msgspec.structs.replace(file, url=_with_login(file.url, url)) for file in known]
    files = []
    with contextlib.suppress(NotFoundError):
        base, text = http.get(url, lambda got: (got.url, b"".join(http.chunks_of(got))), _ACCEPT)
        files = list(_wheels(_parse_page(text, url), re.sub(r"(?<=://)[^/]*@", "", base), name))
    cache_put("listings", key, files)
    return [msgspec.structs.replace(file, url=_with_login(file.url, url)) for file in files]


def _with_login(url: str, page: str) -> str:
    """The file's URL with the page's login, which is kept out of the cache."""
    login = re.match(r"(\w+://)([^/]*@)([^/]+/)", page)
    if login and url.startswith(login[1] + login[3]):
        return login[0] + url[len(login[1] + login[3]) :]
    return url


def _local_links(folder: Path) -> list[_Link]:
    page = folder / "index.html"
    if page.is_file():
        return _parse_page(page.read_bytes(), str(page))
    return [_Link(wheel.name, wheel.as_uri()) for wheel in sorted(folder.glob("*.whl"))]


def _parse_page(text: bytes, where: str) -> list[_Link]:
    if text.lstrip().startswith(b"{"):
        try:
            return msgspec.json.decode(text, type=_ProjectPage).files
        except msgspec.DecodeError as error:
            raise AbipinError(f"{where}: not a simple index ({error})", "check index-url") from None
    links = []
    for anchor in anchors_in(text):
        url, fragment = urldefrag(anchor["href"])
        algorithm, _, digest = fragment.partition("=")
        links.append(_Link(linked_filename(url), url, {algorithm: digest}, "data-yanked" in anchor))
    return links


def _wheels(links: list[_Link], base: str, name: str) -> Iterator[ListedFile]:
    for link in links:
        try:
            project, version, build, tags = parse_wheel_filename(link.filename)
        except (InvalidWheelFilename, ValueError):
            continue
        python = wheel_python(tags)
        sha256 = link.hashes.get("sha256", "").lower()
        if project == name and python is not None:
            yield ListedFile(
                kind="wheel",
                name=name,
                version=str(version),
                filename=link.filename,
                url=urldefrag(urljoin(base, link.url)).url,
                sha256=sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None,
                platforms=wheel_platforms(tags),
                python=python[0],
                or_later=python[1],
                build_number=build[0] if build else 0,
                yanked=link.yanked not in (False, None),
                uploaded=link.upload_time,
            )
