"""The check for a pull request: one cell of an untagged checkout, built, gated and tried."""

import dataclasses
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from abipin.building.cells import chosen_cells, require_host, require_line
from abipin.building.layout import Layout
from abipin.building.origins import default_cell, matrix_of, open_origin
from abipin.building.wheels import WheelBuild
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.gates.run import GateOptions, gate
from abipin.packages.package import Artifact
from abipin.pipeline.prepared import Prepared
from abipin.platforms import Cell, host_platform
from abipin.progress import progress
from abipin.publish.destination import Destination
from abipin.publish.outdir import OutputDir
from abipin.sources.baseline import History, line_history
from abipin.sources.refs import Selection
from abipin.toolchain.trees import Tree
from abipin.trials.dependents import check_dependents
from abipin.trials.run import planned_builds, try_package


def gate_checkout(
    source: Path,
    line_name: str,
    selection: Selection,
    out: OutputDir,
    options: GateOptions,
) -> Prepared:
    """Build one wheel of a source folder, gate it, and try the consumers on it.

    Nothing is staged. What `out` has published counts as history, and it takes the build's log.
    """
    project = selection.project
    published = Destination(project, out).history()
    line_start = Version(require_line(project, line_name))
    history = line_history(project, line_start, host_platform(), published.files)
    pretended = version_of_checkout(project, line_name, history.releases, source)
    tree = open_origin(project, pretended, source, out.path)
    if not isinstance(tree, Tree):
        raise AbipinError(f"{source}: holds wheels, not a source", "gate one wheel, without --line")
    pythons = [selection.python] if selection.python else []
    require_host(selection.platform, "building from source")
    matrix = matrix_of(project, pretended, tree)
    cell = next(iter(chosen_cells(pythons, matrix)), default_cell(tree, matrix))

    progress(f"Building the wheel for {cell}", stage=True)
    name = project.binaries_package(pretended)
    build = WheelBuild(project, pretended, name, cell, tree, native=True)
    wheel = build.run(out.log_file(pretended, cell, name))
    if project.line_name_or_none(Version(wheel.version)) != line_name:
        raise AbipinError(f"{source}: builds {wheel.version}, not line {line_name}", "check --line")

    prepared, same_version = Prepared(), _same_version_release(wheel, cell, history)
    try:
        if same_version and not options.baseline:
            options = dataclasses.replace(options, baseline=same_version.path)
        built_for = Selection(cell.python, cell.platform, selection.channels, project)
        result = gate(wheel.path, built_for, options, published)
        prepared.add_gate(cell, wheel.filename, result, project.file)
        prepared.add_checks(cell, wheel, check_dependents(project, wheel, cell.python))
        builds = planned_builds(wheel, cell.python, history, same_version)
        prepared.add_checks(cell, wheel, try_package(project, [wheel], cell.python, builds))
    except AbipinError as error:
        return replace(prepared, refusal=error)
    return prepared


def version_of_checkout(
    project: Project, line_name: str, releases: Iterable[Version], source: Path
) -> Version:
    """The version that a checkout is built as.

    That is the one which its files state. Else it is the one after the newest release whose source
    is laid out as the checkout is, so that an old branch is built in the way of its time.
    """
    line = project.lines[line_name]
    known = {*releases, *filter(None, (line.recipe.version, line.split_at, line.first))}
    candidates = []
    for release in sorted(known or {Version(line_name)}, reverse=True):
        *leading, last = (*release.release, 0, 0)[:3]
        after = ".".join(map(str, (*leading, last + 1)))
        candidates += [Version(f"{after}.dev0"), _just_after(release)]

    def fits(version: Version) -> bool:
        is_in_line = project.line_name_or_none(version) == line_name
        layout = Layout(project, version, source)
        return is_in_line and all(map(layout.has, project.packages(version)))

    newest = next(filter(fits, candidates), None)
    if newest is None:
        return candidates[0]
    stated = Layout(project, newest, source).stated_versions(project.binaries_package(newest))
    return next(filter(fits, stated), newest)


def _just_after(release: Version) -> Version:
    """For the last release of a layout, whose next patch version has another."""
    return Version(f"{release.base_version}.post{(release.post or 0) + 1}.dev0")


def _same_version_release(wheel: Artifact, cell: Cell, history: History) -> Artifact | None:
    """The published wheel of the checkout's own version, whose promise it has to keep too."""
    version = Version(wheel.version)
    if version not in history.usable():
        return None
    return history.file_of(version, Selection(cell.python, cell.platform)).fetch()
