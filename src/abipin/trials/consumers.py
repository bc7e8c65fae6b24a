"""Building the project's consumers against earlier releases, and trying them with a new one."""

import bisect
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abipin.cache import cache_get, cache_key, cache_put, cached_folder
from abipin.config.consumers import LAYOUT_VARIABLE, NO_DEVICE, ConsumerProject, without_provider
from abipin.config.model import Project
from abipin.config.promises import boundary_between, narrow_breaks, promise, run_exports
from abipin.errors import AbipinError, NetworkError
from abipin.files import copy_atomic, scratch_folder
from abipin.manifest import Check
from abipin.packages import archives
from abipin.packages.package import Artifact, open_artifact
from abipin.platforms import NOARCH, Cell
from abipin.process import Command, Finished, environment_without_secrets, run_foreign
from abipin.sources.baseline import History
from abipin.sources.refs import Selection
from abipin.specs import admits
from abipin.toolchain.compilers import COMPILE_TIMEOUT, compiler_variables
from abipin.toolchain.cross import cross_variables, is_cross
from abipin.toolchain.environments import install_into, run_uv, throwaway_environment
from abipin.toolchain.headers import headers_for
from abipin.toolchain.installs import platform_of
from abipin.toolchain.pythons import find_python
from abipin.toolchain.runners import runner_for
from abipin.toolchain.trees import Tree
from abipin.trials.outcomes import broke_as_declared, failure

DEVICE_TIMEOUT = 300
ON_DEVICE = ", on a device"
# Cython only warns of a type that has grown, and the consumer then reads past what it knows.
_GROWN_TYPE = "may indicate binary incompatibility"
_INSTALLERS_OWN = re.compile(
    r"__pycache__/|\.dist-info/(RECORD|INSTALLER|REQUESTED|direct_url\.json)$"
)
# How Cython, GCC, Clang, MSVC and their linkers refuse code.
_REJECTED = re.compile(
    r":\d+:\d+: (fatal )?error|Error compiling Cython file|error (C|LNK)\d{4}"
    r"|undefined reference to|Undefined symbols"
)


class CompileError(AbipinError):
    """The tools ran, and the consumer does not compile against the release."""


