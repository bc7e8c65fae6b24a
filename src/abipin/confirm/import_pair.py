"""Really importing a consumer with one provider release, in a throwaway environment."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import islice

from packaging.utils import canonicalize_name

from abipin.compat.judge import Fit
from abipin.compat.release_reader import TAKEN_FOR_GRANTED
from abipin.confirm.blame import Inquiry, inconclusive
from abipin.confirm.loading import Load, LoadPlan, load
from abipin.contracts.needs import Needs
from abipin.errors import AbipinError
from abipin.findings import Finding, verdict_of
from abipin.packages.modules import absent_modules
from abipin.packages.package import Artifact
from abipin.packages.tested_imports import tested_imports
from abipin.platforms import NOARCH, host_python
from abipin.sources.catalog import Candidate
from abipin.specs import name_of
from abipin.toolchain.installs import installers, platform_of
from abipin.toolchain.runners import runner_for
from abipin.toolchain.shared_installs import Installer

_USUALLY_THERE = (TAKEN_FOR_GRANTED["setuptools"], TAKEN_FOR_GRANTED["packaging"])
# No other name is guessed at, since a package that is named after a module may be a stranger's.
_OFTEN_UNDECLARED = TAKEN_FOR_GRANTED | {"scipy": "scipy", "six": "six", "yaml": "pyyaml"}
_CONTROLS_TRIED = 2


def import_pair(
    consumer: Artifact, taken: Needs, candidate: Candidate, controls: Iterable[Candidate] = ()
) -> Fit:
    """Load the consumer's packages and binaries with a release, ignoring its pin on the provider.

    A failure that no error explains is the release's if it does not happen with one of `controls`.
    """
    try:
        findings = _findings(consumer, taken, candidate, controls)
    except AbipinError as error:
        findings = [inconclusive(str(error))]
    return Fit.of(candidate.name, candidate.version, findings)


def _findings(
    consumer: Artifact, taken: Needs, candidate: Candidate, controls: Iterable[Candidate]
) -> list[Finding]:
    if candidate.is_saved:
        return [inconclusive("a snapshot cannot be installed")]
    if candidate.is_stand_in:
        return [inconclusive(f"{candidate.files[0].filename} is not for Python {candidate.python}")]
    variants = taken.variants
    provider, taken = candidate.files[0].fetch(), taken.loaded_with(candidate.version)
    if len({consumer.platform, provider.platform} - {NOARCH}) > 1:
        return [inconclusive(f"{consumer.name} is built for {consumer.platform}")]
    plan = LoadPlan.of(taken, consumer.extension_modules, consumer.python_modules, variants)
    plan = plan.with_packages(sorted({*consumer.main_modules, *tested_imports(consumer)}))

    @cache
    def control() -> tuple[str, Sequence[Load]] | None:
        for other in islice((c for c in controls if not c.is_saved), _CONTROLS_TRIED):
            for loads in islice(_attempts(consumer, other, plan), 1):
                if not isinstance(loads, AbipinError) and not all(each.errors for each in loads):
                    return f"{other.name} {other.version}", loads
        return None

    inquiry = Inquiry(consumer, provider, taken, plan, control)
    findings: list[Finding] = []
    for loads in _attempts(consumer, candidate, plan):
        findings = (
            [inconclusive(str(loads))]
            if isinstance(loads, AbipinError)
            else inquiry.findings(loads)
        )
        if verdict_of(findings) != "unknown":
            break
    return findings


def _attempts(
    consumer: Artifact, candidate: Candidate, plan: LoadPlan
) -> Iterator[list[Load] | AbipinError]:
    """The loads in each of the environments that are worth trying."""
    file, settings = candidate.files[0], candidate.settings
    provider, python = file.fetch(), candidate.python or file.python or host_python()
    runner = runner_for(platform_of([provider, consumer]))
    # Only conda's own way, the last, installs what lies outside site-packages.
    is_native = provider.kind == "conda" and not (provider.site_files and consumer.site_files)
    assumed = {each for each in _USUALLY_THERE if name_of(each) != provider.name}

    def ways() -> list[Installer]:
        requirements = (*settings.import_requirements, *sorted(assumed))
        wider = dataclasses.replace(settings, import_requirements=requirements)
        found = installers([provider, consumer], python, wider, candidate.channels, file.uploaded)
        return found[-1:] if is_native else found

    for number in range(len(ways())):
        try:
            while True:
                with ways()[number]() as interpreter:
                    loads = load(runner, interpreter, plan)
                if not (more := _undeclared(loads, provider) - assumed):
                    break
                assumed.update(more)
        except AbipinError as error:
            yield error
        else:
            yield loads


def _undeclared(loads: Sequence[Load], provider: Artifact) -> set[str]:
    """The common packages, other than the provider, for lack of which something did not import."""
    lacking = {
        name for each in loads for error in each.errors[:1] for name in absent_modules(error)
    }
    found = {_OFTEN_UNDECLARED[name] for name in lacking if name in _OFTEN_UNDECLARED}
    return {each for each in found if canonicalize_name(provider.name) != name_of(each)}
