"""Really loading an installed package's binaries, and joining that with its pairs' verdicts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
from packaging.utils import canonicalize_name

from abipin.compat.blame import IMPORT_FAILS, Inquiry, inconclusive, reconciled
from abipin.compat.loading import Load, LoadPlan, load
from abipin.compat.pair import Consumer, Fit
from abipin.contracts.needs import Needs, merge
from abipin.doctor.environment import InstalledEnvironment, InstalledPackage
from abipin.doctor.notes import FROM_SYSTEM
from abipin.doctor.pairs import Pair
from abipin.findings import UNKNOWN, Finding
from abipin.text import some_of
from abipin.toolchain.runners import runner_for


def confirmed_pairs(
    environment: InstalledEnvironment,
    package: InstalledPackage,
    consumer: Consumer,
    pairs: Sequence[Pair],
) -> Iterator[Pair]:
    """The package's pairs after a real load, with a new one for a failure that none foresaw."""
    taken = [pair.taken.loaded_with(pair.fit.version) for pair in pairs]
    variants = consumer.needs.variants
    idle = {each for own in taken for each in variants if own.variants and each not in own.variants}
    whole = merge([*taken, Needs(variants=variants)]).without(idle)
    plan = LoadPlan.of(whole, package.extension_modules, all_variants=variants)
    loads = (
        load(runner_for(package.platform), environment.executable, plan, environment.prefix)
        if plan.names
        else []
    )
    required, paired = consumer.others_than([]), {pair.provider for pair in pairs}
    failed = [each for each in loads if each.errors]
    is_explained = False
    for pair, own in zip(pairs, taken, strict=True):
        if pair.provider is None:
            findings = _of_nobodys(pair, loads)
        else:
            own_plan = replace(plan, users=LoadPlan.of(own.without(idle), (), (), variants).users)
            findings = Inquiry(package, pair.provider, own, own_plan).findings(loads)
        fit = reconciled(pair.fit, Fit.of(pair.fit.provider, pair.fit.version, findings))
        is_explained = is_explained or fit.verdict == "fails"
        yield replace(pair, fit=fit)
    for other in environment.packages if failed and not is_explained else ():
        if other not in paired and canonicalize_name(other.name) in required and other.binary_paths:
            inquiry = Inquiry(package, other, Needs(), plan)
            if findings := [found for each in failed for found in inquiry.blamed(each)]:
                is_explained = True
                yield Pair(
                    package, other, consumer, Needs(), _failure(other.name, other.version, findings)
                )
    # Where only a part fails, that may be an optional one.
    if (
        failed
        and not is_explained
        and len(failed) == len(loads)
        and any(e.is_binary for e in failed)
    ):
        first = next(each for each in failed if each.is_binary)
        cause = f"{first.name}: {first.errors[-1]}"
        found = Finding(IMPORT_FAILS, "break", first.name, cause=cause, fix="install it again")
        yield Pair(package, None, consumer, Needs(), _failure("its", "provider", [found]))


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
