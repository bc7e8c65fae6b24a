"""Building conda packages, with either builder. Their tests are run apart, by `trials`."""

import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.building.layout import Layout
from abipin.building.metadata import wheel_metadata
from abipin.building.recipes import (
    Builder,
    RecipePlan,
    Route,
    line_recipe,
    stale,
)
from abipin.building.store import built_once, run_logged
from abipin.cache import cache_key, cache_root, leaving_no_login
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.files import locked
from abipin.net.proxies import (
    client_certificate,
    explain_missing_certificate,
    export_network_settings,
    proxy_variables,
)
from abipin.packages import archives
from abipin.packages.package import Artifact
from abipin.platforms import Cell, host_platform
from abipin.process import Command, environment_without_secrets
from abipin.sources.channels import channel_urls
from abipin.toolchain.conda import python_in, tool_environment
from abipin.toolchain.trees import Tree

Env = dict[str, str]


@dataclass(frozen=True)
class CondaBuild:
    """All that decides one cell's conda packages."""

    project: Project
    cell: Cell
    wheels: Sequence[Artifact]  # binaries first
    builder: Builder
    source: Tree | None  # to compile, where the wheels only supply the metadata
    own_files: Path  # the project's recipe folder, which may not exist
    overridden: Sequence[Path]  # those of its files whose regions disagree with abipin.toml
    files: Mapping[str, str]
    widened: Sequence[str]  # the packages that require everywhere what only some cells need

    @property
    def key(self) -> str:
        """A digest of the build's inputs, by which its result is cached."""
        inputs = self.source.digest if self.source else [wheel.sha256 for wheel in self.wheels]
        extras = Tree.of_folder(self.own_files, leave_out=(*self.files, "wheels")).digest
        return cache_key(self.cell, inputs, self.files, extras, self.project.provider.channels)

    def run(self, log: Path) -> list[Artifact]:
        """The packages, in the order of the wheels."""
        return built_once(self.key, lambda scratch: self._build(scratch, log))

    def _build(self, scratch: Path, log: Path) -> list[Path]:
        recipe, output = scratch / "recipe", scratch / "output"
        self._write_recipe(recipe)
        export_network_settings()
        env = environment_without_secrets() | {"WHEEL_DIR": str(recipe / "wheels")}
        env.pop("PYTHONPYCACHEPREFIX", None)  # it would change which .pyc files are packaged
        if self.source:
            layout = Layout(self.project, Version(self.wheels[0].version), self.source.root)
            env["SOURCE_DIR"] = str(layout.copy(self.source, scratch / "source"))
        prepare = _rattler_build if self.builder == "rattler-build" else _conda_build
        command, env = prepare(self, recipe, output, env)
        urls = channel_urls(self.project.provider.channels)
        env |= proxy_variables(self.builder, urls)
        command = [*command, *(f"--channel={url}" for url in urls)]
        # Two conda-builds that download into one cache can read each other's unfinished files.
        is_shared = self.builder == "conda-build"
        turn = locked(cache_root() / "locks/conda-pkgs") if is_shared else nullcontext()
        with turn, leaving_no_login(urls):
            try:
                run_logged(f"{self.builder} for {self.cell}", command, log, env, scratch)
            except AbipinError:
                if self.builder == "rattler-build":
                    explain_missing_certificate(self.builder, urls)
                raise
        return [_package_in(output, wheel, log) for wheel in self.wheels]

    def _write_recipe(self, folder: Path) -> None:
        if self.own_files.is_dir():
            Tree.of_folder(self.own_files, leave_out=("wheels",)).copy_to(folder)
        (folder / "wheels").mkdir(parents=True)
        for name, text in self.files.items():
            (folder / name).write_text(text, encoding="utf-8")
        for wheel in self.wheels:
            shutil.copyfile(wheel.path, folder / "wheels" / wheel.path.name)


def plan_conda_build(
    project: Project,
    cell: Cell,
    wheels: Sequence[Artifact],
    builder: Builder,
    source: Tree | None = None,
) -> CondaBuild:
    """The build of one cell's conda packages: from its wheels, or else from `source`."""
    version = Version(wheels[0].version)
    route: Route = "source" if source else "wheels"
    packages = [wheel_metadata(project, wheel) for wheel in wheels]
    cross = None if cell.platform == host_platform() else _cross_platform_tag(wheels[0])
    layout = Layout(project, version, source.root if source else None)
    plan = RecipePlan(layout, packages, [cell], route, cross)
    files = plan.files(builder)
    committed = line_recipe(project, project.line_name(version), route, builder)
    overridden = [file for file in stale(committed) if file.exists()]
    widened = [each.metadata.name for each in plan.outputs if each.is_widened]
    return CondaBuild(
        project, cell, wheels, builder, source, plan.folder(builder), overridden, files, widened
    )


def _cross_platform_tag(wheel: Artifact) -> str:
    for member in archives.members(wheel.path):
        if not member.site_path:
            cause = f"{wheel.filename}: installs {member.name} outside site-packages"
            raise AbipinError(cause, f"build its conda package on a {wheel.platform} machine")
    return wheel.path.stem.rpartition("-")[2].partition(".")[0]


def conda_build_program() -> Command:
    """conda-build, which is installed from conda-forge on first use."""
    prefix = tool_environment("conda-build >=24.7", "python 3.12.*")
    return [python_in(prefix), "-m", "conda", "build"]


def _rattler_build(build: CondaBuild, recipe: Path, output: Path, env: Env) -> tuple[Command, Env]:
    command: Command = [
        *(sys.executable, "-P", "-m", "abipin.building.rattler_child", recipe),
        *(f"--platform={build.cell.platform}", f"--output={output}"),
        *(f"--package={wheel.name}" for wheel in build.wheels),
    ]
    settings = {"RATTLER_CACHE_DIR": str(cache_root() / "rattler"), "PYTHONUNBUFFERED": "1"}
    return command, env | settings


def _conda_build(build: CondaBuild, recipe: Path, output: Path, env: Env) -> tuple[Command, Env]:
    command: Command = [
        *(*conda_build_program(), recipe, "--override-channels", "--no-test"),
        *("--no-anaconda-upload", "--no-include-recipe", "--zstd-compression-level=9"),
        *(f"--croot={output.with_name('work')}", f"--output-folder={output}"),
    ]
    # The user's Python settings are not meant for conda-build's own Python.
    env = {name: value for name, value in env.items() if not name.startswith("PYTHON")}
    certificate = client_certificate() or ()
    files = (certificate,) if isinstance(certificate, str) else certificate
    env |= zip(("CONDA_CLIENT_SSL_CERT", "CONDA_CLIENT_SSL_CERT_KEY"), files, strict=False)
    return command, env | {"CONDA_PKGS_DIRS": str(cache_root() / "conda-pkgs")}


def _package_in(output: Path, wheel: Artifact, log: Path) -> Path:
    found = sorted(output.glob(f"*/{wheel.name}-{Version(wheel.version)}-*.conda"))
    if len(found) != 1:
        raise AbipinError(
            f"the recipe made {len(found)} packages of {wheel.name} {wheel.version}, not one",
            f"see {log}, and check its outputs and variants",
        )
    return found[0]
