"""Every cell of each line's newest release, through all that is known without running the cell."""

import functools
import re
from itertools import chain

import pytest

from abipin.building.cells import jobs
from abipin.building.layout import Layout
from abipin.channel.solve import Solver
from abipin.compat.needs import read_needs
from abipin.config.consumers import load_consumers, without_provider
from abipin.config.load import load_project
from abipin.config.promises import promise
from abipin.platforms import PLATFORMS
from abipin.sources.baseline import line_history
from abipin.sources.indexes import find_wheels
from abipin.sources.refs import Selection
from abipin.sources.release_cells import published_wheels, release_cells
from abipin.toolchain.environments import run_uv
from abipin.toolchain.headers import header_wheels, toolkit_wheels
from abipin.trials.dependents import published_file
from support import ROOT
from support.actions import Run

pytestmark = [pytest.mark.long]

PROJECT = load_project()
SETUP = ROOT / ".github/actions/setup"
# Each platform as GitHub's `runner` context has it, and as uv does.
MACHINES = {
    "linux-64": ("Linux", "X64", "x86_64-manylinux_2_39"),
    "linux-aarch64": ("Linux", "ARM64", "aarch64-manylinux_2_39"),
    "win-64": ("Windows", "X64", "x86_64-pc-windows-msvc"),
    "win-arm64": ("Windows", "ARM64", "aarch64-pc-windows-msvc"),
    "osx-64": ("macOS", "X64", "x86_64-apple-darwin"),
    "osx-arm64": ("macOS", "ARM64", "aarch64-apple-darwin"),
}
NEWEST = [
    max(v for v in PROJECT.releases if PROJECT.line_name(v) == name) for name in PROJECT.lines
]
ROWS = [(version, platform) for version in NEWEST for platform in PROJECT.line(version).platforms]


def resolved(requirements, platform, python, folder):
    """The names of the wheels that would be installed, by a resolver that installs nothing."""
    (folder / "requirements.in").write_text("\n".join(requirements))
    options = ["--python-platform", MACHINES[platform][2], "--python-version", python]
    command = ["pip", "compile", folder / "requirements.in", "--only-binary", ":all:", *options]
    done = run_uv(command, from_indexes=True)
    assert done.ok, f"{platform}, Python {python}: {done.stderr}"
    return re.findall(r"^([\w.-]+)==", done.stdout, re.M)


def set_up_pythons(platform, pythons, folder):
    """The platform and the version of each Python that the set-up installs. abipin's is last."""
    system, cpu, _ = MACHINES[platform]
    run = Run(ROOT, "HEAD", folder, {})
    run.step(
        {"uses": "./.github/actions/setup", "with": {"pythons": " ".join(pythons)}},
        {"runner.os": system, "runner.arch": cpu},
    )
    assert not run.failures
    by_machine = {machine[:2]: name for name, machine in MACHINES.items()}
    return [(by_machine[system, each.upper() or cpu], python) for each, python in run.pythons]


@functools.cache
def wheels_of(name):
    return find_wheels([name]).files


@pytest.mark.parametrize("platform", MACHINES)
def test_each_hosted_runner_installs_abipin_from_wheels(platform, tmp_path, monkeypatch):
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "15.0")
    pins = re.findall(r"^(\S+==.*?) *\\$", (SETUP / "requirements.txt").read_text(), re.M)
    assert "py-rattler-build" in resolved(
        pins, *set_up_pythons(platform, ["3.12"], tmp_path)[-1], tmp_path
    )


@pytest.mark.parametrize(("version", "platform"), ROWS, ids=str)
def test_no_cell_is_known_to_stop(version, platform, tmp_path):
    line, record = PROJECT.line(version), PROJECT.record(version)
    cells = [cell for cell in release_cells(PROJECT, version) if cell.platform == platform]
    planned = jobs(PROJECT, {PROJECT.line_name(version): cells}, None, None, "wheel")
    assert {job["runner"] for job in planned} == {PLATFORMS[platform].runner} != {"self-hosted"}

    # The build and the interop gate get their headers, and the gates a release to compare with.
    assert toolkit_wheels(PROJECT, version, platform)
    for which in ("oldest", "newest"):
        assert header_wheels(PROJECT, version, which, platform)
    history = line_history(PROJECT, version, platform)
    baseline = history.baseline(version)
    assert baseline

    installed = [*chain(*record.requires.values()), *line.library_wheels]
    installed += PROJECT.provider.undeclared_by(str(version))
    installed += PROJECT.provider.import_requirements
    environments = [
        installed,
        *record.build_requires.values(),
        *Layout(PROJECT, version).settings.requires.values(),
        *(consumer.build_requires for consumer in load_consumers(PROJECT)),
    ]
    official = published_wheels(PROJECT, version)
    for cell in cells:
        assert any(file.fits(platform, cell.python) for file in official), cell
        assert history.file_of(baseline, Selection(cell.python, platform)).fits(platform, None)
        for requirements in environments:
            others = without_provider(requirements, PROJECT)
            # The resolver cannot be told of a free-threaded Python, so the files are looked at too.
            for name in resolved(others, platform, cell.python.removesuffix("t"), tmp_path):
                assert any(file.fits(platform, cell.python) for file in wheels_of(name)), (
                    cell,
                    name,
                )

    # A cell's Python comes from the set-up or from the channel, and a conda package needs the
    # channel's. A mirror may lack the newest, so the oldest speaks for the platform.
    oldest, set_up = cells[0].python, set_up_pythons(platform, [c.python for c in cells], tmp_path)
    is_set_up = {(platform, cell.python) for cell in cells} <= set(set_up)
    if "conda" in line.kinds_on(platform) or not is_set_up:
        assert Solver(PROJECT.provider.channels).available(f"python {oldest}.*", [platform])

    # One compiler makes all of a platform's files, so the first and the last are read.
    for dependent in line.dependents:
        if version in promise(PROJECT, dependent.built_against):
            for cell in (cells[0], cells[-1]):
                consumer = published_file(PROJECT, dependent, cell)
                assert consumer is None or not read_needs(consumer, PROJECT).unread, (
                    cell,
                    dependent,
                )
