"""Pins for a downstream feedstock: by line before it builds, and by its binaries afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.artifacts.refs import Selection
from abipin.compat.check import check
from abipin.compat.declared import declared_majors, declared_pins
from abipin.compat.needs import open_consumer
from abipin.compat.offered import ChannelExports, Offered
from abipin.config.model import Break, Project
from abipin.config.promises import line_end, promise, run_exports
from abipin.errors import AbipinError, RefusedError
from abipin.platforms import host_python
from abipin.progress import Progress
from abipin.specs import name_of
from abipin.versions import VersionRange, parse_version, reaches


@dataclass(frozen=True)
class Broken:
    version: Version
    reason: str


@dataclass(frozen=True)
class LinePins:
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


@dataclass(frozen=True)
class ConsumerPins:
    consumer: str
    declared: Sequence[str]
    run: Sequence[str] = ()
    run_constraints: Sequence[str] = ()
    dependencies: Sequence[str] = ()  # PEP 508, like the next
    constraints: Sequence[str] = ()
    breaks: Sequence[Break] = ()  # the narrow ones in the range, after the last release tried
    broken: Sequence[Broken] = ()  # kept out of the range because they are listed as broken
    notes: Sequence[str] = ()  # what could not be checked


def line_pins(offered: Offered, text: str) -> LinePins:
    """The pins for building against a version, or against the newest release of a line."""
    project = offered.project
    version, notes = offered.newest(text) if text in project.lines else (parse_version(text), [])
    if reason := project.line(version).broken.get(version):
        raise RefusedError(
            f"{version} is listed as broken ({reason})", "build against another release"
        )
    if reason := offered.why_withdrawn(version):
        raise RefusedError(f"{version} is withdrawn ({reason})", "build against another release")
    if text not in project.lines:
        notes = offered.require(version)
    name, span = project.binaries_package(version), promise(project, version)
    return LinePins(
        line=project.line_name(version),
        version=str(version),
        host=[f"{name} =={version}"],
        run=run_exports(project, version),
        conda_build_config=f'{name.replace("-", "_")}:\n  - "{version}"\n',
        build_requires=[f"{name}=={version}"],
        dependencies=[f"{name}{span.pep440}"],
        breaks=_narrow_breaks(project, version, span),
        broken=[each for each in _broken(project) if each.version in span],
        channels=offered.exports(version),
        notes=[*notes, *offered.doubts(version)],
    )


def consumer_pins(
    project: Project,
    ref: str,
    line_names: Sequence[str],
    against: Sequence[str],
    selection: Selection,
    progress: Progress,
) -> ConsumerPins:
    """The range that the consumer's binaries fit, among `against` or else the lines' releases."""
    if not against:
        lines = line_names or _declared_lines(project, ref, selection)
        against = [_releases_of(project, name) for name in lines]
    report = check(ref, against, selection, progress=progress)
    provider, name = report.providers[0], report.consumer.path.name
    if len(report.providers) > 1 or provider.name != project.provider.name:
        raise AbipinError(f"--against must name {project.provider.name}", "use `check` for others")
    declared = {canonicalize_name(name_of(pin)) for pin in provider.declared}
    binaries = project.provider.binaries
    keeps_binaries = binaries is not None and declared == {canonicalize_name(binaries)}
    broken = [each.version for each in _broken(project)]
    usable = {
        version: each
        for each in provider.results
        if (version := Version(each.version)) not in broken
        and (project.is_split(version) or not keeps_binaries)
    }
    oldest_fit = min((each for each in usable if usable[each].verdict == "ok"), default=None)
    unknown = [each for each in usable if usable[each].verdict == "unknown"]
    # A release below the floor does no harm, whatever its verdict.
    if undecided := [each for each in unknown if oldest_fit is None or each > oldest_fit]:
        blind = usable[undecided[0]]
        cause = blind.findings[0].cause if blind.findings else "see `abipin check`"
        fix = blind.findings[0].fix if blind.findings else ""
        raise AbipinError(f"{name} could not be checked against {blind.version}: {cause}", fix)
    if provider.taken and not (provider.taken.takes_any or provider.range):
        return ConsumerPins(name, provider.declared)
    found = provider.range
    fits = [version for version in usable if found and version in found]
    if not (found and fits):
        package = binaries if keeps_binaries else provider.name
        raise RefusedError(
            f"{name} fits no usable release of {package} that was tried", "rebuild it"
        )
    span = VersionRange(min(fits), found.cap)
    holes = {each for each in (*found.holes, *broken) if each in span}
    fitting = VersionRange(span.floor, span.cap, tuple(sorted(holes)))
    # Before the split there is no package of binaries to require. It still needs the cap, since
    # a metapackage admits later binaries.
    required = project.binaries_package(min(fits))
    optional = sorted({*map(project.binaries_package, fits)} - {required, provider.name})
    remarks = {
        "Not known to fit, and so below the floor": unknown,
        "In this range, but yanked": [each for each in fits if usable[each].yanked],
    }
    return ConsumerPins(
        name,
        provider.declared,
        run=[f"{required} {fitting.conda}"],
        run_constraints=[f"{each} {fitting.conda}" for each in optional],
        dependencies=[f"{required}{fitting.pep440}"],
        constraints=[f"{each}{fitting.pep440}" for each in optional],
        breaks=_narrow_breaks(project, max(fits), span),
        broken=[each for each in _broken(project) if each.version in fitting.holes],
        notes=[
            f"{text}: {', '.join(map(str, which))}." for text, which in remarks.items() if which
        ],
    )


def _narrow_breaks(project: Project, built_against: Version, span: VersionRange) -> list[Break]:
    """The narrow breaks that something built against one release meets later in `span`."""
    return [
        each
        for each in sorted(project.breaks, key=lambda each: each.version)
        if each.kind == "narrow"
        and each.version in span
        and not reaches(built_against, each.version)
    ]


def _broken(project: Project) -> list[Broken]:
    listed = (each for line in project.lines.values() for each in line.broken.items())
    return [Broken(version, reason) for version, reason in sorted(listed)]


def _declared_lines(project: Project, ref: str, selection: Selection) -> list[str]:
    """The lines that the consumer's own requirements admit; all, if they admit none."""
    consumer = open_consumer(ref, selection)
    pins = declared_pins(consumer, consumer.python or host_python())
    ours = [pin for pin in pins if pin.name in project.provider.names]
    if not ours:
        raise AbipinError(
            f"{consumer.path.name} does not require {project.provider.name}, the project's "
            "provider",
            "name a --line to try it all the same, or use `check` for another provider",
        )
    majors = declared_majors(ours, list(project.lines))
    return [name for name in project.lines if Version(name).major in majors] or list(project.lines)


def _releases_of(project: Project, line_name: str) -> str:
    first = project.lines[line_name].first or line_name
    return f"pypi:{project.provider.name}>={first},<{line_end(line_name)}"
