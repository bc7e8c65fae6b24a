"""All trials of one package: its recipe's tests, and each consumer in each layout."""

import platform
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from packaging.version import Version

from abipin.artifacts.artifact import Artifact
from abipin.artifacts.history import History
from abipin.config.consumers import load_consumers
from abipin.errors import AbipinError
from abipin.manifest import Check
from abipin.trials.consumers import ConsumerBuild, consumer_builds
from abipin.trials.imports import ON_DEVICE, try_consumer
from abipin.trials.installs import UnsolvableError, conda_environment, wheel_environment
from abipin.trials.outcomes import tried_once
from abipin.trials.recipe_tests import run_recipe_tests

Progress = Callable[[str], None]


def planned_builds(
    binaries: Artifact, python: str, history: History, also: Artifact | None = None
) -> list[ConsumerBuild]:
    """`also` is one more release to build against, beyond those that the history calls for."""
    return [
        build
        for consumer in load_consumers(history.project)
        for build in consumer_builds(consumer, binaries, python, history, also)
    ]


def try_package(
    packages: Sequence[Artifact],
    python: str,
    history: History,
    builds: Sequence[ConsumerBuild],
    progress: Progress,
) -> list[Check]:
    """Try the last of `packages`: the binaries alone, or the metapackage after its binaries."""
    project, target = history.project, packages[-1]

    def trial() -> list[Check]:
        progress(f"installing {target.path.name}")
        try:
            checks = list(_in_environment(packages, python, history, builds, progress))
        except UnsolvableError as error:
            if len(packages) == 1:
                message = f"{target.path.name} cannot be installed, so it cannot be tried: {error}"
                fix = "; check provider.channels and build.conda_names" * (target.kind == "conda")
                raise AbipinError(message + fix, error.detail) from None
            return [Check("installs", "warning", f"{error}; only {packages[0].name} was tried")]
        return checks if builds else [*checks, Check("consumers", "skipped", _why_none(history))]

    # Whether there is a device depends on the machine, and caches travel between CI machines.
    inputs = ([each.sha256 for each in packages], python, [build.key for build in builds])
    return tried_once((inputs, project.breaks, project.provider, platform.node()), trial)


def _in_environment(
    packages: Sequence[Artifact],
    python: str,
    history: History,
    builds: Sequence[ConsumerBuild],
    progress: Progress,
) -> Iterator[Check]:
    target = packages[-1]
    installs = Check("installs", "passed", f"with what it requires, on Python {python}")
    if target.kind == "wheel":
        with wheel_environment(packages, python) as interpreter:
            yield installs
            yield from _consumers(builds, target, interpreter, progress)
        return
    with conda_environment(packages, python, history.project.provider.channels) as environment:
        yield installs
        # First, since the recipe's tests add packages that could hide a missing requirement.
        yield from _consumers(builds, target, environment.python, progress)
        progress(f"running the recipe's tests on {target.path.name}")
        yield run_recipe_tests(target, environment)


def _consumers(
    builds: Sequence[ConsumerBuild], target: Artifact, interpreter: Path, progress: Progress
) -> Iterator[Check]:
    without_device = set()  # a consumer that has found none is not asked again
    for build in builds:
        progress(f"trying {build.label}, built against {build.against}")
        on_device = build.consumer not in without_device
        for check in try_consumer(build, Version(target.version), interpreter, on_device=on_device):
            if check.name.endswith(ON_DEVICE) and check.status == "skipped":
                without_device.add(build.consumer)
            yield check


def _why_none(history: History) -> str:
    if load_consumers(history.project):
        return "no project in consumers/ is for the modules and version of this release"
    return "the project has none in consumers/"
