"""Really loading an installed package's binaries, and joining that with its pairs' verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
from packaging.utils import canonicalize_name

from abipin.compat.judge import Fit
from abipin.confirm.blame import IMPORT_FAILS, Inquiry, inconclusive, reconciled
from abipin.confirm.loading import Load, LoadPlan, as_plug_ins, load
from abipin.contracts.needs import Needs, merge
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.notes import FROM_SYSTEM
from abipin.doctor.pairs import Pair
from abipin.findings import UNKNOWN, Finding
from abipin.packages.installed import InstalledPackage
from abipin.text import some_of
from abipin.toolchain.runners import runner_for


def confirmed_pairs(
    environment: InstalledEnvironment,
    package: InstalledPackage,
    variants: Sequence[str],
    pairs: Sequence[Pair],
) -> Iterator[Pair]:
    """The package's pairs after a real load, with a new one for a failure that none foresaw."""
    taken = [pair.taken.loaded_with(pair.fit.version) for pair in pairs]
    idle = {each for own in taken for each in variants if own.variants and each not in own.variants}
    whole = merge([*taken, Needs(variants=tuple(variants))]).without(idle)
    plan = LoadPlan.of(whole, package.extension_modules, all_variants=variants)
    if any(need.guard for pair in pairs if pair.fit.verdict != "ok" for need in pair.taken.needs):
        plan = plan.with_packages(package.main_modules)
    loads = (
        load(runner_for(package.platform), environment.executable, plan, environment.prefix)
        if plan.names
        else []
    )
    loads = as_plug_ins(loads, filter(None, (package, *(pair.provider for pair in pairs))))
    confirmed = []
    for pair, own in zip(pairs, taken, strict=True):
        if pair.provider is None:
            findings = _of_nobodys(pair, loads)
        else:
            own_plan = replace(plan, users=LoadPlan.of(own.without(idle), (), (), variants).users)
            findings = Inquiry(package, pair.provider, own, own_plan).findings(loads)
        real = Fit.of(pair.fit.provider, pair.fit.version, findings)
        # Names that were found stay found, though something else keeps a module from loading.
        is_silent = real.verdict == "unknown" and own.needs and not own.compiled.takes_any
        confirmed.append(pair if is_silent else replace(pair, fit=reconciled(pair.fit, real)))
    yield from confirmed
    if any(each.errors for each in loads) and all(
        each.fit.verdict != "fails" for each in confirmed
    ):
        paired = {pair.provider for pair in pairs}
        yield from _unforeseen(
            package, [e for e in environment.packages if e not in paired], plan, loads
        )


def _unforeseen(
    package: InstalledPackage,
    others: Sequence[InstalledPackage],
    plan: LoadPlan,
    loads: Sequence[Load],
) -> list[Pair]:
    """The pairs for failures that no pair explains: with a required package, or with none."""
    failed, required, found = [each for each in loads if each.errors], package.pins().required, []
    for other in others:
        if canonicalize_name(other.name) in required and other.binary_paths:
            inquiry = Inquiry(package, other, Needs(), plan)
            if findings := [finding for each in failed for finding in inquiry.blamed(each)]:
                found.append(
                    Pair(package, other, Needs(), _failure(other.name, other.version, findings))
                )
    first = next((each for each in failed if each.is_binary), None)
    # Where only a part fails, that may be an optional one.
    if found or first is None or len(failed) < len(loads):
        return found
    cause = f"{first.name}: {first.errors[-1]}"
    finding = Finding(IMPORT_FAILS, "break", first.name, cause=cause, fix="install it again")
    return [Pair(package, None, Needs(), _failure("", "", [finding]))]


def _of_nobodys(pair: Pair, loads: Sequence[Load]) -> list[Finding]:
    """What loading shows of the needs that no installed package was found to meet."""
    errors = [text for each in loads if each.name in pair.taken.users for text in each.errors]
    lacking = {need.module for need in pair.taken.needs}
    if not errors:
        found = [
            name for name in sorted(lacking) if any(each.took_from_host(name) for each in loads)
        ]
        cause = f"{pair.package.label} loads only because this machine has {some_of(found)}"
        note = Finding(FROM_SYSTEM, "info", None, cause=cause, fix="install its package")
        return [note] if found else []
    for each in pair.fit.findings:
        if (
            each.module in lacking
            and each.rule != UNKNOWN
            and any(each.module in text for text in errors)
        ):
            return [msgspec.structs.replace(each, severity="break")]
    return [inconclusive(errors[0])]


def _failure(name: str, version: str, findings: Sequence[Finding]) -> Fit:
    return replace(Fit.of(name, version, dict.fromkeys(findings)), confirmed="fails")
