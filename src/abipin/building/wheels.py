"""Wheels from source: through cibuildwheel, or natively with `build` and auditwheel."""

import json
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from packaging.version import Version

from abipin.building import cibuildwheel
from abipin.building.cibuildwheel_config import SEARCH_PATHS, CibuildwheelConfig, configure
from abipin.building.layout import Layout
from abipin.building.store import built_once, run_logged
from abipin.cache import cache_key
from abipin.config.consumers import ConsumerProject, load_consumers
from abipin.config.model import Project
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.packages import archives
from abipin.packages.package import Artifact, Package, open_artifact
from abipin.platforms import NOARCH, Cell, is_windows
from abipin.process import environment_without_secrets
from abipin.toolchain.compilers import compiler_variables
from abipin.toolchain.environments import throwaway_environment
from abipin.toolchain.headers import toolkit_wheels
from abipin.toolchain.trees import Tree

_ZIP_EPOCH = "315532800"  # so that the same source gives the same pure wheel on each machine
_ASK_BACKEND = """
import build, json, sys
needs = build.ProjectBuilder(sys.argv[1]).get_requires_for_build(sys.argv[3])
json.dump(sorted(needs), open(sys.argv[2], "w"))
"""

_WANTED = re.compile(r"(?:^|/)(include/.+|lib/(?:x64/|arm64/)?[^/]+\.(?:a|lib))$")


