"""A consumer against provider releases: a verdict for each, the range that fits, and its pin."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from packaging.utils import canonicalize_name

from abipin.compat.assess import assess
from abipin.compat.assessment import Assessment, Policy
from abipin.compat.judge import Fit
from abipin.compat.needs import open_consumer, read_consumer
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import NOT_CHECKED, Finding, exit_code_of, unknown, verdict_of
from abipin.packages.package import Artifact
from abipin.pins.advice import Advice, Evidence, advice_from
from abipin.pins.comparison import pin_findings
from abipin.pins.ranges import fitting_range, packages_to_pin
from abipin.platforms import NOARCH, python_fits
from abipin.progress import progress
from abipin.sources.catalogs import Skipped, catalogs_of_refs
from abipin.sources.refs import PackageRef, Selection, list_files, parse_ref, why_not_found
from abipin.specs import name_of
from abipin.text import some_of
from abipin.versions import VersionRange, release_version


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
    evidence: Evidence = field(compare=False, repr=False)
    rests_on_pin: bool = False  # whether its pin was taken to tell what it was built against
    other_python: str | None = None  # one for which skipped releases could be judged

    @property
    def package(self) -> str:
        """What the judged releases are called, which after a split need not be `name`."""
        names = {each.provider for each in self.results}
        return names.pop() if len(names) == 1 else self.name


@dataclass(frozen=True)
class CheckReport:
    """What `check` found out about one consumer."""

    consumer: Artifact
    providers: tuple[ProviderReport, ...]
    skipped: tuple[Skipped, ...]
    remarks: tuple[Finding, ...] = ()  # on what was not judged
    python: str | None = None  # the one that it was judged for
    passed_over: tuple[str, ...] = ()  # its requirements that nothing is taken from on import
    is_partial: bool = False  # whether the contracts were chosen, so that others may apply too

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
        """What is wrong with the consumer's own pins, and what could not be judged."""
        return [*(each for provider in self.providers for each in provider.findings), *self.remarks]

    @property
    def requirements(self) -> list[Advice]:
        """The requirements to write, so that it admits only releases that fit."""
        return requirements_for([self])

    @property
    def exit_code(self) -> int:
        """1 if a release fails or is risky, else 2 if anything is unknown, else 0."""
        return exit_code_of([verdict_of(self.remarks), *(each.verdict for each in self.results)])


def requirements_for(reports: Sequence[CheckReport]) -> list[Advice]:
    """The requirements to write, which serve all these files."""
    return advice_from(each.evidence for report in reports for each in report.providers)


def open_newest(ref: str, selection: Selection) -> Artifact:
    """The package behind a ref. One that names no version stands for its newest release."""
    parsed = parse_ref(ref)
    if not isinstance(parsed, PackageRef) or parsed.version or parsed.versions:
        return open_consumer(ref, selection)
    listed = [each for each in list_files(parsed, selection) if not each.yanked]
    versions = {release_version(each.version) for each in listed}
    if not versions:
        raise why_not_found(parsed, f"{ref} has no published file", "check the name")
    newest = max(versions, key=lambda each: (not each.is_prerelease, each))
    return open_consumer(str(dataclasses.replace(parsed, version=str(newest))), selection)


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
    artifact = open_newest(ref, selection)
    catalogs, skipped = catalogs_of_refs(against, artifact, selection_for(artifact, selection))
    consumer = read_consumer(artifact, selection.project, selection.python)
    found = [each for catalog in catalogs for each in assess([consumer], catalog, Policy())]
    if confirm:
        from abipin.confirm.releases import confirm_all  # slow to import

        found = [confirm_all(artifact, each) for each in found]
    providers = tuple(provider_report(each, Evidence.of(each)) for each in found)
    remarks = tuple(filter(None, (_unseen(each) or unrelated(each) for each in found)))
    report = CheckReport(artifact, providers, tuple(skipped), remarks, selection.python)
    return dataclasses.replace(report, is_partial=selection.project.contracts is not None)


def _unseen(found: Assessment) -> Finding | None:
    """A doubt if nothing was compared with a snapshot that is too old to tell what is taken."""
    idle = (fit for fit in found.results if fit.verdict == "ok" and not fit.has_compared)
    blind = [fit for fit in idle if any(each.rule == NOT_CHECKED for each in fit.findings)]
    if not blind:
        return None
    releases = f"{blind[0].provider} {some_of([fit.version for fit in blind])}"
    cause = f"nothing was compared with {releases}, whose snapshot is older than a contract"
    return unknown(None, cause, "save it again with `abipin inspect REF --output FILE`")


def unrelated(found: Assessment) -> Finding | None:
    """A doubt if the consumer has nothing to do with the provider, which may be a wrong name."""
    package, names = found.consumer.package, found.catalog.names
    entries = (*package.requires, *package.constrains, *package.extras)
    required = {canonicalize_name(name_of(each)) for each in entries}
    may_take = found.is_affected or any(fit.findings for fit in found.results)
    if may_take or required.intersection(map(canonicalize_name, names)):
        return None
    cause = f"{package.name} neither requires {names[0]} nor takes anything from it"
    return unknown(None, cause, "check the provider's name")


def provider_report(found: Assessment, evidence: Evidence) -> ProviderReport:
    """The report on one provider."""
    fitting = fitting_range(found)
    return ProviderReport(
        found.catalog.project.provider.name,
        found.taken if found.is_attributed else None,
        found.results,
        fitting,
        packages=packages_to_pin(found, fitting) if fitting else (),
        declared=found.pins.entries,
        findings=tuple(pin_findings(found, fitting, evidence)),
        evidence=evidence,
        rests_on_pin=found.rests_on_pin,
    )


def selection_for(consumer: Artifact, chosen: Selection) -> Selection:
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
