"""A simple index's page of one project, as HTML (PEP 503) or JSON (PEP 691)."""

from html.parser import HTMLParser
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

import msgspec

from abipin.errors import AbipinError

ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}


class Link(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    hashes: dict[str, str] = {}
    yanked: bool | str | None = False
    upload_time: str | None = None
    requires_python: str | None = None


class ProjectPage(msgspec.Struct, rename="kebab"):
    files: list[Link]
    project_status: dict[str, str | None] = {}

    @property
    def status(self) -> str:
        """As PEP 792 names it."""
        return self.project_status.get("status") or "active"


class _Meta(msgspec.Struct):
    meta: dict[str, object] = {}


class _PageParser(HTMLParser):
    def __init__(self, page: bytes) -> None:
        super().__init__()
        self.anchors: list[dict[str, str]] = []
        self.meta: dict[str, str] = {}
        self.base = ""
        self.feed(page.decode(errors="replace"))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in attrs}
        if tag == "a" and attributes.get("href"):
            self.anchors.append(attributes)
        elif tag == "base":
            self.base = self.base or attributes.get("href", "")
        elif tag == "meta":
            self.meta[attributes.get("name", "")] = attributes.get("content", "")


def anchors_in(page: bytes) -> list[dict[str, str]]:
    """The attributes of each link on an HTML page."""
    return _PageParser(page).anchors


def linked_filename(href: str) -> str:
    """The name of the file that a link leads to."""
    return unquote(urlsplit(href).path.rpartition("/")[2])


def parse_page(text: bytes, where: str) -> ProjectPage:
    """An index's page of one project, be it HTML or JSON. `where` is for messages."""
    if text.lstrip().startswith(b"{"):
        try:
            _require_known(msgspec.json.decode(text, type=_Meta).meta.get("api-version"), where)
            return msgspec.json.decode(text, type=ProjectPage)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise AbipinError(f"{where}: not a simple index ({error})", "check index-url") from None
    tags, links = _PageParser(text), []
    _require_known(tags.meta.get("pypi:repository-version"), where)
    for anchor in tags.anchors:
        url, fragment = urldefrag(anchor["href"])
        algorithm, _, digest = fragment.partition("=")
        url, yanked = urljoin(tags.base, url), "data-yanked" in anchor
        link = Link(linked_filename(url), url, {algorithm: digest}, yanked)
        link.requires_python = anchor.get("data-requires-python")
        links.append(link)
    return ProjectPage(links, {"status": tags.meta.get("pypi:project-status")})


def _require_known(version: object, where: str) -> None:
    """Refuse a major version of the API that may mean anything (PEP 629)."""
    if str(version or "1").partition(".")[0] != "1":
        raise AbipinError(f"{where}: has version {version} of the simple API", "upgrade abipin")
