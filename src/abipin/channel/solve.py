"""Solving against channels, or against repodata that is not served yet."""

import asyncio
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import rattler
from rattler.exceptions import (
    FetchRepoDataError,
    GatewayError,
    InvalidChannelError,
    InvalidMatchSpecError,
    ParseSubdirError,
    SolverError,
)

from abipin.errors import AbipinError, NetworkError
from abipin.patches.repodata import Repodata

# A machine that is new enough for anything, so that a result does not depend on where it is run.
_NEWEST = "99"
_SYSTEMS = {
    "linux": {"__unix": "0", "__linux": _NEWEST, "__glibc": "2.99", "__cuda": _NEWEST},
    "osx": {"__unix": "0", "__osx": _NEWEST},
    "win": {"__win": _NEWEST, "__cuda": _NEWEST},
}
_STAGED_URL = "file:///staged"


@dataclass(frozen=True)
class Solution:
    """The records of an environment, or the solver's reason why there is none."""

    records: tuple[rattler.RepoDataRecord, ...] = ()
    conflict: str | None = None

    @property
    def solved(self) -> bool:
        return self.conflict is None

    @property
    def versions(self) -> dict[str, str]:
        return {record.name.normalized: str(record.version) for record in self.records}


class Solver:
    """Many solves over one reading of the channels. Make a new one after a channel changes.

    `staged` is repodata by subdir, taken as a first channel. Unless `strict`, every channel's
    builds are candidates, as with conda's default settings.
    """

    def __init__(
        self,
        channels: Sequence[str | Path],
        staged: Mapping[str, Repodata] | None = None,
        *,
        strict: bool = True,
    ) -> None:
        self._channels = [_channel(channel) for channel in channels]
        self._staged = {
            subdir: rattler.SparseRepoData.from_bytes(
                rattler.Channel(_STAGED_URL), subdir, msgspec.json.encode(repodata)
            )
            for subdir, repodata in (staged or {}).items()
        }
        priorities = rattler.ChannelPriority
        self._priority = priorities.Strict if strict else priorities.Disabled
        offline = bool(os.environ.get("ABIPIN_OFFLINE"))
        config = rattler.SourceConfig(
            cache_action="force-cache-only" if offline else "cache-or-fetch"
        )
        self._gateway = rattler.Gateway(default_config=config)

    def solve(
        self,
        specs: Sequence[str],
        platform: str,
        *,
        pinned: Sequence[rattler.RepoDataRecord] = (),
    ) -> Solution:
        """`pinned` records are the only candidates for their names."""
        staged = [self._staged[name] for name in {platform, "noarch"} if name in self._staged]
        try:
            records = asyncio.run(
                rattler.solve(
                    [*staged, *self._channels],
                    [rattler.MatchSpec(spec) for spec in specs],
                    gateway=self._gateway,
                    platforms=[rattler.Subdir(name) for name in {platform, "noarch"}],
                    pinned_packages=list(pinned),
                    virtual_packages=virtual_packages(platform),
                    channel_priority=self._priority,
                )
            )
        except SolverError as error:
            return Solution(conflict=str(error).strip())
        except (InvalidMatchSpecError, ParseSubdirError) as error:
            raise AbipinError(f"cannot solve {', '.join(specs)}: {_one_line(error)}") from None
        except (GatewayError, FetchRepoDataError) as error:
            raise NetworkError(
                f"cannot read a channel ({_one_line(error)}); check its address and the network"
            ) from None
        return Solution(tuple(records))

    def staged_record(self, subdir: str, filename: str, name: str) -> rattler.RepoDataRecord | None:
        both_formats = rattler.PackageFormatSelection.BOTH
        try:
            records = self._staged[subdir].load_records(name, both_formats)
        except (OSError, rattler.exceptions.IoError) as error:
            raise AbipinError(
                f"{subdir}: a record of {name} is not valid ({_one_line(error)}); mend the repodata"
            ) from None
        return next((record for record in records if record.file_name == filename), None)


def solve(
    specs: Sequence[str], channels: Sequence[str | Path], platform: str, *, strict: bool = True
) -> Solution:
    """Solve against the channels as they are now. Raises NetworkError if one cannot be read."""
    return Solver(channels, strict=strict).solve(specs, platform)


def virtual_packages(platform: str) -> list[rattler.GenericVirtualPackage]:
    system = _SYSTEMS.get(platform.partition("-")[0], {"__unix": "0"})
    builds = [(name, version, "0") for name, version in system.items()]
    if architecture := rattler.Subdir(platform).arch:
        builds.append(("__archspec", "1", str(architecture)))
    return [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString(build)
        )
        for name, version, build in builds
    ]


def _channel(channel: str | Path) -> rattler.Channel:
    try:
        local = Path(channel)
        return rattler.Channel(local.resolve().as_uri() if local.is_dir() else str(channel))
    except InvalidChannelError as error:
        raise AbipinError(f"{channel}: not a channel ({_one_line(error)})") from None


def _one_line(error: Exception) -> str:
    return "; ".join(str(error).replace("Caused by: ", "").splitlines())
