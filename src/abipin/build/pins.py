"""Pins for a downstream feedstock: by line before it builds, and by its binaries afterwards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from packaging.version import Version

from abipin.artifacts.history import line_history
from abipin.artifacts.refs import Selection
from abipin.config.model import Project
from abipin.config.promises import line_end, promise, run_exports
from abipin.errors import AbipinError, NotFoundError, RefusedError
from abipin.versions import parse_version


@dataclass(frozen=True)
class LinePins:
    line: str
    version: str
    host: Sequence[str]
    run: Sequence[str]
    conda_build_config: str
    build_requires: Sequence[str]  # PEP 508, like the next
    dependencies: Sequence[str]


@dataclass(frozen=True)
class ConsumerPins:
    consumer: str
    run: Sequence[str] = ()
    run_constraints: Sequence[str] = ()
    dependencies: Sequence[str] = ()  # PEP 508, like the next
    constraints: Sequence[str] = ()


def version_for(project: Project, text: str) -> Version:
    """`text` as a version; or for a line's name, its recipe's version or else its newest."""
    if text not in project.lines:
        return parse_version(text)
    line = project.lines[text]
    if line.recipe.version:
        return line.recipe.version
    if released := line_history(project, Version(text), line.platforms[0]).sound():
        return released[-1]
    raise NotFoundError(f"line {text} has no release on the index; name a version")


def line_pins(project: Project, version: Version) -> LinePins:
    """Both packages are named, since a metapackage admits later binaries."""
    if reason := project.line(version).broken.get(version):
        raise RefusedError(
            f"{version} is listed as broken ({reason}); build against another release"
        )
    names, span = project.packages(version), promise(project, version)
    variants = "".join(f'{name.replace("-", "_")}:\n  - "{version}"\n' for name in names)
    return LinePins(
        line=project.line_name(version),
        version=str(version),
        host=[f"{name} =={version}" for name in names],
        run=run_exports(project, version),
        conda_build_config=variants,
        build_requires=[f"{name}=={version}" for name in names],
        dependencies=[f"{name}{span.pep440}" for name in names],
    )


def consumer_pins(
    project: Project,
    ref: str,
    line_names: Sequence[str],
    against: Sequence[str],
    selection: Selection,
    progress: Callable[[str], None],
) -> ConsumerPins:
    """The range that the consumer's binaries fit, among `against` or else the lines' releases."""
    from abipin.abi.check import check

    if not against:
        lines = line_names or _declared_lines(project, ref, selection)
        against = [_releases_of(project, name) for name in lines]
    report = check(ref, against, selection, progress=progress)
    provider, name = report.providers[0], report.consumer.path.name
    if len(report.providers) > 1 or provider.name != project.provider.name:
        raise AbipinError(f"--against must name {project.provider.name}; use `check` for others")
    if blind := next((each for each in report.results if each.verdict == "unknown"), None):
        cause = blind.findings[0].cause if blind.findings else "see `abipin check`"
        raise AbipinError(f"{name} could not be checked against {blind.version}: {cause}")
    if not (provider.taken and provider.taken.needs):
        return ConsumerPins(name)
    if (fitting := provider.range) is None:
        raise RefusedError(f"{name} fits no release of {provider.name} that was tried; rebuild it")
    # Where the range starts before the split, the binaries' package need not be installed.
    required = project.packages(fitting.span.floor)
    fits = [Version(each.version) for each in report.results if Version(each.version) in fitting]
    optional = [each for each in project.packages(max(fits)) if each not in required]
    return ConsumerPins(
        name,
        run=[f"{each} {fitting.conda}" for each in required],
        run_constraints=[f"{each} {fitting.conda}" for each in optional],
        dependencies=[f"{each}{fitting.pep440}" for each in required],
        constraints=[f"{each}{fitting.pep440}" for each in optional],
    )


def _declared_lines(project: Project, ref: str, selection: Selection) -> list[str]:
    """The lines that the consumer's own requirements admit; all, if they admit none."""
    from abipin.abi.needs import open_consumer
    from abipin.abi.pins import declared_majors, declared_pins
    from abipin.artifacts.platforms import host_python

    consumer = open_consumer(ref, selection)
    pins = declared_pins(consumer, consumer.python or host_python())
    ours = [pin for pin in pins if pin.name in project.provider.names]
    if not ours:
        raise AbipinError(
            f"{consumer.path.name} does not require {project.provider.name}, the project's "
            "provider; name a --line to try it all the same, or use `check` for another provider"
        )
    majors = declared_majors(ours, list(project.lines))
    return [name for name in project.lines if Version(name).major in majors] or list(project.lines)


def _releases_of(project: Project, line_name: str) -> str:
    first = project.lines[line_name].first or line_name
    return f"pypi:{project.provider.name}>={first},<{line_end(line_name)}"
