"""Really importing a consumer with one provider release, in a throwaway environment."""

import dataclasses
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import msgspec

from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.binary.image import library_names
from abipin.compat.pair import Fit
from abipin.compat.snapshots import TAKEN_FOR_GRANTED, Candidate, saved_path
from abipin.contracts import CONTRACTS
from abipin.contracts.needs import Needs, families, imported_name, is_under, variant_of
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.findings import Finding, unknown, verdict_of
from abipin.platforms import NOARCH, host_python
from abipin.toolchain.installs import installers, platform_of
from abipin.toolchain.runners import Runner, runner_for

IMPORT_TIMEOUT = 300

_USUALLY_THERE = (TAKEN_FOR_GRANTED["setuptools"], TAKEN_FOR_GRANTED["packaging"])
_SCRIPT = Path(__file__).with_name("confirm_probe.py")
_NAME = r"(?P<module>[\w.]+)"
_ABSENT_MODULE = re.compile(rf"ModuleNotFoundError: No module named '{_NAME}'")
_ABSENT_SYMBOL = re.compile(r"ImportError: (?P<path>.+): undefined symbol: (?P<symbol>\w+)")
_RUNTIME_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


class _ImportOutcome(msgspec.Struct):
    errors: list[str]  # each failure's exception, and those that led to it
    warnings: list[str]
    failed: dict[str, list[str]] = {}  # the same errors, by the module that was being imported


def import_pair(consumer: Artifact, taken: Needs, candidate: Candidate) -> Fit:
    """Import the consumer's modules that use the provider, ignoring its pin on the provider."""
    try:
        findings = _findings(consumer, taken, candidate)
    except AbipinError as error:
        findings = _inconclusive(str(error))
    return Fit.of(candidate.name, candidate.version, findings)


def _findings(consumer: Artifact, taken: Needs, candidate: Candidate) -> list[Finding]:
    file, settings = candidate.files[0], candidate.settings
    if saved_path(file):
        return _inconclusive("a snapshot cannot be installed")
    variants = [package for family in families(taken.variants) for package in family]
    taken = taken.loaded_with(candidate.version)
    modules = sorted({imported_name(n, variants) for n in taken.users or _top_modules(consumer)})
    provider, python = file.fetch(), candidate.python or file.python or host_python()
    if len({consumer.platform, provider.platform} - {NOARCH}) > 1:
        return _inconclusive(f"{consumer.name} is built for {consumer.platform}")
    runner = runner_for(platform_of([provider, consumer]))
    requirements = (*settings.import_requirements, *_USUALLY_THERE)
    settings = dataclasses.replace(settings, import_requirements=requirements)
    for install in installers(
        [provider, consumer], python, settings, candidate.channels, file.uploaded
    ):
        try:
            with install() as interpreter:
                outcome = _import(runner, interpreter, modules)
            findings = _judged(outcome, taken, variants, consumer, provider)
        except AbipinError as error:
            findings = _inconclusive(str(error))
        if verdict_of(findings) != "unknown":
            break
    return findings


def _top_modules(consumer: Artifact) -> list[str]:
    return [*consumer.extension_modules] or [n for n in consumer.python_modules if "." not in n]


def _import(runner: Runner, python: Path, modules: Sequence[str]) -> _ImportOutcome:
    with scratch_folder() as folder:
        output = folder / "outcome"
        done = runner.attempt([python, "-I", _SCRIPT, output, *modules], timeout=IMPORT_TIMEOUT)
        if fault := runner.fault(done):
            raise runner.error(fault, done)
        try:
            return msgspec.json.decode(output.read_bytes(), type=_ImportOutcome)
        except (OSError, msgspec.DecodeError):
            return _ImportOutcome([f"the importing process {done.ending}"], [])


def _judged(
    outcome: _ImportOutcome,
    taken: Needs,
    variants: Sequence[str],
    consumer: Artifact,
    provider: Artifact,
) -> list[Finding]:
    shipped = (*provider.extension_modules, *provider.python_modules)
    packages = {name.partition(".")[0] for name in (*shipped, *(n.module for n in taken.needs))}
    errors = [found for text in outcome.errors if (found := _finding(text, taken, packages))]
    notes = []
    if outcome.errors and not errors:
        if not outcome.failed:
            return _inconclusive(outcome.errors[0])
        for module, chain in outcome.failed.items():
            cause = re.sub(r"\S*site-packages[/\\]", "", chain[0])
            is_covered = _is_covered(module, outcome.failed, taken, variants)
            if not (is_covered and all(_is_unrelated(text, consumer, packages) for text in chain)):
                return _inconclusive(cause)
            cause = f"{module} did not import, but modules that did have all its needs: {cause}"
            fix = "install or import what it lacks, if you use it"
            notes.append(Finding("module-not-imported", "info", module, cause=cause, fix=fix))
    warnings = [
        msgspec.structs.replace(found, severity="warning")
        for text in outcome.warnings
        if (found := _finding(text, taken, packages))
    ]
    return list(dict.fromkeys((*errors, *warnings, *notes)))


def _finding(error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
    explained = (contract.explain(error, taken, packages) for contract in CONTRACTS)
    return next(filter(None, explained), None)


def _is_covered(
    module: str, failed: Collection[str], taken: Needs, variants: Sequence[str]
) -> bool:
    """Whether the module has needs on the provider, and modules that did import have them all."""
    builds = {name for name in taken.users if imported_name(name, variants) == module}
    if not builds or any(each.module in builds for each in taken.unread):
        return False
    return all(
        any(
            imported_name(other, variants) not in failed
            and variant_of(other, variants) in (None, variant_of(build, variants))
            for other in need.used_by
        )
        for need in taken.needs
        for build in builds.intersection(need.used_by)
    )


def _is_unrelated(error: str, consumer: Artifact, packages: Collection[str]) -> bool:
    """Whether the error is known not to be the provider's doing. Most errors do not tell."""
    if absent := _ABSENT_MODULE.fullmatch(error):
        return not is_under(absent["module"], packages)
    absent = _ABSENT_SYMBOL.fullmatch(error)
    if not absent or any(name.lower() in absent["symbol"].lower() for name in packages):
        return False
    # Any library that the module links to may be the provider's, or come with it. One that links
    # to none expects the symbol of whatever has been loaded before it.
    for member in archives.members(consumer.path):
        if member.site_path and absent["path"].endswith(f"site-packages/{member.site_path}"):
            return all(map(_RUNTIME_LIBRARY.match, library_names(member.read())))
    return False


def _inconclusive(cause: str) -> list[Finding]:
    fix = "fix that, or leave out --confirm"
    return [unknown(None, f"the real import could not tell: {cause}", fix)]
