"""Where releases go, and where their tags are."""

from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import urlsplit

from abipin.config.schema import BadValue
from abipin.config.values import matching

LOCAL = "local"  # the embedded destination, inside the output folder
DEFAULT_LABEL = "rc"
KNOWN_REPOSITORIES = ("pypi", "testpypi")


def _url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("is not an http or https URL; write it like https://example.org/path")
    if "@" in parts.netloc or parts.query or parts.path.startswith("/t/"):
        raise ValueError("holds a login or a query; give credentials in the environment")
    return text


_word = matching(r"\w[\w.-]*", "a name", "use letters, digits and '-'")


def _destination_name(text: str) -> str:
    if text == LOCAL:
        raise ValueError("is the name of the embedded destination; choose another")
    return _word(text)


def _channel_name(text: str) -> str:
    return "/".join(map(_word, text.strip("/").split("/")))


def _tag_pattern(text: str) -> str:
    if text.count("{version}") != 1:
        raise ValueError("needs {version} once; write it like v{version}")
    return text


Url = Annotated[str, _url]
Word = Annotated[str, _word]
DestinationName = Annotated[str, _destination_name]


@dataclass(frozen=True)
class IndexSettings:
    repository: Word | None = None  # as twine names it
    url: Url | None = None  # where to upload
    read_url: Url | None = None  # the simple index that pip reads
    attestations: bool = True  # whether Trusted Publishing signs each wheel

    def __post_init__(self) -> None:
        if (self.repository is None) == (self.url is None):
            raise BadValue((), "needs either repository or url; give one of them")
        if self.read_url is None and self.repository not in KNOWN_REPOSITORIES:
            raise BadValue(("read_url",), "is missing; give the simple index that pip reads")


@dataclass(frozen=True)
class ChannelSettings:
    kind: Literal["anaconda", "prefix", "quetz", "s3", "feedstock"]
    name: Annotated[str, _channel_name]  # the owner, the channel, or BUCKET/PATH
    url: Url | None = None  # the server
    read_url: Url | None = None  # the channel that conda reads
    label: Word = DEFAULT_LABEL  # for pre-releases
    region: Word = "us-east-1"

    def __post_init__(self) -> None:
        if self.kind in ("prefix", "quetz") and self.url is None:
            raise BadValue(("url",), f"is missing; give the address of the {self.kind} server")
        if self.kind == "anaconda" and self.url and not self.read_url:
            raise BadValue(("read_url",), "is missing; give the channel that conda reads")


@dataclass(frozen=True)
class DestinationSettings:
    folder: str | None = None  # laid out like the embedded one; relative to abipin.toml
    index: IndexSettings | None = None
    channel: ChannelSettings | None = None

    def __post_init__(self) -> None:
        if bool(self.folder) == bool(self.index or self.channel):
            raise BadValue((), "needs either a folder, or an index and/or a channel; give one")


@dataclass(frozen=True)
class Tags:
    pattern: Annotated[str, _tag_pattern] = "v{version}"
    repository: str | None = None  # a git URL or path; by default the project's own checkout
