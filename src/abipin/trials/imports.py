"""Importing a built consumer beside a candidate, and judging what happens."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abipin.artifacts import archives
from abipin.config.consumers import NO_DEVICE
from abipin.config.promises import boundary_between, promise, run_exports
from abipin.files import scratch_folder
from abipin.manifest import Check
from abipin.process import Finished, run_foreign
from abipin.toolchain.environments import install_into
from abipin.trials.consumers import CompileError, ConsumerBuild
from abipin.trials.declared import narrow_breaks
from abipin.trials.outcomes import failure

DEVICE_TIMEOUT = 300
ON_DEVICE = ", on a device"
# Cython only warns of a type that has grown, and the consumer then reads past what it knows.
_GROWN_TYPE = "may indicate binary incompatibility"


def try_consumer(
    build: ConsumerBuild, candidate: Version, python: Path, *, on_device: bool
) -> Iterator[Check]:
    """`python` is the interpreter of an environment that holds the candidate."""
    name = f"{build.label} built against {build.against}"
    boundary = boundary_between(build.project, build.against, candidate)
    try:
        wheel = build.wheel()
    except CompileError as error:
        if boundary:
            yield _kept_apart(name, build, candidate, "no longer compiles against it")
        elif build.against == candidate:
            yield Check(name, "failed", f"{error}\n{error.detail}")
        else:
            fix = f"mend it, or set tool.abipin.since in {build.consumer.folder / 'pyproject.toml'}"
            raise CompileError(f"{error}; {fix}", error.detail) from None
        return
    with scratch_folder() as site:
        archives.unpack_site(wheel.path, site)
        install_into(site, python, build.consumer.requires)
        env = {"PYTHONPATH": str(site)}
        done = _import(build, python, env)
        if boundary:
            outcome = "would import" if done.ok else f"would fail with {done.last_line}"
            yield _kept_apart(name, build, candidate, outcome)
            return
        check = _judged(name, build, candidate, done)
        yield check
        if on_device and build.consumer.device_test and check.status == "passed":
            command = [str(python), "-s", "-m", build.consumer.device_test]
            tested = run_foreign(command, timeout=DEVICE_TIMEOUT, env=env)
            yield _on_device(name + ON_DEVICE, tested)


def import_consumer(build: ConsumerBuild, python: Path) -> str | None:
    """Import a consumer that is installed for `python`; returns the error, if there is one."""
    return _error_of(_import(build, python, {}))


def _import(build: ConsumerBuild, python: Path, env: dict[str, str]) -> Finished:
    wheel, timeout = build.wheel(), build.project.provider.import_timeout
    modules = ", ".join(wheel.extension_modules or wheel.python_modules)
    return run_foreign([python, "-s", "-c", f"import {modules}"], timeout=timeout, env=env)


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
            return Check(name, "skipped", f"it uses {symbol}, a declared narrow break: {cause}")
    return Check(name, "failed", cause) if done.ok else failure(name, done)


def _names(message: str, symbol: str) -> bool:
    """Cython's errors give a module and a name, with a dot or with words between them."""
    module, _, name = symbol.rpartition(".")
    words = re.findall(r"\w+(?:\.\w+)*", message)
    is_named = any(word == symbol or word.startswith(f"{symbol}.") for word in words)
    return is_named or (module in words and name in words)


def _kept_apart(name: str, build: ConsumerBuild, candidate: Version, outcome: str) -> Check:
    """Across a boundary the pins, in conda's spelling and in pip's, have to refuse the pair."""
    import rattler

    pins, span = run_exports(build.project, build.against), promise(build.project, build.against)
    admits = rattler.VersionSpec(span.conda).matches(rattler.Version(str(candidate)))
    if admits or SpecifierSet(span.pep440).contains(candidate, prereleases=True):
        return Check(name, "failed", f"its pin {pins[0]} admits {candidate}, across a boundary")
    return Check(name, "passed", f"its pin {pins[0]} excludes {candidate}; it {outcome}")


def _on_device(name: str, done: Finished) -> Check:
    if done.ok or done.returncode == NO_DEVICE:
        said = done.stdout.strip().rpartition("\n")[2]
        return Check(name, "passed" if done.ok else "skipped", said)
    return failure(name, done)
