"""Building the project's consumers against the releases that a candidate has to serve."""

import bisect
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact, open_artifact
from abipin.artifacts.cache import cache_key, cache_root
from abipin.artifacts.history import History
from abipin.artifacts.refs import Selection
from abipin.config.consumers import LAYOUT_VARIABLE, Consumer
from abipin.config.model import Project
from abipin.config.promises import promise
from abipin.errors import AbipinError
from abipin.files import copy_atomic, locked
from abipin.process import environment_without_secrets, run_foreign
from abipin.toolchain.compilers import COMPILE_TIMEOUT
from abipin.toolchain.environments import throwaway_environment
from abipin.toolchain.headers import headers_for
from abipin.toolchain.setuptools import compiler_variables
from abipin.toolchain.trees import Tree


class CompileError(AbipinError):
    """The tools ran, and the consumer does not compile against the release."""


@dataclass(frozen=True)
class ConsumerBuild:
    """A consumer in one layout, built against one release."""

    project: Project
    consumer: Consumer
    source: Tree
    layout: str | None
    provider: Artifact
    python: str

    @property
    def against(self) -> Version:
        return Version(self.provider.version)

    @property
    def label(self) -> str:
        return f"{self.consumer.name} ({self.layout})" if self.layout else self.consumer.name

    @property
    def key(self) -> str:
        headers = self.project.line(self.against).headers
        platform = self.provider.platform
        return cache_key(
            self.source.digest, self.layout, self.provider.sha256, self.python, platform, headers
        )

    def wheel(self) -> Artifact:
        folder = cache_root() / "consumers" / self.key
        with locked(folder.with_suffix(".lock")):
            if not any(folder.glob("*.whl")):
                self._compile(folder)
            return open_artifact(next(folder.glob("*.whl")))

    def _compile(self, folder: Path) -> None:
        from uv import find_uv_bin

        includes = headers_for(self.project, self.against).include_folders
        with throwaway_environment(self.python) as tools:
            tools.install(self.consumer.build_requires)
            # Unpacked, not installed: an old release may have no wheel for this Python, and
            # Cython reads only its .pxd files.
            archives.unpack_site(self.provider.path, tools.site_packages, _is_not_a_hook)
            source = self.source.copy_to(tools.prefix.with_name("source"))
            command = [find_uv_bin(), "build", "--wheel", "--no-build-isolation", "--no-config"]
            command += ["--offline", "--python", str(tools.python), "-o", str(source / "built")]
            env = _build_variables(includes) | {LAYOUT_VARIABLE: self.layout or ""}
            done = run_foreign([*command, source], timeout=COMPILE_TIMEOUT, env=env)
            if not done.ok:
                message = f"{self.label} does not compile against {self.against}"
                raise CompileError(message, done.log_tail())
            for wheel in (source / "built").glob("*.whl"):
                copy_atomic(wheel, folder / wheel.name)


def consumer_builds(
    consumer: Consumer, candidate: Artifact, python: str, history: History, also: Artifact | None
) -> Iterator[ConsumerBuild]:
    """In each layout that the candidate ships: the oldest that it serves, the baseline, itself."""
    version, source = Version(candidate.version), Tree.of_folder(consumer.folder)
    if consumer.since and version < consumer.since:
        return
    layouts: Sequence[str | None] = consumer.layouts or [None]
    for layout in layouts:
        if _ships(candidate, layout):
            earlier = _earlier(consumer, layout, candidate, python, history)
            earlier += [also] if also and _ships(also, layout) else []
            for provider in (*earlier, candidate):
                yield ConsumerBuild(history.project, consumer, source, layout, provider, python)


def _earlier(
    consumer: Consumer, layout: str | None, candidate: Artifact, python: str, history: History
) -> list[Artifact]:
    def fetch(release: Version) -> Artifact:
        return history.file_of(release, Selection(python, candidate.platform)).fetch()

    def ships(release: Version) -> bool:
        return _ships(fetch(release), layout)

    version = Version(candidate.version)
    earlier = [each for each in history.sound() if (consumer.since or each) <= each < version]
    promising = [each for each in earlier if version in promise(history.project, each)]
    if promising and not ships(promising[0]):
        # A layout that the candidate ships has been shipped since it appeared.
        promising = promising[bisect.bisect_left(promising, True, lo=1, key=ships) :]
    return [fetch(each) for each in sorted({*promising[:1], *earlier[-1:]}) if ships(each)]


def _ships(provider: Artifact, layout: str | None) -> bool:
    return layout is None or f"{layout.replace('.', '/')}.pxd" in provider.site_files


def _is_not_a_hook(site_path: str) -> bool:
    return not site_path.endswith(".pth")


def _build_variables(includes: Sequence[Path]) -> dict[str, str]:
    folders = os.pathsep.join(map(str, includes))
    if sys.platform == "win32":  # setuptools finds Visual Studio through these
        return environment_without_secrets() | {"INCLUDE": folders}
    unoptimised = dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-O0 -g0")
    return compiler_variables() | unoptimised | ({"CPATH": folders} if folders else {})
