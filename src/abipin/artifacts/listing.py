"""A file that an index or a channel lists, before it is downloaded."""

import msgspec

from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.http import download
from abipin.manifest import Kind
from abipin.platforms import NOARCH, file_key, python_admitted, python_fits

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
    requires_python: str = ""  # where an index's page says

    @property
    def key(self) -> str:
        """What names the file at a destination, as `Entry.key` does."""
        return file_key(self.platforms[0], self.filename) if self.kind == "conda" else self.filename

    def fits(self, platform: str, python: str | None) -> bool:
        """Whether an installer takes the file on `platform`, for `python` or else for any."""
        on_platform = platform in self.platforms or NOARCH in self.platforms
        if python is None or not on_platform:
            return on_platform
        if "-abi3t-" in self.filename and not python.endswith("t"):
            return False  # it would load, but installers want the tag abi3 as well (PEP 803)
        is_admitted = python_admitted(python, self.requires_python)
        return is_admitted and python_fits(python, self.python, self.or_later)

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
