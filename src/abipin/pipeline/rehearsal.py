"""Rehearsing the patch that a declared break calls for, in a channel that is thrown away."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.version import Version

from abipin.building.metadata import conda_specs
from abipin.cache import cache_get, cache_key, cache_put, cache_root
from abipin.channel.index import index_channel, unpatched_repodata
from abipin.config.model import Project
from abipin.config.promises import breaks_between, line_end
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.manifest import Status
from abipin.packages.pack import pack_files, pack_wheel
from abipin.packages.package import Artifact, Package, open_artifact
from abipin.patching.plan import plan_patches
from abipin.platforms import Cell, python_fits
from abipin.progress import progress
from abipin.sources.catalogs import catalog_of_files
from abipin.specs import admits, name_of
from abipin.toolchain.conda import create_environment, python_specs
from abipin.toolchain.runners import runner_for
from abipin.trials.consumers import ConsumerBuild, import_consumer

REHEARSAL = "patch rehearsal"


class Solved(msgspec.Struct, frozen=True):
    """The release that the solver picks for the consumer, and how importing it then ends."""

    version: str
    error: str | None


class Rehearsal(msgspec.Struct, frozen=True):
    status: Status
    consumer: str = ""  # with the release that it was built against
    before: str = ""  # its pin
    after: str = ""
    outcome: str = ""  # a sentence

    @property
    def change(self) -> str:
        """The consumer's pin before and after the patch."""
        if self.before == self.after:
            return f"{self.before} stays as it is"
        return f"{self.before} becomes {self.after}"

    @property
    def detail(self) -> str:
        """The consumer, the change to its pin and the outcome, in one line."""
        return f"{self.consumer}: {self.change}. {self.outcome}" if self.before else self.outcome


def rehearse(
    project: Project,
    candidate: Artifact,
    baseline: Version,
    cell: Cell,
    builds: Sequence[ConsumerBuild],
) -> Rehearsal | None:
    """Patch a loosely pinned consumer of `baseline`; None where no break is declared since.

    Of several consumers, the first whose pin has to change is reported.
    """
    if not breaks_between(project, baseline, Version(candidate.version)):
        return None
    rehearsals = []
    for build in (each for each in builds if each.against == baseline):
        key = cache_key(REHEARSAL, build.key, candidate.sha256, project.breaks, _loose_pin(build))
        rehearsal = cache_get("trials", key, Rehearsal)
        if rehearsal is None:
            progress(f"Rehearsing the patch on {build.label}", stage=True)
            rehearsal = _Scene(build, candidate, cell).rehearse()
            if rehearsal.status == "passed":
                cache_put("trials", key, rehearsal)
        if rehearsal.status != "passed" or rehearsal.before != rehearsal.after:
            return rehearsal
        rehearsals.append(rehearsal)
    none = f"No project in consumers/ is built against {baseline}, so there is none to rehearse on."
    return rehearsals[0] if rehearsals else Rehearsal("skipped", outcome=none)


def _loose_pin(build: ConsumerBuild) -> str:
    project = build.project
    name, line = project.line_name(build.against), project.line(build.against)
    versions = line.loose_pin or f">={line.first or name},<{line_end(name)}"
    return f"{project.binaries_package(build.against)} {versions}"


@dataclass(frozen=True)
class _Scene:
    build: ConsumerBuild
    candidate: Artifact
    cell: Cell

    def rehearse(self) -> Rehearsal:
        consumer = f"{self.build.consumer.name} built against {self.build.against}"
        pin, old = _loose_pin(self.build), self.build.provider
        if not python_fits(self.cell.python, old.python, old.or_later):
            why = f"Not rehearsed: {old.version} has no wheel for Python {self.cell.python}."
            return Rehearsal("skipped", outcome=why)
        for version in (self.build.against, self.candidate.version):
            if not admits(pin, version):
                why = f"Not rehearsed: the line's loose_pin, {pin}, excludes {version}."
                return Rehearsal("skipped", outcome=why)
        try:
            with scratch_folder(cache_root() / "scratch") as folder:
                after, unpatched, patched = self._play(folder)
        except AbipinError as error:
            return Rehearsal("warning", outcome=f"The patch could not be rehearsed: {error}.")
        status: Status = "failed" if patched.error else "passed"
        return Rehearsal(status, consumer, pin, after, _told(unpatched, patched))

    def _play(self, folder: Path) -> tuple[str, Solved, Solved]:
        """The patched pin, and what the solver gives without and with the patch."""
        project, channel = self.build.project, folder / "channel"
        releases = [self.build.provider, self.candidate]
        for wheel in releases:
            self._pack_release(wheel, channel)
        pin = _loose_pin(self.build)
        depends = [pin, *self._in_conda(self.build.requires)]
        host = [f"{self.build.provider.name} {self.build.against}"]
        package = pack_wheel(self.build.wheel(), self.cell, depends, channel, host)
        index_channel(channel)
        plan = plan_patches(
            project,
            unpatched_repodata(channel),
            lambda subdir, filename: channel / subdir / filename,
            catalog_of_files(project, [*map(open_artifact, [wheel.path for wheel in releases])]),
        )
        unpatched = self._solve_and_import(channel, folder / "unpatched")
        changes = plan.instructions[self.cell.platform]["packages.conda"].get(package.name)
        if not changes:
            return pin, unpatched, unpatched
        index_channel(channel, plan.instructions)
        entries = (*changes.get("depends", [pin]), *changes.get("constrains", ()))
        after = " and ".join(each for each in entries if name_of(each) in project.provider.names)
        return after, unpatched, self._solve_and_import(channel, folder / "patched")

    def _pack_release(self, wheel: Artifact, channel: Path) -> None:
        """Pack a release with its wheel's requirements, and without the line's libraries."""
        project = self.build.project
        requires = [*wheel.core.requires, *project.provider.undeclared_by(wheel.version)]
        pack_wheel(wheel, self.cell, self._in_conda(requires), channel)
        if wheel.name != project.provider.name:
            binaries = [f"{wheel.name} =={wheel.version}"]
            pack_files(
                Package("conda", project.provider.name, wheel.version), self.cell, binaries, channel
            )

    def _in_conda(self, requirements: Sequence[str]) -> list[str]:
        specs = conda_specs(requirements, [self.cell], self.build.project.build)
        return [*python_specs(self.cell.python), *(spec.text for spec in specs)]

    def _solve_and_import(self, channel: Path, prefix: Path) -> Solved:
        project = self.build.project
        installed = create_environment(
            prefix,
            [self.build.wheel().name],
            [channel, *project.provider.channels],
            package_cache=channel.with_name("packages"),
            platform=self.cell.platform,
        )
        version = next(installed[n] for n in reversed(project.provider.names) if n in installed)
        python = runner_for(self.cell.platform).python_of(prefix)
        return Solved(version, import_consumer(self.build, python))


def _told(unpatched: Solved, patched: Solved) -> str:
    def ending(solved: Solved) -> str:
        return f"fails to import ({solved.error.partition(':')[0]})" if solved.error else "imports"

    if unpatched is patched:
        why = "" if patched.error else ": it uses nothing that changed"
        return f"The solver picks {patched.version}, and it {ending(patched)}{why}."
    is_silent = unpatched.version != patched.version and not unpatched.error
    risk = " but may crash, being beyond the break" if is_silent else ""
    return (
        f"Unpatched, the solver picks {unpatched.version}, which {ending(unpatched)}{risk}; "
        f"patched, {patched.version}, which {ending(patched)}."
    )
