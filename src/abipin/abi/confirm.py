"""Really importing a consumer with one provider release, in a throwaway environment."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import msgspec

from abipin.abi.candidates import TAKEN_FOR_GRANTED, Candidate
from abipin.abi.fit import Fit, verdict_of
from abipin.abi.needs import Needs, is_under
from abipin.abi.pins import declared_pins
from abipin.abi.shipped import library_names
from abipin.abi.snapshot import Snapshot
from abipin.abi.take import era_of, recorded_requirements
from abipin.abi.variants import families, imported_name, variant_of
from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.artifacts.cache import cache_root
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.findings import Finding, unknown
from abipin.process import run_foreign
from abipin.toolchain.conda import create_environment, python_in, python_specs
from abipin.toolchain.environments import run_uv, throwaway_environment

IMPORT_TIMEOUT = 300

_USUALLY_THERE = (TAKEN_FOR_GRANTED["setuptools"], TAKEN_FOR_GRANTED["packaging"])
_SCRIPT = Path(__file__).with_name("confirm_probe.py")
_NAME = r"(?P<module>[\w.]+)"
_DOTTED = rf"{_NAME}\.(?P<symbol>[^\s.]+)"
# The errors of Cython's import code.
_RULES = {
    "signature-changed": rf"C (function|variable) {_DOTTED} has wrong signature",
    "function-removed": rf"{_NAME} does not export expected C \w+ (?P<symbol>.+)",
    "capi-missing": rf"module '{_NAME}' has no attribute '__pyx_capi__'",
    "type-missing": rf"module '{_NAME}' has no attribute '(?P<symbol>\w+)'",
    "type-size-changed": rf"{_DOTTED} size changed, may indicate binary incompatibility",
    "module-missing": rf"No module named '{_NAME}'",
}
_ABSENT_MODULE = re.compile(rf"ModuleNotFoundError: No module named '{_NAME}'")
_ABSENT_SYMBOL = re.compile(r"ImportError: (?P<path>.+): undefined symbol: (?P<symbol>\w+)")
_RUNTIME_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")


class _Outcome(msgspec.Struct):
    errors: list[str]  # each failure's exception, and those that led to it
    warnings: list[str]
    failed: dict[str, list[str]] = {}  # the same errors, by the module that was being imported


def import_pair(
    consumer: Artifact, taken: Needs, candidate: Candidate, provider_names: Collection[str]
) -> Fit:
    """Import the consumer's modules that use the provider, ignoring its pin on the provider."""
    if isinstance(candidate.source, Snapshot):
        return _inconclusive("a snapshot cannot be installed")
    if not consumer.runs_here:
        return _inconclusive(f"{consumer.name} is built for {consumer.platform}")
    variants = [package for family in families(taken.variants) for package in family]
    taken = taken.loaded_with(candidate.version)
    users = taken.users or _top_modules(consumer)
    modules = sorted({imported_name(name, variants) for name in users})
    try:
        provider = candidate.source.fetch()
    except AbipinError as error:
        return _inconclusive(str(error))
    pair = _Pair(consumer, provider, candidate, provider_names)
    # As for a snapshot: the dependencies of the release's day, then today's, then conda's.
    ways = [pair.with_pip(date) for date in (*era_of(candidate.source.uploaded), None)]
    ways += [pair.with_conda()] if "conda" in (consumer.kind, provider.kind) else []
    for way in ways:
        try:
            with way as python:
                outcome = _import(python, modules)
            found = _judged(outcome, taken, variants, consumer, provider)
        except AbipinError as error:
            found = _inconclusive(str(error))
        if found.verdict != "unknown":
            break
    return found