@dataclass(frozen=True)
class ConsumerBuild:
    """A consumer in one layout, built against one release."""

    project: Project
    consumer: ConsumerProject
    source: Tree
    layout: str | None
    provider: Artifact
    python: str

    @property
    def against(self) -> Version:
        """The release that the consumer is built against."""
        return Version(self.provider.version)

    @property
    def label(self) -> str:
        """The consumer's name, with its layout if it has several."""
        return f"{self.consumer.name} ({self.layout})" if self.layout else self.consumer.name

    @property
    def cell(self) -> Cell:
        """The platform and the Python that it is built for."""
        return Cell(platform_of([self.provider]), self.python)

    @property
    def key(self) -> str:
        """A digest of the build's inputs, by which its result is cached."""
        headers = self.project.line(self.against).headers
        provider = (self.against, self.provider.platform, _contents(self.provider))
        return cache_key(self.source.digest, self.layout, provider, self.python, headers)

    @property
    def requires(self) -> list[str]:
        """What its built wheel requires in this cell, but for the provider."""
        wanted = filter(self.cell.requires, self.wheel().requirements())
        return list(without_provider(map(str, wanted), self.project))

    def wheel(self) -> Artifact:
        """The consumer's wheel, which is compiled on first use."""
        folder = cached_folder("consumers", self.key, self._compile)
        return open_artifact(next(folder.glob("*.whl")))

    def _compile(self, folder: Path) -> None:
        from uv import find_uv_bin

        includes = headers_for(
            self.project, self.against, platform=self.cell.platform
        ).include_folders
        with throwaway_environment(self.python) as tools:
            with self.setting_up():
                tools.install(self.consumer.build_requires)
            tools.uninstall(self.project.provider.names)  # which a requirement may have brought
            # Unpacked, not installed: an old release may have no wheel for this Python, and
            # Cython reads only its .pxd files.
            archives.unpack_site(self.provider.path, tools.site_packages, _is_not_a_hook)
            source = self.source.copy_to(tools.prefix.with_name("source"))
            command = [find_uv_bin(), "build", "--wheel", "--no-build-isolation", "--no-config"]
            command += ["--offline", "--python", str(tools.python), "-o", str(source / "built")]
            env = _build_variables(includes, self.cell) | {LAYOUT_VARIABLE: self.layout or ""}
            done = run_foreign([*command, source], timeout=COMPILE_TIMEOUT, env=env)
            if not done.ok:
                raise self._not_built(done)
            for wheel in (source / "built").glob("*.whl"):
                if is_cross(self.cell.platform) and open_artifact(wheel).platform not in (
                    self.cell.platform,
                    NOARCH,
                ):
                    raise self._not_cross_built(done)
                copy_atomic(wheel, folder / wheel.name)

    def install(self, site: Path) -> None:
        """Put the consumer and what it requires in a folder, without the provider."""
        if requires := self.requires:
            with self.setting_up():
                install_into(site, self.cell, requires)
            # One that a requirement has brought would be imported in place of the one under trial.
            python = find_python(self.python).executable
            place: Command = ["--python", python, "--target", site]
            removal = run_uv(["pip", "uninstall", *place, *self.project.provider.names])
            removal.require("taking the provider out of a consumer's requirements")
        archives.unpack_site(self.wheel().path, site)

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Keep an error in getting its requirements from being taken for one of the release."""
        try:
            yield
        except NetworkError:
            raise
        except AbipinError as error:
            raise self.not_set_up(error.cause, error.detail) from None

    def not_set_up(self, cause: str, detail: str) -> AbipinError:
        """The error of a consumer that says nothing of the release, since it could not be tried."""
        fix = f"check the requirements and the build of {self.consumer.folder}"
        return AbipinError(f"{self.label} cannot be set up: {cause}", fix, detail=detail)

    def _not_built(self, done: Finished) -> AbipinError:
        if _REJECTED.search(done.stdout + done.stderr):
            message = f"{self.label} does not compile against {self.against}"
            return CompileError(message, detail=done.log_tail())
        if is_cross(self.cell.platform):
            return self._not_cross_built(done)
        return self.not_set_up("its build failed before a compiler read it", done.log_tail())

    def _not_cross_built(self, done: Finished) -> AbipinError:
        """The error of a build that went wrong though no compiler rejected the code."""
        cause = f"{self.label} cannot be built for {self.cell.platform} from this machine"
        fix = f"build it with setuptools, or on a {self.cell.platform} machine"
        return AbipinError(cause, fix, detail=done.log_tail())


def consumer_builds(
    consumer: ConsumerProject,
    candidate: Artifact,
    python: str,
    history: History,
    also: Artifact | None,
) -> Iterator[ConsumerBuild]:
    """The builds to try, in each layout: against the oldest served, the baseline and itself."""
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
    consumer: ConsumerProject,
    layout: str | None,
    candidate: Artifact,
    python: str,
    history: History,
) -> list[Artifact]:
    def fetch(release: Version) -> Artifact:
        return history.file_of(release, Selection(python, candidate.platform)).fetch()

    def ships(release: Version) -> bool:
        return _ships(fetch(release), layout)

    version = Version(candidate.version)
    earlier = [each for each in history.usable() if (consumer.since or each) <= each < version]
    promising = [each for each in earlier if version in promise(history.project, each)]
    if promising and not ships(promising[0]):
        # A layout that the candidate ships has been shipped since it appeared.
        promising = promising[bisect.bisect_left(promising, True, lo=1, key=ships) :]
    return [fetch(each) for each in sorted({*promising[:1], *earlier[-1:]}) if ships(each)]


def _contents(provider: Artifact) -> str:
    """A digest of what a build sees of a release, which its wheel and its conda package share."""
    key = cache_key("contents", provider.sha256)
    if known := cache_get("trials", key, str):
        return known
    seen = (each for each in provider.all_digests.items() if not _INSTALLERS_OWN.search(each[0]))
    return cache_put("trials", key, cache_key(sorted(seen)))


def _ships(provider: Artifact, layout: str | None) -> bool:
    return layout is None or f"{layout.replace('.', '/')}.pxd" in provider.site_files


def _is_not_a_hook(site_path: str) -> bool:
    return not site_path.endswith(".pth")


def _build_variables(includes: Sequence[Path], cell: Cell) -> dict[str, str]:
    folders = os.pathsep.join(map(str, includes))
    if sys.platform == "win32":  # setuptools finds Visual Studio through these
        return environment_without_secrets() | {"INCLUDE": folders}
    unoptimised = dict.fromkeys(("CFLAGS", "CXXFLAGS"), "-O0 -g0")
    compiler = (
        cross_variables(cell.python, cell.platform)
        if is_cross(cell.platform)
        else compiler_variables()
    )
    return compiler | unoptimised | ({"CPATH": folders} if folders else {})


def try_consumer(
    build: ConsumerBuild, candidate: Version, python: Path, *, on_device: bool
) -> Iterator[Check]:
    """Build the consumer, and import it with `python`, whose environment has the candidate."""
    name = f"{build.label} built against {build.against}"
    boundary = boundary_between(build.project, build.against, candidate)
    try:
        build.wheel()
    except CompileError as error:
        if boundary:
            yield _kept_apart(name, build, candidate, "no longer compiles against it")
        elif build.against == candidate:
            yield Check(name, "failed", f"{error}\n{error.detail}")
        else:
            fix = f"fix it, or set tool.abipin.since in {build.consumer.folder / 'pyproject.toml'}"
            raise CompileError(str(error), fix, detail=error.detail) from None
        return
    with scratch_folder() as site:
        build.install(site)
        env = {"PYTHONPATH": str(site)}
        done = _import(build, python, env)
        if _lacks_a_third_package(build, done):
            raise build.not_set_up(done.last_line, done.log_tail())
        if boundary:
            outcome = "would import" if done.ok else f"would fail with {done.last_line}"
            yield _kept_apart(name, build, candidate, outcome)
            return
        check = _judged(name, build, candidate, done)
        yield check
        if on_device and build.consumer.device_test and check.status == "passed":
            if emulator := runner_for(build.cell.platform).emulator:
                yield Check(name + ON_DEVICE, "skipped", f"no device is reached under {emulator}")
                return
            command = [str(python), "-s", "-m", build.consumer.device_test]
            tested = run_foreign(command, timeout=DEVICE_TIMEOUT, env=env)
            yield _on_device(name + ON_DEVICE, tested)


def import_consumer(build: ConsumerBuild, python: Path) -> str | None:
    """Import a consumer that is installed for `python`; returns the error, if there is one."""
    return _error_of(_import(build, python, {}))


def _import(build: ConsumerBuild, python: Path, env: dict[str, str]) -> Finished:
    wheel, timeout = build.wheel(), build.project.provider.import_timeout
    modules = ", ".join(wheel.extension_modules or wheel.python_modules)
    command: Command = [python, "-s", "-c", f"import {modules}"]
    return runner_for(build.cell.platform).run(command, timeout=timeout, env=env)


def _lacks_a_third_package(build: ConsumerBuild, done: Finished) -> bool:
    """Whether an import failed for want of a module that the provider never offered it."""
    missing = re.match(r"ModuleNotFoundError: No module named '(\w+)", done.last_line)
    offered = {re.split(r"[/.]", path)[0] for path in build.provider.site_files}
    return not done.ok and missing is not None and missing[1] not in offered


def _error_of(done: Finished) -> str | None:
    if not done.ok:
        return done.last_line
    grown = re.search(rf"\w+Warning: .*{_GROWN_TYPE}.*", done.stderr)
    return grown[0] if grown else None


def _judged(name: str, build: ConsumerBuild, candidate: Version, done: Finished) -> Check:
    cause = _error_of(done)
    if cause is None:
        return Check(name, "passed", f"imports with {candidate}")
    for symbol in narrow_breaks(build.project, build.against, candidate):
        if _names(cause, symbol):
            return broke_as_declared(name, symbol, cause)
    return Check(name, "failed", cause) if done.ok else failure(name, done)


def _names(message: str, symbol: str) -> bool:
    """Whether Cython's error names the symbol, with a dot or with words after its module."""
    module, _, name = symbol.rpartition(".")
    words = re.findall(r"\w+(?:\.\w+)*", message)
    is_named = any(word == symbol or word.startswith(f"{symbol}.") for word in words)
    return is_named or (module in words and name in words)


def _kept_apart(name: str, build: ConsumerBuild, candidate: Version, outcome: str) -> Check:
    """Check that the pins, in conda's spelling and in pip's, refuse a pair across a boundary."""
    pins, span = run_exports(build.project, build.against), promise(build.project, build.against)
    if admits(pins[0], candidate) or candidate in SpecifierSet(span.pep440, prereleases=True):
        return Check(name, "failed", f"its pin {pins[0]} admits {candidate}, across a boundary")
    return Check(name, "passed", f"its pin {pins[0]} excludes {candidate}; it {outcome}")


def _on_device(name: str, done: Finished) -> Check:
    if done.ok or done.returncode == NO_DEVICE:
        said = done.stdout.strip().rpartition("\n")[2]
        return Check(name, "passed" if done.ok else "skipped", said)
    return failure(name, done)
