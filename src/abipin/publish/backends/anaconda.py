"""An owner's channel on Anaconda.

Large channels are served by a CDN that follows minutes or hours behind. So what the channel holds
is asked of the API, which knows at once, and only `status` looks at what installers see.
"""

import contextlib
import os
from collections.abc import Sequence
from urllib.parse import quote, urljoin

import msgspec

from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.manifest import Entry
from abipin.net import http
from abipin.packages.package import Package
from abipin.platforms import NOARCH
from abipin.publish.backends.conda_server import ServerChannel
from abipin.sources.channels import default_channel_url, listed_package

BROKEN = "broken"  # the label of withdrawn files


class _Attributes(msgspec.Struct):
    build: str | None = None
    build_number: int | None = None
    depends: list[str] | None = None


class _Distribution(msgspec.Struct):
    basename: str  # "subdir/filename"
    version: str
    sha256: str | None = None
    labels: list[str] = []
    attrs: _Attributes = msgspec.field(default_factory=_Attributes)


class _HostedPackage(msgspec.Struct):
    files: list[_Distribution] = []
    public: bool = True


class AnacondaChannel(ServerChannel):
    @property
    def label(self) -> str:
        """The label that its files are uploaded under."""
        return self._settings.label if self._prereleases else "main"

    def holdings(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        return [
            self._as_listed(name, file)
            for name in names
            for file in self._package(name).files
            if self.label in file.labels and BROKEN not in file.labels
            if file.basename.partition("/")[0] in (*platforms, NOARCH)
        ]

    def require_login(self) -> None:
        """Try the key, since rattler-build does not say that a wrong one is why it failed."""
        super().require_login()
        with contextlib.suppress(NotFoundError):
            self._get(f"{self._api}/authentication")

    def require_room_for(self, entries: Sequence[Entry]) -> None:
        owner, keys = self._settings.name, {entry.key for entry in entries}
        for name in sorted({entry.name for entry in entries}):
            package = self._package(name)
            if not package.public:
                raise RefusedError(
                    f"{owner}/{name} is private, and rattler-build's upload would make it public",
                    "make it public yourself, or upload it with anaconda-client",
                )
            for file in (each for each in package.files if each.basename in keys):
                raise RefusedError(
                    f"{owner} has {file.basename} with the labels {file.labels}, so Anaconda "
                    "takes no file of that name",
                    f"move it to the label {self.label}, or raise the build number",
                )

    def move_steps(self, keys: Sequence[str], *, back: bool) -> list[str]:
        source, target = (BROKEN, self.label) if back else (self.label, BROKEN)
        command = f"anaconda move --from-label {source} --to-label {target} {self._settings.name}"
        named = ((*key.partition("/")[2].rsplit("-", 2)[:2], key) for key in keys)
        return [f"Run `{'/'.join((command, *parts))}`." for parts in named]

    def _options(self) -> dict[str, object]:
        return {"owner": self._settings.name, "channel": [self.label]}

    @property
    def _api(self) -> str:
        by_default = urljoin(default_channel_url(self._settings.name), "/")
        return (self._settings.url or by_default.replace("//conda.", "//api.")).rstrip("/")

    def _address(self, verb: str, *parts: str) -> str:
        return f"{self._api}/{verb}/{quote('/'.join((self._settings.name, *parts)))}"

    def _get(self, url: str) -> bytes:
        headers = {"Accept": "application/json"}
        if key := os.environ.get(self.login, "").strip():
            headers["Authorization"] = f"token {key}"
        return http.get(url, lambda got: b"".join(http.chunks_of(got)), headers, self.login)

    def _package(self, name: str) -> _HostedPackage:
        url = self._address("package", name)
        try:
            return msgspec.json.decode(self._get(url), type=_HostedPackage)
        except NotFoundError:
            return _HostedPackage()
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            fix = "give the address of the API as the channel's url"
            raise AbipinError(f"{url}: not an answer of Anaconda's API ({error})", fix) from None

    def _as_listed(self, name: str, file: _Distribution) -> Package:
        subdir, _, filename = file.basename.partition("/")
        about = file.attrs
        record = {"name": name, "version": file.version, "sha256": file.sha256}
        record |= msgspec.structs.asdict(about)
        url = self._address("download", name, file.version, file.basename)
        return listed_package(record, subdir, filename, url)
