"""A consumer against provider releases: a verdict for each, the range that fits, and its pin."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from abipin.compat.assess import assess
from abipin.compat.assessment import Assessment, Policy
from abipin.compat.attribution.witnesses import witnesses
from abipin.compat.judge import Fit
from abipin.compat.needs import open_consumer, read_consumer
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import Finding, exit_code_of
from abipin.packages.package import Artifact
from abipin.pins.comparison import pin_findings
from abipin.pins.ranges import fitting_range, packages_to_pin
from abipin.platforms import NOARCH, python_fits
from abipin.progress import progress
from abipin.sources.catalog import Candidate
from abipin.sources.catalogs import Skipped, catalogs_of_refs
from abipin.sources.refs import Selection
from abipin.versions import VersionRange


@dataclass(frozen=True)
class ProviderReport:
    """The verdicts on one provider's releases, and the range that follows from them."""

    name: str
    taken: Needs | None  # None if no release could be looked at
    results: tuple[Fit, ...]
    range: VersionRange | None
    packages: tuple[str, ...]  # those that the range has to be put on
    declared: tuple[str, ...]
    findings: tuple[Finding, ...]  # about the declared pin


@dataclass(frozen=True)
class CheckReport:
    """What `check` found out about one consumer."""

    consumer: Artifact
    providers: tuple[ProviderReport, ...]
    skipped: tuple[Skipped, ...]

    @property
    def results(self) -> list[Fit]:
        """The verdict on each release, of every provider."""
        return [result for provider in self.providers for result in provider.results]

    @property
    def range(self) -> VersionRange | None:
        """The releases that fit; None if none does, or several providers were checked."""
        return self.providers[0].range if len(self.providers) == 1 else None

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the consumer's own pins."""
        return [finding for provider in self.providers for finding in provider.findings]

    @property
    def exit_code(self) -> int:
        """1 if a release fails or is risky, else 2 if one is unknown, else 0."""
        return exit_code_of(result.verdict for result in self.results)


def check(
    ref: str,
    against: Sequence[str],
    selection: Selection,
    *,
    confirm: bool = False,
) -> CheckReport:
    """Judge a consumer against releases. With `confirm`, each pair is also really imported."""
    if not against:
        raise AbipinError("there is no release to check against", "name one")
    progress(f"Reading {ref}")
    artifact = open_consumer(ref, selection)
    catalogs, skipped = catalogs_of_refs(against, artifact, _selection_for(artifact, selection))
    consumer = read_consumer(artifact, selection.project, selection.python)
    found = [each for catalog in catalogs for each in assess([consumer], catalog, Policy())]
    if confirm:
        found = [_confirmed(artifact, each) for each in found]
    return CheckReport(artifact, tuple(map(_report, found)), tuple(skipped))


def _report(found: Assessment) -> ProviderReport:
    fitting = fitting_range(found)
    return ProviderReport(
        found.catalog.project.provider.name,
        found.taken if found.is_attributed else None,
        found.results,
        fitting,
        packages=packages_to_pin(found, fitting) if fitting else (),
        declared=found.pins.entries,
        findings=tuple(pin_findings(found, fitting)),
    )


def _confirmed(artifact: Artifact, found: Assessment) -> Assessment:
    """The assessment, with each verdict reconciled with a real import."""
    from abipin.confirm.blame import reconciled
    from abipin.confirm.import_pair import import_pair

    def confirmed(fit: Fit, release: Candidate) -> Fit:
        progress(f"Importing {artifact.name} with {fit.provider} {fit.version}", stage=True)
        others = (each for each, _ in witnesses(found.consumer, found.catalog))
        controls = (each for each in others if each.version != release.version)
        return reconciled(fit, import_pair(artifact, found.taken, release, controls))

    return dataclasses.replace(
        found, results=tuple(map(confirmed, found.results, found.candidates))
    )


def _selection_for(consumer: Artifact, chosen: Selection) -> Selection:
    """The selection with the consumer's own Python and platform, where it is tied to them."""
    label = f"{consumer.path.name}: is built for"
    if chosen.python and not python_fits(chosen.python, consumer.python, consumer.or_later):
        raise AbipinError(
            f"{label} Python {consumer.python}", f"leave out --python {chosen.python}"
        )
    if chosen.platform and consumer.platform not in (NOARCH, chosen.platform):
        raise AbipinError(f"{label} {consumer.platform}", f"leave out --platform {chosen.platform}")
    return Selection(
        chosen.python or (None if consumer.or_later else consumer.python),
        chosen.platform if consumer.platform == NOARCH else consumer.platform,
        chosen.channels,
        chosen.project,
    )
