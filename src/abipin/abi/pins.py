"""The pin that a consumer declares on its provider, and how it compares with the verdicts."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from abipin.abi.fit import Verdict
from abipin.abi.range import Range
from abipin.artifacts.artifact import Artifact
from abipin.errors import AbipinError
from abipin.findings import Finding
from abipin.versions import version_or_none

# What markers see, by the two halves of a conda subdir.
_SYSTEMS = {
    "linux": {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"},
    "osx": {"sys_platform": "darwin", "platform_system": "Darwin", "os_name": "posix"},
    "win": {"sys_platform": "win32", "platform_system": "Windows", "os_name": "nt"},
}
_WINDOWS_MACHINES = {"win-64": "AMD64", "win-arm64": "ARM64"}
_CONDA_SPEC = re.compile(r"(?:\S+::)?([\w.-]+)\s*(\S*)")


@dataclass(frozen=True)
class Pin:
    """One requirement."""

    name: str
    text: str
    admits: Callable[[str], bool]


def declared_pins(consumer: Artifact, python: str) -> list[Pin]:
    """The requirements that hold when `consumer` is installed for `python`, without extras."""
    if consumer.kind == "conda":
        return [_conda_pin(consumer, text) for text in (*consumer.requires, *consumer.constrains)]
    environment = _marker_environment(consumer.platform, python)
    return [_wheel_pin(each) for each in consumer.requirements() if _applies(each, environment)]


def declared_majors(pins: Collection[Pin], versions: Sequence[str]) -> set[int]:
    """The major lines, among those of `versions`, that the pins admit some version of."""
    majors = {parsed.major for text in versions if (parsed := version_or_none(text))}
    named = [text for pin in pins for text in re.findall(r"(?<![\w.-])\d+(?:\.\d+)*", pin.text)]
    samples = [*versions, *named, *(f"{text}.0.1" for text in named)]
    samples += [f"{major}.{minor}" for major in majors for minor in (0, 99999)]
    admitted = (version_or_none(text) for text in samples if _admitted(pins, text))
    return {version.major for version in admitted if version}


def compare(
    pins: Collection[Pin], verdicts: Sequence[tuple[str, Verdict]], fitting: Range | None
) -> list[Finding]:
    declared = ", ".join(pin.text for pin in pins) or None
    subject = f"the declared {declared}" if declared else "declaring no pin"
    needed = fitting.pep440 if fitting else None
    let_in = [
        text
        for text, verdict in verdicts
        if verdict in ("fails", "risky") and _admitted(pins, text)
    ]
    shut_out = [
        text
        for text, _ in verdicts
        if fitting and (version := version_or_none(text)) and version in fitting
        if not _admitted(pins, text)
    ]
    findings = []
    if let_in:
        cause = f"{subject} lets in releases that break: {', '.join(let_in)}"
        fix = f"pin it to {needed}" if needed else "exclude them, or rebuild against one of them"
        findings.append(Finding("pin-too-loose", "break", None, None, declared, needed, cause, fix))
    if shut_out:
        cause = f"{subject} shuts out releases that the binaries fit: {', '.join(shut_out)}"
        fix = "widen it if the Python-level API allows, which is not checked here"
        findings.append(Finding("pin-too-tight", "info", None, None, declared, needed, cause, fix))
    return findings


def _admitted(pins: Collection[Pin], version: str) -> bool:
    return all(pin.admits(version) for pin in pins)


def _wheel_pin(requirement: Requirement) -> Pin:
    def admits(text: str) -> bool:
        version = version_or_none(text)
        return version is None or requirement.specifier.contains(version, prereleases=True)

    extras = f"[{','.join(sorted(requirement.extras))}]" if requirement.extras else ""
    text = f"{requirement.name}{extras}{requirement.specifier}"
    return Pin(canonicalize_name(requirement.name), text, admits)


def _conda_pin(consumer: Artifact, text: str) -> Pin:
    def admits(version: str) -> bool:
        import rattler
        from rattler.exceptions import InvalidMatchSpecError

        try:
            versions = rattler.MatchSpec(text).version
        except InvalidMatchSpecError:
            message = f"{consumer.path}: depends on '{text}', which is no match spec; rebuild it"
            raise AbipinError(message) from None
        return not versions or rattler.VersionSpec(versions).matches(rattler.Version(version))

    named = _CONDA_SPEC.match(text.strip())
    return Pin(canonicalize_name(named[1]) if named else text, text, admits)


def _applies(requirement: Requirement, environment: dict[str, str]) -> bool:
    try:
        return requirement.marker is None or requirement.marker.evaluate(environment)
    except (UndefinedComparison, UndefinedEnvironmentName):
        return False


def _marker_environment(platform: str, python: str) -> dict[str, str]:
    version = python.removesuffix("t")
    environment = {"extra": "", "python_version": version, "python_full_version": f"{version}.0"}
    system, _, machine = platform.partition("-")
    if system in _SYSTEMS:
        machine = _WINDOWS_MACHINES.get(platform, "x86_64" if machine == "64" else machine)
        environment |= {**_SYSTEMS[system], "platform_machine": machine}
    return environment
