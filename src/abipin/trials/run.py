"""All trials of one package: its install, smoke test, exports, consumers and recipe tests."""

import dataclasses
import platform
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace
from packaging.version import Version

from abipin.config.consumers import load_consumers
from abipin.config.model import Project
from abipin.errors import AbipinError, UnsolvableError
from abipin.manifest import Check
from abipin.packages.package import Artifact
from abipin.progress import progress
from abipin.sources.baseline import History
from abipin.toolchain.runners import runner_for
from abipin.trials.consumers import ON_DEVICE, ConsumerBuild, consumer_builds, try_consumer
from abipin.trials.installs import Installed, InstallOptions, conda_environment, wheel_environment
from abipin.trials.outcomes import tried_once
from abipin.trials.packages import check_exports, run_recipe_tests
from abipin.trials.smoke import run_smoke_test

_FIXES = {
    "conda": "check the line's recipe, provider.channels and build.conda_names",
    "wheel": "check its requirements, the line's library_wheels and pip's indexes",
}


def planned_builds(
    binaries: Artifact, python: str, history: History, also: Artifact | None = None
) -> list[ConsumerBuild]:
    """Every consumer's builds. `also` is one more release to build against."""
    return [
        build
        for consumer in load_consumers(history.project)
        for build in consumer_builds(consumer, binaries, python, history, also)
    ]


def try_package(
    project: Project,
    packages: Sequence[Artifact],
    python: str,
    builds: Sequence[ConsumerBuild],
    *,
    options: InstallOptions | None = None,
) -> list[Check]:
    """Try the last of `packages`: the binaries alone, or the metapackage after its binaries.

    Raises if it cannot be installed: `MetapackageWaits` where only the channels lag behind.
    """
    options = options or InstallOptions()
    target, line = packages[-1], project.line(Version(packages[0].version))
    emulator = runner_for(packages[0].platform).emulator

    def trial() -> list[Check]:
        progress(f"Installing and trying {target.path.name}", stage=True)
        try:
            if target.kind == "wheel":
                with wheel_environment(project, packages, python, options) as installed:
                    checks = list(_try_wheel(project, target, installed, builds))
            else:
                in_cell = dataclasses.replace(options, python=python)
                checks = list(_try_conda_packages(project, packages, builds, in_cell))
        except UnsolvableError as error:
            raise AbipinError(
                f"{target.path.name} cannot be installed, so it cannot be tried: {error}",
                _FIXES[target.kind],
                detail=error.detail,
            ) from None
        checks = [replace(check, emulator=emulator) for check in checks]
        return checks if builds else [*checks, Check("consumers", "skipped", _why_none(project))]

    inputs = ([each.sha256 for each in packages], python, [build.key for build in builds])
    settings = (project.breaks, project.provider, project.smoke_test, line.library_wheels)
    left_out = () if options.in_full or target.kind == "wheel" else line.large_requirements
    # Whether there is a device depends on the machine, and caches travel between CI machines.
    return tried_once(
        (inputs, settings, left_out, options.served, platform.node(), emulator), trial
    )


def _try_wheel(
    project: Project,
    wheel: Artifact,
    installed: Installed,
    builds: Sequence[ConsumerBuild],
) -> Iterator[Check]:
    yield installed.check
    if project.smoke_test:
        yield run_smoke_test(project.smoke_test, installed, from_wheels=True)
    yield from _consumers(builds, wheel, installed.python)


def _try_conda_packages(
    project: Project,
    packages: Sequence[Artifact],
    builds: Sequence[ConsumerBuild],
    options: InstallOptions,
) -> Iterator[Check]:
    with conda_environment(project, packages, options) as environment:
        installed = environment.installed
        yield installed.check
        if project.smoke_test:
            yield run_smoke_test(project.smoke_test, installed, from_wheels=False)
        yield check_exports(packages, environment.channels, environment)
        yield from _consumers(builds, packages[-1], installed.python)
        # Last, since the recipe's tests add packages that could hide a missing requirement.
        progress(f"running the recipe's tests on {packages[-1].path.name}")
        yield run_recipe_tests(packages[-1], environment)


def _consumers(
    builds: Sequence[ConsumerBuild], target: Artifact, interpreter: Path
) -> Iterator[Check]:
    without_device = set()  # a consumer that has found none is not asked again
    for build in builds:
        progress(f"trying {build.label}, built against {build.against}")
        on_device = build.consumer not in without_device
        for check in try_consumer(build, Version(target.version), interpreter, on_device=on_device):
            if check.name.endswith(ON_DEVICE) and check.status == "skipped":
                without_device.add(build.consumer)
            yield check


def _why_none(project: Project) -> str:
    if load_consumers(project):
        return "no project in consumers/ is for the modules and version of this release"
    return "the project has none in consumers/"
