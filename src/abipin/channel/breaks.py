"""Turning "these consumers break with those releases" into what `verify` takes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from abipin.channel.solve import Solver
from abipin.channel.verify import Release, platforms_of
from abipin.errors import AbipinError
from abipin.patches.repodata import Repodata
from abipin.patches.specs import why_invalid


def declared_breaks(
    pairs: Sequence[tuple[str, str]],
    repodata: Mapping[str, Repodata],
    channels: Sequence[str | Path] = (),
) -> dict[str, list[Release]]:
    """`pairs` are a consumer's and a provider's spec. One that matches nothing is an error."""
    solver = Solver(channels, repodata)
    platforms = platforms_of(repodata)
    breaks: dict[str, list[Release]] = {}
    for consumer, provider in pairs:
        files = [
            f"{subdir}/{record.file_name}"
            for subdir in repodata
            for record in solver.staged_records(subdir, _checked(consumer))
        ]
        releases = {
            (record.name.normalized, str(record.version))
            for record in solver.available(_checked(provider), platforms)
        }
        if not files or not releases:
            spec = provider if files else consumer
            raise AbipinError(f"no package matches '{spec}'; check the spec and the channels")
        for file in files:
            breaks[file] = sorted(releases.union(breaks.get(file, ())))
    return breaks


def _checked(text: str) -> str:
    if reason := why_invalid(text):
        raise AbipinError(f"'{text}' is not a conda spec ({reason}); write it like 'name >=1.2'")
    return text
