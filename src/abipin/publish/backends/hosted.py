"""Indexes and channels whose server takes uploads and lists them by itself."""

import os
import time
from abc import abstractmethod
from collections.abc import Sequence

from abipin.cache import is_offline
from abipin.errors import AbipinError, NetworkError
from abipin.manifest import Entry
from abipin.net.http import RequestFailed, with_retries
from abipin.net.urls import is_local
from abipin.packages.package import Package
from abipin.publish.backends.base import Target, name_taken, sha256_at
from abipin.publish.outdir import StagedFile

LISTING_WAIT_SECONDS = 900.0
UPLOAD_TIMEOUT_SECONDS = 900.0


class HostedTarget(Target):
    can_withdraw = False
    login: str  # the variables that hold the credentials

    def __init__(self) -> None:
        self._not_taken: set[str] = set()  # the keys of files whose name the server had already

    @abstractmethod
    def upload(self, file: StagedFile) -> None:
        """One attempt, which raises RequestFailed."""

    def hashes(self, entries: Sequence[Entry]) -> dict[str, str]:
        listed = self._listed(entries)
        return {key: file.sha256 or sha256_at(file.url) for key, file in listed.items()}

    def store(self, file: StagedFile) -> None:
        def attempt() -> None:
            try:
                self.upload(file)
            except RequestFailed as failure:
                # An earlier attempt or another run may have got through; reading back will tell.
                is_duplicate = failure.status == 409 or "already exist" in str(failure).lower()
                if not is_duplicate and not self._listed([file.entry]):
                    raise
                self._not_taken.add(file.entry.key)

        with_retries(attempt, f"uploading {file.entry.filename} to {self.url}", self.login)

    def read_back(self, entry: Entry) -> str:
        deadline, delay = time.monotonic() + LISTING_WAIT_SECONDS, 0.2
        while (file := self._listed([entry]).get(entry.key)) is None:
            if time.monotonic() > deadline:
                raise NetworkError(
                    f"{self.url} does not list {entry.filename} yet, though it has taken it",
                    "run the command again later; if it never does, check the read_url",
                )
            time.sleep(delay)
            delay = min(delay * 1.5, 30.0)
        sha256 = sha256_at(file.url)
        if sha256 != entry.sha256 and entry.key in self._not_taken:
            raise name_taken(self, entry, "this one was not published")
        return sha256

    def _listed(self, entries: Sequence[Entry]) -> dict[str, Package]:
        names = sorted({entry.name for entry in entries})
        platforms = sorted({entry.platform for entry in entries})
        keys = {entry.key for entry in entries}
        files = self.holdings(names, platforms)
        return {file.key: file for file in files if file.key in keys}


def require_variable(name: str, url: str) -> str:
    """The value of an environment variable that a server needs. Raises if it is not set."""
    if not (value := os.environ.get(name, "").strip()):
        raise AbipinError(f"{name} is not set", f"export the credentials for {url} in it")
    return value


def require_online(url: str | None) -> None:
    """Refuse a remote server under --offline. `url` is None for a client's default one."""
    if is_offline() and not (url and is_local(url)):
        raise NetworkError("the destination is on the network", "run without --offline")
