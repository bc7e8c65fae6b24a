"""Really importing a consumer with one provider release, in a throwaway environment."""

import dataclasses
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import islice

from packaging.utils import canonicalize_name

from abipin.compat.judge import Fit
from abipin.compat.release_reader import TAKEN_FOR_GRANTED
from abipin.confirm.blame import Inquiry, inconclusive
from abipin.confirm.loading import Load, LoadPlan, as_plug_ins, load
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

    setting = _Setting(consumer, candidate, plan)
    others = cache(lambda: [*islice(filter(setting.suits, controls), _CONTROLS_TRIED)])

    def control(way: int) -> tuple[str, Sequence[Load]] | None:
        for other in others():
            with suppress(AbipinError):
                loads = setting.loads(other, way)
                if not all(each.errors for each in loads):
                    return f"{other.name} {other.version}", loads
        return None

    findings: list[Finding] = []
    for way in range(len(setting.ways(candidate))):
        try:
            loads = setting.loads(candidate, way)
        except AbipinError as error:
            findings = [inconclusive(str(error))]
            continue
        findings = Inquiry(consumer, provider, taken, plan, partial(control, way)).findings(loads)
        if verdict_of(findings) != "unknown":
            break
    return findings


class _Setting:
    """The environments that are worth trying for one release, and for its controls.

    A control gets the same Python, and other packages of the same day. Else a third package that
    differs between the two would count against the release.
    """

    def __init__(self, consumer: Artifact, candidate: Candidate, plan: LoadPlan) -> None:
        self._consumer, self._plan, self._file = consumer, plan, candidate.files[0]
        self._python = candidate.python or self._file.python or host_python()
        self._provider = provider = self._file.fetch()
        self._platform = platform_of([provider, consumer])
        self._assumed = {each for each in _USUALLY_THERE if name_of(each) != provider.name}

    def suits(self, control: Candidate) -> bool:
        """Whether another release can be installed in these environments."""
        return not control.is_saved and control.files[0].fits(self._platform, self._python)

    def ways(self, release: Candidate) -> list[Installer]:
        """How to install the consumer with a release, in the same order for every release."""
        consumer, settings, provider = self._consumer, release.settings, self._provider
        requirements = (*settings.import_requirements, *sorted(self._assumed))
        wider = dataclasses.replace(settings, import_requirements=requirements)
        packages, days = (
            [release.files[0].fetch(), consumer],
            (self._file.uploaded, consumer.uploaded),
        )
        found = installers(packages, self._python, wider, release.channels, *days)
        # Only conda's own way, the last, installs what lies outside site-packages.
        is_native = provider.kind == "conda" and not (provider.site_files and consumer.site_files)
        return found[-1:] if is_native else found

    def loads(self, release: Candidate, way: int) -> list[Load]:
        """The loads with a release that is installed in one way. Raises if it cannot be."""
        runner = runner_for(self._platform)
        while ways := self.ways(release)[way:]:
            with ways[0]() as interpreter:
                loads = load(runner, interpreter, self._plan)
            if not (more := _undeclared(loads, self._provider) - self._assumed):
                return as_plug_ins(loads, (self._consumer, release.files[0].fetch()))
            self._assumed.update(more)
        raise AbipinError(f"{release.name} {release.version} is no conda package")


def _undeclared(loads: Sequence[Load], provider: Artifact) -> set[str]:
    """The common packages, other than the provider, for lack of which something did not import."""
    lacking = {
        name for each in loads for error in each.errors[:1] for name in absent_modules(error)
    }
    found = {_OFTEN_UNDECLARED[name] for name in lacking if name in _OFTEN_UNDECLARED}
    return {each for each in found if canonicalize_name(provider.name) != name_of(each)}
