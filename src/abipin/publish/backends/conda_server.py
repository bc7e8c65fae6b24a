"""A conda channel that its server indexes, reached through rattler-build's upload."""

import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from abipin.artifacts.channels import channel_url, fetch_repodata
from abipin.artifacts.http import RequestFailed
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.settings import trust_user_certificates
from abipin.channel.repodata import Repodata, read_repodata
from abipin.config.destinations import ChannelSettings
from abipin.platforms import NOARCH
from abipin.process import run
from abipin.publish.backends.base import FRESH_SECONDS, Channel, channel_listing
from abipin.publish.backends.hosted import (
    UPLOAD_TIMEOUT_SECONDS,
    HostedTarget,
    require_online,
    require_variable,
)
from abipin.publish.outdir import StagedFile

# In a process of its own, because the call can be neither interrupted nor given a time limit.
_UPLOAD = """
import json, os, sys
from rattler_build import upload
kind, variable, options = sys.argv[1:]
try:
    getattr(upload, "upload_package_to_" + kind)(
        api_key=os.environ[variable].strip(), **json.loads(options)
    )
except Exception as error:
    sys.exit(" ".join(str(error).split()))
"""


class ServerChannel(HostedTarget, Channel):
    """With `prereleases`, the label of a server that has labels, else the channel NAME-LABEL."""

    def __init__(self, settings: ChannelSettings, prereleases: bool = False) -> None:
        self._settings = settings
        self._prereleases = prereleases
        self.login = f"{settings.kind.upper()}_API_KEY"
        self.takes_uploads = settings.kind != "feedstock"  # which builds its own packages
        joint = "-" if settings.kind in ("prefix", "quetz") else "/label/"
        self.url = _read_url(settings) + (joint + settings.label if prereleases else "")

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
        return channel_listing(self.url, names, platforms)

    def require_login(self) -> None:
        require_online(self._settings.url)
        require_variable(self.login, self.url)

    def upload(self, file: StagedFile) -> None:
        trust_user_certificates()
        options = json.dumps(self._options(file.path))
        command = [sys.executable, "-P", "-c", _UPLOAD, self._settings.kind, self.login, options]
        done = run(command, timeout=UPLOAD_TIMEOUT_SECONDS)
        if not done.ok:
            status = re.search(r"\bHTTP (\d{3})\b", done.last_line)  # never told for Quetz
            raise RequestFailed(done.last_line, int(status[1]) if status else None)

    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return self._repodata(platforms, unpatched=True)

    def served(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return self._repodata(platforms, unpatched=False)

    def locate(self, subdir: str, filename: str) -> str:
        return f"{self.url}/{subdir}/{quote(filename)}"

    def _repodata(self, platforms: Sequence[str], unpatched: bool) -> dict[str, Repodata]:
        paths = {
            subdir: fetch_repodata(self.url, subdir, unpatched, FRESH_SECONDS)
            for subdir in sorted({*platforms, NOARCH})
        }
        return {subdir: read_repodata(path) for subdir, path in paths.items() if path}

    def _options(self, package: Path) -> dict[str, object]:
        settings = self._settings
        common = {"package_files": [str(package)], "url": settings.url}
        if settings.kind == "anaconda":
            label = settings.label if self._prereleases else "main"
            return {**common, "owner": settings.name, "channel": [label]}
        suffix = f"-{settings.label}" if self._prereleases else ""
        return {**common, "channels": settings.name + suffix}


def _read_url(settings: ChannelSettings) -> str:
    if settings.read_url:
        return settings.read_url.rstrip("/")
    if settings.url:
        path = f"get/{settings.name}" if settings.kind == "quetz" else settings.name
        return f"{settings.url.rstrip('/')}/{path}"
    return channel_url(settings.name)