class _Pair:
    def __init__(
        self, consumer: Artifact, provider: Artifact, candidate: Candidate, names: Collection[str]
    ) -> None:
        self._consumer, self._provider = consumer, provider
        self._python, self._channels = candidate.python, candidate.channels
        self._settings = candidate.settings
        self._left_out = {*names, consumer.name}

    @contextlib.contextmanager
    def with_pip(self, published_before: str | None) -> Iterator[Path]:
        """The two are unpacked by hand, so that no pin on the provider can stop or replace it."""
        wanted = [*self._settings.import_requirements, *filter(self._is_other, _USUALLY_THERE)]
        for artifact in (self._consumer, self._provider):
            wanted += [each for each in recorded_requirements(artifact) if self._is_other(each)]
        with throwaway_environment(self._python) as environment:
            try:  # with the provider, so that the others are versions that go with it
                environment.install(
                    [self._provider.path, *wanted], published_before=published_before
                )
            except AbipinError:
                environment.install(wanted, published_before=published_before)
                run_uv(["pip", "uninstall", "--python", environment.python, *self._left_out])
                archives.unpack_site(self._provider.path, environment.site_packages)
            archives.unpack_site(self._consumer.path, environment.site_packages)
            yield environment.python

    @contextlib.contextmanager
    def with_conda(self) -> Iterator[Path]:
        both = (self._consumer, self._provider)
        pins = [pin for each in both if each.kind == "conda" for pin in self._depends(each)]
        with scratch_folder(cache_root() / "scratch") as prefix:
            specs = [*python_specs(self._python), *pins]
            create_environment(prefix, specs, self._channels or self._settings.channels)
            site = next(prefix.glob("[Ll]ib/**/site-packages"))
            for artifact in both:
                archives.unpack_site(artifact.path, site)
                for member in archives.members(artifact.path):
                    if artifact.kind == "conda" and not member.site_path:
                        member.copy_to(prefix / member.name)
            yield python_in(prefix)

    def _depends(self, package: Artifact) -> list[str]:
        pins = declared_pins(package, self._python)
        return [p.text for p in pins if p.text in package.requires and p.name not in self._left_out]

    def _is_other(self, requirement: str) -> bool:
        name = re.split(r"[^\w.-]", requirement.strip())[0]
        return re.sub(r"[-_.]+", "-", name).lower() not in self._left_out


def _top_modules(consumer: Artifact) -> list[str]:
    return [*consumer.extension_modules] or [n for n in consumer.python_modules if "." not in n]


def _import(python: Path, modules: Sequence[str]) -> _Outcome:
    with scratch_folder() as folder:
        output = folder / "outcome"
        done = run_foreign([python, "-I", _SCRIPT, output, *modules], timeout=IMPORT_TIMEOUT)
        try:
            return msgspec.json.decode(output.read_bytes(), type=_Outcome)
        except (OSError, msgspec.DecodeError):
            return _Outcome([f"the importing process {done.ending}"], [])


def _judged(
    outcome: _Outcome, taken: Needs, variants: Sequence[str], consumer: Artifact, provider: Artifact
) -> Fit:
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
        if (found := _finding(text, taken, packages)) and found.rule == "type-size-changed"
    ]
    findings = tuple(dict.fromkeys((*errors, *warnings, *notes)))
    return Fit(verdict_of(findings), findings)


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


def _finding(text: str, taken: Needs, packages: Collection[str]) -> Finding | None:
    """The finding for one of Cython's errors about the provider."""
    fix = "use another release, or rebuild the consumer against this one"
    if "'__pyx_vtable__'" in text:
        return Finding("vtable-changed", "break", None, cause=text, fix=fix)
    for rule, pattern in _RULES.items():
        match = re.search(pattern, text)
        if not match or not is_under(match["module"], packages):
            continue
        module, symbol = match["module"], match.groupdict().get("symbol")
        # Python code raises these two as well, and what it needs is out of scope.
        if rule in ("module-missing", "type-missing") and not taken.unread:
            wanted = (n for n in taken.needs if is_under(n.module, [module]))
            if not any(symbol in (None, need.symbol) for need in wanted):
                return None
        return Finding(rule, "break", module, symbol, cause=text, fix=fix)
    return None


def _inconclusive(cause: str) -> Fit:
    fix = "mend that, or leave out --confirm"
    return Fit("unknown", (unknown(None, f"the real import could not tell: {cause}", fix),))
