"""Solving against channels, or against repodata that is not served yet."""

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable, Coroutine, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import rattler
from rattler.exceptions import (
    FetchRepoDataError,
    GatewayError,
    InvalidChannelError,
    InvalidMatchSpecError,
    IoError,
    ParseSubdirError,
    SolverError,
)

from abipin.cache import RATTLER_REPODATA, cache_root, is_offline, leaving_no_login
from abipin.channel.machine import virtual_packages
from abipin.channel.repodata import Repodata, distinct_entries
from abipin.errors import AbipinError, NetworkError
from abipin.net.proxies import (
    explain_missing_certificate,
    export_network_settings,
    proxy_variables,
)
from abipin.sources.channels import channel_urls

T = TypeVar("T")

SOLVE_TIMEOUT = 60.0

_STAGED_URL = "file:///staged"
_RECENT = 600  # seconds
_REMEMBERING = threading.Lock()


class SolveTimeout(AbipinError):
    """The solver gave up, which shows neither that there is a solution nor that there is none."""


_INSTALLABLE = re.compile(r"(?:\(\w+\) )?(\S+) .*can be installed")


@dataclass(frozen=True)
class Solution:
    """The records of an environment, or the solver's reason why there is none."""

    records: tuple[rattler.RepoDataRecord, ...] = ()
    conflict: str | None = None

    @property
    def solved(self) -> bool:
        """Whether the solver found a set of packages."""
        return self.conflict is None

    @property
    def reasons(self) -> list[str]:
        """The lines of the solver's tree, without its branches."""
        conflict = (self.conflict or "").removeprefix("Cannot solve the request because of: ")
        return [line.strip(" │└├─.") for line in conflict.split("\n")]

    @property
    def first_cause(self) -> str:
        """The line of the solver's tree that names what is missing, else its last."""
        lines = self.reasons
        # Other versions of a requested package are hidden from the solver, and are not missing.
        offered = {m[1] for line in lines if (m := _INSTALLABLE.match(line))}
        missing = (line for line in lines if "candidates" in line.lower())
        return next((line for line in missing if line.split()[0] not in offered), lines[-1])

    @property
    def versions(self) -> dict[str, str]:
        """The version that was chosen of each package, by its name."""
        return {record.name.normalized: str(record.version) for record in self.records}


class Solver:
    """Many solves over one reading of the channels. Make a new one after a channel changes.

    `staged` is repodata by subdir, taken as a first channel. Unless `strict`, every channel's
    builds are candidates, as with conda's default settings. `for_host` solves for this very
    machine, and not for one that is new enough for anything.
    """

    def __init__(
        self,
        channels: Sequence[str | Path],
        staged: Mapping[str, Repodata] | None = None,
        *,
        strict: bool = True,
        for_host: bool = False,
    ) -> None:
        self._detected = rattler.VirtualPackage.detect() if for_host else None
        self._staged = staged or {}
        self._listing = cache(self._list_staged)
        self._virtual = cache(lambda platform: virtual_packages(platform, self._asked))
        self._urls = channel_urls(channels)
        with _plain_errors("any package"):
            self._channels = list(map(rattler.Channel, self._urls))
        priorities = rattler.ChannelPriority
        self._priority = priorities.Strict if strict else priorities.Disabled
        self.client = _client_for(self._urls)
        self._gateway = self._new_gateway(only_plain=False)

    @cached_property
    def _asked(self) -> set[str]:
        return {entry for entry in distinct_entries(self._staged.values()) if entry[:2] == "__"}

    def _list_staged(self, subdir: str) -> rattler.SparseRepoData:
        with _plain_errors("any package"):
            text = msgspec.json.encode(self._staged[subdir])
            return rattler.SparseRepoData.from_bytes(rattler.Channel(_STAGED_URL), subdir, text)

    def _new_gateway(self, only_plain: bool) -> rattler.Gateway:
        config = rattler.SourceConfig(
            zstd_enabled=not only_plain,
            bz2_enabled=not only_plain,
            sharded_enabled=not only_plain,
            cache_action="force-cache-only" if is_offline() else "cache-or-fetch",
        )
        return rattler.Gateway(cache_root() / RATTLER_REPODATA, config, client=self.client)

    def _run(self, job: Callable[[], Coroutine[Any, Any, T]]) -> T:
        try:
            return asyncio.run(job())
        except GatewayError as error:
            # A bucket answers 403 for a file that it lacks. Unlike conda, rattler stops there.
            if not re.search(r"403 Forbidden.*\.(zst|bz2)\b", str(error)):
                raise
        self._gateway = self._new_gateway(only_plain=True)
        return asyncio.run(job())

    def solve(
        self,
        specs: Sequence[str],
        platform: str,
        *,
        pinned: Sequence[rattler.RepoDataRecord] = (),
        locked: Sequence[rattler.RepoDataRecord] = (),
        beside: rattler.SparseRepoData | None = None,
        among: Sequence[rattler.RepoDataRecord] | None = None,
    ) -> Solution:
        """Solve for the specs. `pinned` records are the only candidates for their names.

        `locked` ones are kept where they can be. `beside` is more repodata, for this solve only.
        With `among`, those records are the candidates in place of the channels' and the staged.
        """
        subdirs = sorted({platform, "noarch"})
        is_whole = among is None
        staged = [self._listing(name) for name in subdirs if is_whole and name in self._staged]
        staged += [] if beside is None else [beside]
        with _plain_errors(", ".join(specs), self._urls), leaving_no_login(self._urls):
            try:
                records = self._run(
                    lambda: rattler.solve(
                        [*staged, *self._channels] if is_whole else staged,
                        [rattler.MatchSpec(spec) for spec in specs],
                        gateway=self._gateway,
                        platforms=[rattler.Subdir(name) for name in subdirs],
                        locked_packages=list(locked),
                        pinned_packages=list(pinned),
                        additional_packages=among,
                        virtual_packages=self._detected or self._virtual(platform),
                        channel_priority=self._priority,
                        timeout=timedelta(seconds=SOLVE_TIMEOUT),
                    )
                )
            except SolverError as error:
                if re.fullmatch(r"[\w ]+cancell?ed\W*", str(error)):
                    cause = f"the solver ran past its limit of {SOLVE_TIMEOUT:.0f} s for {specs[0]}"
                    raise SolveTimeout(cause, "tighten its requirements") from None
                return Solution(conflict=str(error).strip())
        return Solution(tuple(records))

    def staged_records(self, subdir: str, spec: str) -> list[rattler.RepoDataRecord]:
        """The records that match a spec in the repodata that is being tried."""
        with _plain_errors(spec):
            return self._listing(subdir).load_matching_records(
                [rattler.MatchSpec(spec)], rattler.PackageFormatSelection.BOTH
            )

    def available(self, spec: str, platforms: Sequence[str]) -> list[rattler.RepoDataRecord]:
        """What matches `spec` in any channel, whether or not it can be installed."""
        subdirs = sorted({*platforms, "noarch"})
        found = [self.staged_records(name, spec) for name in subdirs if name in self._staged]
        with _plain_errors(spec, self._urls), leaving_no_login(self._urls):
            found += self._run(
                lambda: self._gateway.query(
                    self._channels,
                    [rattler.Subdir(name) for name in subdirs],
                    [rattler.MatchSpec(spec)],
                    recursive=False,
                )
            )
        return [record for records in found for record in records]