@dataclass(frozen=True)
class WheelBuild:
    """All that decides the wheel of one package in one cell."""

    project: Project
    version: Version
    name: str
    cell: Cell
    source: Tree
    native: bool
    folder_override: str | None = None  # the folder to build, such as an unpacked sdist

    @property
    def is_compiled(self) -> bool:
        """Whether the wheel holds binaries, and is neither a metapackage nor pure Python."""
        is_binaries = self.name == self.project.binaries_package(self.version)
        return is_binaries and not self.project.provider.pure

    @property
    def layout(self) -> Layout:
        """Where this version's packages lie in the source, and how they are built."""
        root = self.source.root if self.source.files else None
        moved = {self.name: self.folder_override} if self.folder_override else {}
        return Layout(self.project, self.version, root, moved)

    @property
    def folder(self) -> str:
        """The package's folder in the source."""
        return self.layout.folder(self.name)

    @property
    def key(self) -> str:
        """A digest of the build's inputs, by which its result is cached."""
        layout = self.layout
        told = (
            layout.variables(),
            layout.settings.requires.get(self.name),
            layout.needs_git(self.name),
        )
        inputs = (self.name, self.version, self.folder, self.source.digest, *filter(None, told))
        if not self.is_compiled:
            return cache_key(inputs)
        toolkit = [wheel.filename for wheel in self._toolkit()]
        settings = () if self.native else cibuildwheel.user_settings().items()
        return cache_key(inputs, self.cell, self.native, toolkit, self.project.build, *settings)

    @property
    def notes(self) -> Sequence[str]:
        """The settings for cibuildwheel that are not followed."""
        return (
            self.cibuildwheel_config(Path()).notes if self.is_compiled and not self.native else ()
        )

    def run(self, log: Path) -> Artifact:
        """Build the wheel, unless the same inputs have been built before."""
        return built_once(self.key, lambda scratch: [self._build(scratch, log)])[0]

    def sdist(self, scratch: Path, log: Path) -> Path:
        """Build the package's sdist in `scratch`, with all that its wheel's build is told."""
        output = scratch / "built"
        self._natively("sdist", scratch, log)
        return _only_file(output, "*.tar.gz", log)

    def cibuildwheel_config(self, copy: Path) -> CibuildwheelConfig:
        """The settings for a copy of the source that lies at `copy`."""
        is_contained = cibuildwheel.is_contained(self.cell)
        variables = self._variables(cibuildwheel.IN_CONTAINER if is_contained else copy.as_posix())
        options = cibuildwheel.own_options(self.project, self.cell, self._consumers)
        package = self.source.root / self.folder if self.source.files else None
        return configure(package, self.cell, variables, options, environment_without_secrets())

    def export(self, folder: Path) -> CibuildwheelConfig:
        """Write all that cibuildwheel is given into a new folder, whole or not at all."""
        if folder.exists():
            raise AbipinError(f"{folder}: exists already", "name a new folder")
        config = self.cibuildwheel_config(folder.resolve())
        with scratch_folder(folder.parent) as scratch:
            source = self._copy_for_cibuildwheel(scratch / "source")
            cibuildwheel.add_extras(source, config, self._consumers)
            source.rename(folder)
        return config

    @property
    def _consumers(self) -> list[ConsumerProject]:
        consumers = load_consumers(self.project)
        return [each for each in consumers if (each.since or self.version) <= self.version]

    def _toolkit(self) -> Sequence[Package]:
        return toolkit_wheels(self.project, self.version, self.cell.platform)

    def _copy_source(self, folder: Path) -> Path:
        self.layout.path(self.name)
        source = self.layout.copy(self.source, folder)
        # The source may itself be a copy for cibuildwheel.
        shutil.rmtree(source / cibuildwheel.EXTRAS, ignore_errors=True)
        return source

    def _copy_for_cibuildwheel(self, folder: Path) -> Path:
        source = self._copy_source(folder)
        unpack_toolkit(self._toolkit(), source / cibuildwheel.EXTRAS / "toolkit")
        return source

    def _build(self, scratch: Path, log: Path) -> Path:
        if self.is_compiled and not self.native:
            self._with_cibuildwheel(scratch, log)
        else:
            self._natively("wheel", scratch, log)
        wheel = _only_file(scratch / "built", "*.whl", log)
        built = open_artifact(wheel)
        if built.name != self.name:
            raise self.layout.other_package(self.name, built.name)
        if built.platform != NOARCH and self.native and sys.platform == "linux":
            return self._repaired(wheel, scratch / "repaired", log.with_suffix(".repair.log"))
        return wheel

    def _variables(self, top: str) -> dict[str, str]:
        """The build's variables, where the toolkit has been put below the folder `top`."""
        toolkit = f"{top}/{cibuildwheel.EXTRAS}/toolkit"
        variables = self.layout.environment()
        if not self.is_compiled:
            return variables | {"SOURCE_DATE_EPOCH": _ZIP_EPOCH}
        variables |= dict.fromkeys(self.project.build.toolkit_variables, toolkit)
        if is_windows(self.cell.platform):
            libraries = "arm64" if self.cell.platform == "win-arm64" else "x64"
            return variables | {
                "INCLUDE": f"{toolkit}/include",
                "LIB": f"{toolkit}/lib/{libraries}",
            }
        return variables | {"CPATH": f"{toolkit}/include", "LIBRARY_PATH": f"{toolkit}/lib64"}

    def _with_cibuildwheel(self, scratch: Path, log: Path) -> None:
        source = self._copy_for_cibuildwheel(scratch / "source")
        config = self.cibuildwheel_config(source)
        cibuildwheel.add_extras(source, config, self._consumers)
        cibuildwheel.build(source, self.folder, self.cell, config, scratch / "built", log)

    def _natively(self, kind: Literal["wheel", "sdist"], scratch: Path, log: Path) -> None:
        package = self._copy_source(scratch / "source") / self.folder
        what, output = f"building {self.name} for {self.cell}", scratch / "built"
        env = environment_without_secrets()
        if self.is_compiled:
            # Beside the source, so that no backend packs it.
            unpack_toolkit(self._toolkit(), scratch / cibuildwheel.EXTRAS / "toolkit")
            env |= compiler_variables()
        for name, value in self._variables(scratch.as_posix()).items():
            is_search_path = name in SEARCH_PATHS and name in env
            env[name] = f"{value}{os.pathsep}{env[name]}" if is_search_path else value
        with throwaway_environment(self.cell.python) as tools:
            env["PATH"] = f"{tools.python.parent}{os.pathsep}{env.get('PATH', '')}"
            declared = self.layout.build_requirements(self.name)
            tools.install(["build", *declared])
            asked = output.with_suffix(".json")
            run_logged(what, [tools.python, "-c", _ASK_BACKEND, package, asked, kind], log, env)
            if more := json.loads(asked.read_text()):
                tools.install([*declared, *more])
            options = [f"--{kind}", "--no-isolation", "--skip-dependency-check", "--outdir"]
            command = [str(tools.python), "-m", "build", *options, str(output), str(package)]
            run_logged(what, command, log, env, scratch)

    def _repaired(self, wheel: Path, output: Path, log: Path) -> Path:
        """The wheel with the oldest manylinux tag that its symbols really allow."""
        env = environment_without_secrets()
        if not shutil.which("patchelf"):
            env["PATH"] = f"{sysconfig.get_path('scripts')}{os.pathsep}{env.get('PATH', '')}"
        command = [sys.executable, "-P", "-m", "abipin.building.auditwheel_child"]
        run_logged(f"auditwheel for {self.cell}", [*command, wheel, output], log, env)
        return _only_file(output, "*.whl", log)


def _only_file(folder: Path, pattern: str, log: Path) -> Path:
    files = list(folder.glob(pattern))
    if len(files) != 1:
        raise AbipinError(
            f"the build made {len(files)} files like {pattern}, not one", f"see {log}"
        )
    return files[0]


def unpack_toolkit(wheels: Sequence[Package], folder: Path) -> None:
    """Lay the wheels out as an installed toolkit is: include/, and lib64/ or lib/ARCH/."""
    (folder / "include").mkdir(parents=True)
    for wheel in wheels:
        for member in archives.members(wheel.fetch().path):
            if match := _WANTED.search(member.name):
                member.copy_to(folder / re.sub(r"^lib/(?=[^/]+\.a$)", "lib64/", match[1]))
