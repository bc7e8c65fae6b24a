"""A file that an index or a channel lists, before it is downloaded."""

import msgspec

from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.http import download
from abipin.manifest import Kind
from abipin.platforms import NOARCH, file_key, python_fits

# How long a listing is trusted without asking again.
LISTING_MAX_AGE = 600.0


class ListedFile(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    version: str
    filename: str
    url: str
    sha256: str | None
    platforms: tuple[str, ...]
    python: str | None
    or_later: bool
    build: str = ""
    build_number: int = 0
    yanked: bool = False
    uploaded: str | None = None  # ISO 8601

    @property
    def key(self) -> str:
        """What names the file at a destination, as `Entry.key` does."""
        return file_key(self.platforms[0], self.filename) if self.kind == "conda" else self.filename

    def fits(self, platform: str, python: str | None) -> bool:
        on_platform = platform in self.platforms or NOARCH in self.platforms
        return on_platform and (python is None or python_fits(python, self.python, self.or_later))

    def fetch(self) -> Artifact:
        return open_artifact(download(self.url, self.filename, self.sha256))


def as_listed(artifact: Artifact) -> ListedFile:
    return ListedFile(
        kind=artifact.kind,
        name=artifact.name,
        version=artifact.version,
        filename=artifact.path.name,
        url=artifact.path.as_uri(),
        sha256=artifact.sha256,
        platforms=(artifact.platform,),
        python=artifact.python,
        or_later=artifact.or_later,
        build=artifact.build,
        build_number=artifact.build_number,
    )