def recent_solver(channels: Sequence[str | Path], for_host: bool) -> Solver:
    """A solver that may have read remote channels minutes ago, which is most of a solve's cost."""
    urls = tuple(channel_urls(channels))
    if not all(url.startswith("https:") for url in urls):  # a run may add to a local one
        return Solver(urls, for_host=for_host)
    with _REMEMBERING:
        return _remembered(urls, for_host, (cache_root(), is_offline(), time.time() // _RECENT))


@lru_cache(maxsize=2)
def _remembered(urls: tuple[str, ...], for_host: bool, while_same: Hashable) -> Solver:
    return Solver(urls, for_host=for_host)


def _client_for(urls: Sequence[str]) -> rattler.Client:
    export_network_settings()
    if not (variables := proxy_variables("the solver", urls)):
        return rattler.Client.default_client()
    # Not exported, since other threads start programs that need other proxies.
    env = os.environ | variables
    keys = {"http": env.get("http_proxy"), "https": env.get("https_proxy")}
    settings: dict[str, object] = {key: url for key, url in keys.items() if url}
    settings["non-proxy-hosts"] = env["no_proxy"].split(",")
    lines = (f"{key} = {msgspec.json.encode(value).decode()}" for key, value in settings.items())
    try:
        config = rattler.Config.from_toml("\n".join(("[proxy-config]", *lines)))
    except ValueError:  # whose own message would quote the password
        raise AbipinError("a proxy's URL is not valid", "check conda's proxy_servers") from None
    return rattler.Client.from_config(config)


def is_staged(record: rattler.RepoDataRecord) -> bool:
    """Whether a record comes from the repodata that is being tried."""
    return str(record.channel).startswith(_STAGED_URL)


@contextmanager
def _plain_errors(wanted: str, urls: Sequence[str] = ()) -> Iterator[None]:
    try:
        yield
    except (GatewayError, FetchRepoDataError) as error:
        explain_missing_certificate("the solver", urls)
        fix = "check its address, the network and any proxy"
        raise NetworkError(f"cannot read a channel ({_one_line(error)})", fix) from None
    except (
        InvalidChannelError,
        InvalidMatchSpecError,
        ParseSubdirError,
        IoError,
        OSError,
    ) as error:
        fix = "check the specs and the repodata"
        raise AbipinError(f"cannot solve for {wanted} ({_one_line(error)})", fix) from None


def _one_line(error: Exception) -> str:
    return "; ".join(str(error).replace("Caused by: ", "").splitlines())
