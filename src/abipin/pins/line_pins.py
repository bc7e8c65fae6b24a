"""Pins for a downstream feedstock: for building against a release."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.config.model import Break, Project
from abipin.config.promises import promise, run_exports
from abipin.errors import RefusedError
from abipin.pins.available_releases import AvailableReleases, ChannelExports
from abipin.versions import VersionRange, parse_version, reaches


@dataclass(frozen=True)
class Broken:
    """A release that abipin.toml lists as broken."""

    version: Version
    reason: str


@dataclass(frozen=True)
class LinePins:
    """What a recipe or a pyproject.toml needs to build against one release."""

    line: str
    version: str
    host: Sequence[str]
    run: Sequence[str]
    conda_build_config: str
    build_requires: Sequence[str]  # PEP 508, like the next
    dependencies: Sequence[str]
    breaks: Sequence[Break]  # the narrow ones that the range lets in
    broken: Sequence[Broken]  # the releases that it lets in, though they are listed as broken
    channels: Sequence[ChannelExports]
    notes: Sequence[str]  # what could not be checked


def line_pins(available: AvailableReleases, text: str) -> LinePins:
    """The pins for building against a version, or against the newest release of a line."""
    project = available.project
    version, notes = available.newest(text) if text in project.lines else (parse_version(text), [])
    if reason := project.line(version).broken.get(version):
        raise RefusedError(
            f"{version} is listed as broken ({reason})", "build against another release"
        )
    if reason := available.why_withdrawn(version):
        raise RefusedError(f"{version} is withdrawn ({reason})", "build against another release")
    if text not in project.lines:
        notes = available.require(version)
    name, span = project.binaries_package(version), promise(project, version)
    return LinePins(
        line=project.line_name(version),
        version=str(version),
        host=[f"{name} =={version}"],
        run=run_exports(project, version),
        conda_build_config=f'{name.replace("-", "_")}:\n  - "{version}"\n',
        build_requires=[f"{name}=={version}"],
        dependencies=[f"{name}{span.pep440}"],
        breaks=narrow_breaks_in(project, version, span),
        broken=[each for each in broken_releases(project) if each.version in span],
        channels=available.exports(version),
        notes=[*notes, *available.doubts(version)],
    )


def narrow_breaks_in(project: Project, built_against: Version, span: VersionRange) -> list[Break]:
    """The narrow breaks that something built against one release meets later in `span`."""
    return [
        each
        for each in sorted(project.breaks, key=lambda each: each.version)
        if each.kind == "narrow"
        and each.version in span
        and not reaches(built_against, each.version)
    ]


def broken_releases(project: Project) -> list[Broken]:
    """Every release that is listed as broken, oldest first."""
    listed = (each for line in project.lines.values() for each in line.broken.items())
    return [Broken(version, reason) for version, reason in sorted(listed)]
