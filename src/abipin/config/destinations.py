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
    """A wheel index. It has either `repository` or `url`."""

    repository: Word | None = None  # `pypi`, `testpypi`, or a section of `~/.pypirc`
    url: Url | None = None  # the address to upload to
    read_url: Url | None = None  # the simple index; required but for `pypi` and `testpypi`
    attestations: bool = True  # whether Trusted Publishing signs each wheel

    def __post_init__(self) -> None:
        if (self.repository is None) == (self.url is None):
            raise BadValue((), "needs either repository or url; give one of them")
        if self.read_url is None and self.repository not in KNOWN_REPOSITORIES:
            raise BadValue(("read_url",), "is missing; give the simple index that pip reads")


@dataclass(frozen=True)
class ChannelSettings:
    """A conda channel."""

    # What hosts it; a `feedstock` channel builds its own packages.
    kind: Literal["anaconda", "prefix", "quetz", "s3", "feedstock"]
    # The owner on Anaconda, `BUCKET/PATH` on S3, and else the channel.
    name: Annotated[str, _channel_name]
    # The server, or for Anaconda its API. `prefix` and `quetz` require it. By default it is
    # Anaconda's or AWS's.
    url: Url | None = None
    # The channel as conda reads it, where that does not follow from `url` and `name`. `anaconda`
    # with a `url` requires it.
    read_url: Url | None = None
    # The label of pre-releases. On `prefix` and `quetz` they go to the channel `NAME-LABEL`.
    label: Word = DEFAULT_LABEL
    region: Word = "us-east-1"  # the bucket's region, for `s3`

    def __post_init__(self) -> None:
        if self.kind in ("prefix", "quetz") and self.url is None:
            raise BadValue(("url",), f"is missing; give the address of the {self.kind} server")
        if self.kind == "anaconda" and self.url and not self.read_url:
            raise BadValue(("read_url",), "is missing; give the channel that conda reads")


@dataclass(frozen=True)
class DestinationSettings:
    """Where `--to NAME` publishes. It has a `folder`, or one or both of `index` and `channel`. The
    name `local` is taken: it is the output folder.
    """

    # Gets `channel/`, `index/simple/` and `manifest.json`. It is relative to abipin.toml.
    folder: str | None = None
    index: IndexSettings | None = None  # where the wheels and sdists go
    channel: ChannelSettings | None = None  # where the conda packages go

    def __post_init__(self) -> None:
        if bool(self.folder) == bool(self.index or self.channel):
            raise BadValue((), "needs either a folder, or an index and/or a channel; give one")


@dataclass(frozen=True)
class Tags:
    pattern: Annotated[str, _tag_pattern] = "v{version}"  # a release's git tag
    # The git URL or path that has the tags; by default the project's checkout.
    repository: str | None = None
