"""A conda channel that its server indexes, reached through rattler-build's upload."""

import json
import os
import re
import sys
from collections.abc import Sequence

from abipin.channel.repodata import Repodata, base_url_of, read_repodata
from abipin.config.destinations import ChannelSettings
from abipin.net.http import RequestFailed
from abipin.net.proxies import (
    explain_missing_certificate,
    export_network_settings,
    proxy_variables,
)
from abipin.packages.package import Package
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
from abipin.sources.channels import default_channel_url, fetch_repodata, package_url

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
# rattler-build words it in several ways. It hides it for Quetz, and for Anaconda's first step.
_STATUS = re.compile(r"(?:\bHTTP |\berror \(|(?:with|package|release): )([45]\d\d)\b")


class ServerChannel(HostedTarget, Channel):
    """With `prereleases`, the label of a server that has labels, else the channel NAME-LABEL."""

    def __init__(self, settings: ChannelSettings, prereleases: bool = False) -> None:
        super().__init__()
        self._settings = settings
        self._base_urls: dict[str, str] = {}  # by subdir, as its repodata said
        self._prereleases = prereleases
        self.login = f"{settings.kind.upper()}_API_KEY"
        self.takes_uploads = settings.kind != "feedstock"  # which builds its own packages
        joint = "-" if settings.kind in ("prefix", "quetz") else "/label/"
        self.url = _read_url(settings) + (joint + settings.label if prereleases else "")

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        return channel_listing(self.url, names, platforms)

    def require_login(self) -> None:
        require_online(self._settings.url)
        require_variable(self.login, self.url)

    def upload(self, file: StagedFile) -> None:
        export_network_settings()
        common = {"package_files": [str(file.path)], "url": self._settings.url}
        options = json.dumps(common | self._options())
        command = [sys.executable, "-P", "-c", _UPLOAD, self._settings.kind, self.login, options]
        env = os.environ | proxy_variables("rattler-build", [self._api])
        done = run(command, env=env, timeout=UPLOAD_TIMEOUT_SECONDS)
        if not done.ok:
            explain_missing_certificate("rattler-build", [self._api])
            cause, status = done.last_line, _STATUS.search(done.last_line)
            if not status and "failed to create or update" in cause:
                cause += ": rattler-build hides why, and the key may lack the right to write it"
            raise RequestFailed(cause, int(status[1]) if status else None)

    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return self._repodata(platforms, unpatched=True)

    def served(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return self._repodata(platforms, unpatched=False)

    def locate(self, subdir: str, filename: str) -> str:
        return package_url(self.url, subdir, filename, self._base_urls.get(subdir, ""))

    def _repodata(self, platforms: Sequence[str], unpatched: bool) -> dict[str, Repodata]:
        paths = {
            subdir: fetch_repodata(self.url, subdir, unpatched, FRESH_SECONDS)
            for subdir in sorted({*platforms, NOARCH})
        }
        found = {subdir: read_repodata(path) for subdir, path in paths.items() if path}
        self._base_urls |= {subdir: base_url_of(each) for subdir, each in found.items()}
        return found

    @property
    def _api(self) -> str:
        return self._settings.url or self.url

    def _options(self) -> dict[str, object]:
        suffix = f"-{self._settings.label}" if self._prereleases else ""
        return {"channels": self._settings.name + suffix}


def _read_url(settings: ChannelSettings) -> str:
    if settings.read_url:
        return settings.read_url.rstrip("/")
    if settings.url:
        path = f"get/{settings.name}" if settings.kind == "quetz" else settings.name
        return f"{settings.url.rstrip('/')}/{path}"
    return default_channel_url(settings.name)  # not a mirror or a folder, which get no upload
