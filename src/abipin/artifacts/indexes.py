"""The wheels that the user's indexes and find-links locations list."""

import hashlib
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import urldefrag, urljoin

import msgspec
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from abipin.artifacts import http
from abipin.artifacts.listing import LISTING_MAX_AGE, ListedFile
from abipin.artifacts.pages import ACCEPT, Link, ProjectPage, linked_filename, parse_page
from abipin.artifacts.settings import pip_settings
from abipin.cache import cache_get, cache_key, cache_put, is_offline
from abipin.errors import NetworkError, NotFoundError
from abipin.platforms import wheel_platforms, wheel_python
from abipin.progress import caution

# By extra index, when it gave no answer and how. Each try takes a quarter of a minute.
_down: dict[str, tuple[float, NetworkError]] = {}


@dataclass(frozen=True)
class FoundWheels:
    files: list[ListedFile]
    unread: list[NetworkError]  # of the extra indexes, which may have more


def find_wheels(names: Sequence[str], max_age: float | None = LISTING_MAX_AGE) -> FoundWheels:
    """The projects' wheels wherever the user's pip would look. `max_age=None` takes any cached.

    As pip does, this passes over an extra index that is down or forbids, though with a warning.
    """
    settings = pip_settings()
    main, *extras = [*settings.indexes, *settings.find_links] or [""]
    found: dict[str, ListedFile] = {}
    unread: dict[str, NetworkError] = {}
    for name, place in itertools.product(names, filter(None, (main, *extras))):
        page = f"{place}/{canonicalize_name(name)}/" if place in settings.indexes else place
        try:
            _require_up(place)
            for file in wheels_on_page(page, name, max_age):
                found.setdefault(file.filename, file)
        except NetworkError as error:
            if place == main:
                raise
            _pass_over(place, error)
            unread.setdefault(place, error)
    return FoundWheels(list(found.values()), list(unread.values()))


def is_up(place: str) -> bool:
    """Whether an extra index or a find-links location answers at all. Warns of one that is down."""
    if (path := http.local_path(place)) is not None:
        return path.exists()
    try:
        _require_up(place)
        if not is_offline():
            http.get(place, lambda response: None)
    except (NotFoundError, http.RequestRefused):  # many an index has no page of its own
        pass
    except NetworkError as error:
        _pass_over(place, error)
        return False
    return True


def _require_up(place: str) -> None:
    if place in _down and time.monotonic() - _down[place][0] < LISTING_MAX_AGE:
        raise _down[place][1]


def _pass_over(place: str, error: NetworkError) -> None:
    caution(f"passing over an extra index: {error.cause}")
    is_about_one_project = isinstance(error, http.RequestRefused) or is_offline()
    if not is_about_one_project and _down.get(place, (0, None))[1] is not error:
        _down[place] = (time.monotonic(), error)


def wheels_on_page(url: str, name: str, max_age: float | None = 0) -> list[ListedFile]:
    """The wheels of `name` on one project page, or in one folder; none if there is no such page."""
    name = canonicalize_name(name)
    if http.local_path(url) is not None:
        return list(_wheels(*_readable_page(url), name))
    key = cache_key(url, name)
    age = 0 if http.is_local(url) else None if is_offline() else max_age
    files = cache_get("listings", key, list[ListedFile], age)
    if files is None:
        page, base = _readable_page(url)
        # A page that is asked for again has seldom changed, and its file names are slow to parse.
        content = cache_key(base, name, hashlib.sha256(msgspec.msgpack.encode(page)).digest())
        is_same = cache_get("listings", cache_key(key), str) == content
        files = cache_get("listings", key, list[ListedFile]) if is_same else None
        files = cache_put("listings", key, files or list(_wheels(page, base, name)))
        cache_put("listings", cache_key(key), content)
    return [msgspec.structs.replace(file, url=http.with_login(file.url, url)) for file in files]


def read_page(url: str) -> tuple[ProjectPage, str]:
    """What a page, a folder or a lone wheel offers now, and the base of its links."""
    path = http.local_path(url)
    if url.endswith(".whl") and (path is None or path.is_file()):
        return ProjectPage([Link(linked_filename(url), "")]), _without_login(url)
    if path is None:
        try:
            base, text = http.get(url, lambda got: (got.url, b"".join(http.chunks_of(got))), ACCEPT)
        except NotFoundError:
            return ProjectPage([]), url
        return parse_page(text, url), _without_login(base)
    page = path if path.is_file() else path / "index.html"
    if page.is_file():
        return parse_page(page.read_bytes(), str(page)), page.as_uri()
    return ProjectPage([Link(each.name, each.as_uri()) for each in sorted(path.glob("*.whl"))]), url


def _without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)


def _readable_page(url: str) -> tuple[ProjectPage, str]:
    page, base = read_page(url)
    if page.status == "quarantined":  # its empty page would pass for a project with no release
        raise http.RequestRefused(f"{url}: the project is quarantined", "ask the index's staff")
    return page, base


def _wheels(page: ProjectPage, base: str, name: str) -> Iterator[ListedFile]:
    for link in page.files:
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
