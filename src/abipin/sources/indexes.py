"""The wheels and sdists that the user's indexes and find-links locations list."""

import hashlib
import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import urldefrag, urljoin

import msgspec
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from abipin.cache import cache_get, cache_key, cache_put, is_offline
from abipin.errors import NetworkError, NotFoundError
from abipin.net import http
from abipin.net.http import LISTING_MAX_AGE
from abipin.net.pip_config import pip_settings
from abipin.net.urls import is_local, local_path, with_login
from abipin.packages.package import Package
from abipin.platforms import SOURCE, wheel_platforms, wheel_python
from abipin.progress import caution
from abipin.sources.pages import ACCEPT, Link, ProjectPage, linked_filename, parse_page

_LISTING_FORMAT = 2
# By extra index, when it gave no answer and how. Each try takes a quarter of a minute.
_down: dict[str, tuple[float, NetworkError]] = {}


@dataclass(frozen=True)
class FoundWheels:
    files: list[Package]
    unread: list[NetworkError]  # of the extra indexes, which may have more


def find_wheels(names: Sequence[str], max_age: float | None = LISTING_MAX_AGE) -> FoundWheels:
    """As `find_files`, but only the wheels for CPython."""
    found = find_files(names, max_age)
    return FoundWheels(list(filter(_is_cpython_wheel, found.files)), found.unread)


def find_files(names: Sequence[str], max_age: float | None = LISTING_MAX_AGE) -> FoundWheels:
    """The projects' files wherever the user's pip would look. `max_age=None` takes any cached.

    As pip does, this passes over an extra index that is down or forbids, though with a warning.
    """
    settings = pip_settings()
    main, *extras = [*settings.indexes, *settings.find_links] or [""]
    found: dict[str, Package] = {}
    unread: dict[str, NetworkError] = {}
    for name, place in itertools.product(names, filter(None, (main, *extras))):
        page = f"{place}/{canonicalize_name(name)}/" if place in settings.indexes else place
        try:
            _require_up(place)
            for file in files_on_page(page, name, max_age):
                found.setdefault(file.filename, file)
        except NetworkError as error:
            if place == main:
                raise
            _pass_over(place, error)
            unread.setdefault(place, error)
    return FoundWheels(list(found.values()), list(unread.values()))


def is_up(place: str) -> bool:
    """Whether an extra index or a find-links location answers at all. Warns of one that is down."""
    if (path := local_path(place)) is not None:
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


def wheels_on_page(url: str, name: str, max_age: float | None = 0) -> list[Package]:
    """As `files_on_page`, but only the wheels for CPython."""
    return list(filter(_is_cpython_wheel, files_on_page(url, name, max_age)))


def files_on_page(url: str, name: str, max_age: float | None = 0) -> list[Package]:
    """The wheels and sdists of `name` on one project page, or in one folder, if there is one.

    A wheel that abipin has no cell for, as one for musl or PyPy, has no `platforms`.
    """
    name = canonicalize_name(name)
    if local_path(url) is not None:
        return _files(*_readable_page(url), name)
    key = cache_key(_LISTING_FORMAT, url, name)
    age = 0 if is_local(url) else None if is_offline() else max_age
    files = cache_get("listings", key, list[Package], age)
    if files is None:
        page, base = _readable_page(url)
        # A page that is asked for again has seldom changed, and its file names are slow to parse.
        content = cache_key(base, name, hashlib.sha256(msgspec.msgpack.encode(page)).digest())
        is_same = cache_get("listings", cache_key(key), str) == content
        files = cache_get("listings", key, list[Package]) if is_same else None
        files = cache_put("listings", key, files or _files(page, base, name))
        cache_put("listings", cache_key(key), content)
    return [msgspec.structs.replace(file, url=with_login(file.url, url)) for file in files]


def read_page(url: str) -> tuple[ProjectPage, str]:
    """What a page, a folder or a lone wheel offers now, and the base of its links."""
    path = local_path(url)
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
    files = sorted([*path.glob("*.whl"), *path.glob("*.tar.gz")])
    return ProjectPage([Link(each.name, each.as_uri()) for each in files]), url


def _without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url)


def _readable_page(url: str) -> tuple[ProjectPage, str]:
    page, base = read_page(url)
    if page.status == "quarantined":  # its empty page would pass for a project with no release
        raise http.RequestRefused(f"{url}: the project is quarantined", "ask the index's staff")
    return page, base


def version_of_file(filename: str, name: str) -> str | None:
    """The version in the file name of a wheel or an sdist of `name`; None for any other file."""
    file = _listed(Link(filename, ""), "")
    return file.version if file and file.name == canonicalize_name(name) else None


def _files(page: ProjectPage, base: str, name: str) -> list[Package]:
    listed = (_listed(link, base) for link in page.files)
    return [file for file in listed if file and file.name == name]


def _listed(link: Link, base: str) -> Package | None:
    is_wheel = link.filename.endswith(".whl")
    try:
        if is_wheel:
            project, version, build, tags = parse_wheel_filename(link.filename)
        else:
            (project, version), build, tags = parse_sdist_filename(link.filename), (), frozenset()
    except ValueError:
        return None
    python = wheel_python(tags)
    if python:
        platforms = wheel_platforms(tags)
    else:
        python, platforms = (None, False), () if is_wheel else (SOURCE,)
    sha256 = link.hashes.get("sha256", "").lower()
    return Package(
        kind="wheel" if is_wheel else "sdist",
        name=project,
        version=str(version),
        filename=link.filename,
        url=urldefrag(urljoin(base, link.url)).url,
        sha256=sha256 if re.fullmatch(r"[0-9a-f]{64}", sha256) else None,
        platforms=platforms,
        python=python[0],
        or_later=python[1],
        build_number=build[0] if build else 0,
        yanked=link.yanked not in (False, None),
        uploaded=link.upload_time,
        requires_python=link.requires_python or "",
    )


def _is_cpython_wheel(file: Package) -> bool:
    return file.python is not None or file.or_later
