"""The pins to write for a consumer that is built, read off its binaries."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from abipin.checking.admitted import is_exactly, takes_prereleases
from abipin.checking.check import ProviderReport, check
from abipin.compat.judge import Fit
from abipin.compat.needs import open_consumer
from abipin.config.model import Break, Project
from abipin.config.promises import line_end
from abipin.errors import AbipinError, RefusedError
from abipin.findings import UNKNOWN, exit_code_of
from abipin.packages.package import Artifact
from abipin.pins.available_releases import AvailableReleases
from abipin.pins.line_pins import Broken, broken_releases, narrow_breaks_in
from abipin.sources.refs import Selection
from abipin.versions import VersionRange


@dataclass(frozen=True)
class ConsumerPins:
    """The requirements that admit exactly the releases that a consumer fits."""

    consumer: str
    declared: Sequence[str]
    run: Sequence[str] = ()
    run_constraints: Sequence[str] = ()
    dependencies: Sequence[str] = ()  # PEP 508, like the next
    constraints: Sequence[str] = ()
    breaks: Sequence[Break] = ()  # the narrow ones in the range, after the last release tried
    broken: Sequence[Broken] = ()  # kept out of the range because they are listed as broken
    notes: Sequence[str] = ()  # what could not be checked
    let_in: Sequence[Fit] = ()  # the releases that its own pin admits, and that are not ok

    @property
    def exit_code(self) -> int:
        """1 if its own pin admits a release that breaks it, else 2 if one is unknown, else 0."""
        return exit_code_of(fit.verdict for fit in self.let_in)


def consumer_pins(
    ref: str, line_names: Sequence[str], against: Sequence[str], available: AvailableReleases
) -> ConsumerPins:
    """The range that the consumer's binaries fit, among `against` or else the lines' releases."""
    project, selection = available.project, available.selection
    if not against:
        consumer = open_consumer(ref, selection)
        lines = line_names or _declared_lines(project, consumer)
        against, selection = _releases_of(lines, consumer, available)
    report = check(ref, against, selection)
    provider, name = report.providers[0], report.consumer.filename
    if len(report.providers) > 1 or provider.name != project.provider.name:
        raise AbipinError(f"--against must name {project.provider.name}", "use `check` for others")
    _require_verdicts(provider, name)
    if (fitting := provider.range) is None:
        if report.remarks and any(fit.findings for fit in provider.results):
            raise AbipinError(report.remarks[0].cause, report.remarks[0].fix)
        if provider.taken and not provider.taken.takes_any:
            return ConsumerPins(name, provider.declared)
        if any(fit.is_doubted for fit in provider.results):
            cause = f"nothing shows that the pin of {name} may be widened to these releases"
            raise AbipinError(cause, "try one that its pin admits too")
        raise RefusedError(
            f"{name} fits no release of {provider.name} that was tried", "rebuild it"
        )
    fits = [fit for fit in provider.results if fit.release in fitting]
    remarks = {
        "Not known to fit, and so below the floor": [
            fit.version for fit in provider.results if fit.verdict == "unknown"
        ],
        "In this range, but its types were not compared with": [
            fit.version for fit in fits if fit.types_compared is False
        ],
        "Left out, since nothing shows that its pin may be widened to": [
            fit.version for fit in provider.results if fit.is_doubted
        ],
        "In this range, but yanked": [fit.version for fit in fits if fit.yanked],
    }
    # Before the split there is no package of binaries to require, so that is only constrained.
    required, *optional = provider.packages
    return ConsumerPins(
        name,
        provider.declared,
        run=[f"{required} {fitting.conda}"],
        run_constraints=[f"{each} {fitting.conda}" for each in optional],
        dependencies=[f"{required}{fitting.pep440}"] if fitting.has_pep440 else [],
        constraints=[f"{each}{fitting.pep440}" for each in optional if fitting.has_pep440],
        breaks=narrow_breaks_in(
            project, fits[-1].release, VersionRange(fitting.floor, fitting.cap)
        ),
        broken=[each for each in broken_releases(project) if each.version in fitting.holes],
        notes=[f"{text}: {', '.join(which)}." for text, which in remarks.items() if which],
        let_in=_let_in(provider),
    )


def _let_in(provider: ProviderReport) -> list[Fit]:
    """The releases that are not ok, and that an installer may take under the declared pin."""
    evidence = provider.evidence
    pins = evidence.pins(evidence.package.requires, evidence.package.constrains)
    return [
        fit
        for fit in provider.results
        if fit.verdict != "ok" and fit.release in evidence.fits
        if not fit.yanked or is_exactly(pins, fit.release)
        if not fit.release.is_prerelease or takes_prereleases(pins)
    ]


def _require_verdicts(provider: ProviderReport, name: str) -> None:
    """Raise if a release has no verdict, unless it is below the floor, where it does no harm."""
    floor = provider.range and provider.range.floor
    for fit in provider.results:
        if fit.verdict == "unknown" and not (floor and fit.release < floor):
            doubt = next(each for each in fit.findings if each.rule == UNKNOWN)
            cause = f"{name} could not be checked against {fit.version}: {doubt.cause}"
            raise AbipinError(cause, doubt.fix)


def _declared_lines(project: Project, consumer: Artifact) -> list[str]:
    """The lines that the consumer's own requirements admit; all, if they admit none."""
    pins = consumer.pins().on(*project.provider.names)
    if not pins.entries:
        raise AbipinError(
            f"{consumer.filename} does not require {project.provider.name}, the project's provider",
            "name a --line to try it all the same, or use `check` for another provider",
        )
    majors = {each.major for each in pins.samples(map(Version, project.lines))}
    return [name for name in project.lines if Version(name).major in majors] or list(project.lines)


def _releases_of(
    lines: Sequence[str], consumer: Artifact, available: AvailableReleases
) -> tuple[list[str], Selection]:
    """The refs of the lines' releases, and the selection that finds them."""
    project, refs, channels = available.project, list[str](), list[str]()
    if not lines:
        raise AbipinError(f"{project.file}: has no line", "name the releases with --against")
    name = project.provider.name
    for line in lines:
        is_on_an_index = available.is_on_an_index(line)
        found = available.in_channels(line, not is_on_an_index) if consumer.kind == "conda" else {}
        # One by one, since no range of conda's holds 9e and leaves out 10e as a line does.
        refs += (f"conda:{name}={version}" for each in found.values() for version in each)
        channels += found
        if is_on_an_index or not found:
            refs.append(f"pypi:{name}>={project.lines[line].first or line},<{line_end(line)}")
    channels = [*dict.fromkeys([*available.selection.channels, *channels])]
    return refs, replace(available.selection, channels=tuple(channels))
