"""Whether a consumer's needs fit one provider release: Cython's import checks, made on paper."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from abipin.abi.needs import Need, Needs, is_under
from abipin.abi.snapshot import ExtensionType, Module, Snapshot
from abipin.abi.variants import families, unmet_extras
from abipin.findings import UNKNOWN, Finding, Severity, unknown

Verdict = Literal["ok", "risky", "fails", "unknown"]

TRY_CONFIRM = "try the pair with `abipin check --confirm`"

_REBUILD = "use a release in the range that fits, or rebuild the consumer against this one"
_SIZE_CHANGED = "size changed, may indicate binary incompatibility"


@dataclass(frozen=True)
class Fit:
    verdict: Verdict
    findings: tuple[Finding, ...]  # each one's `cause` is the error that a user would see


def import_packages(snapshots: Iterable[Snapshot]) -> tuple[str, ...]:
    """The top-level names that these releases of a provider install modules under."""
    names = set()
    for each in snapshots:
        names |= {name.partition(".")[0] for name in (*each.modules, *each.other_modules)}
        names.add(each.name.replace("-", "_"))  # for a release that has renamed its package
    return tuple(sorted(names))


def without_neighbours(
    taken: Needs, snapshots: Sequence[Snapshot], other_requirements: Sequence[str]
) -> Needs:
    """In a namespace package, `ns.extra` is not the provider's if `ns-extra` is required too."""
    shipped = {name for each in snapshots for name in (*each.modules, *each.other_modules)}

    def is_a_neighbours(module: str) -> bool:
        package = ".".join(module.split(".")[:2])
        named = package.replace(".", "-").replace("_", "-").lower()
        is_required = any(f"{name}-".startswith(f"{named}-") for name in other_requirements)
        return is_required and "." in package and not any(is_under(m, [package]) for m in shipped)

    kept = tuple(need for need in taken.needs if not is_a_neighbours(need.module))
    return replace(taken, needs=kept)


def fit(needs: Needs, snapshot: Snapshot, packages: Iterable[str] | None = None) -> Fit:
    """Judge the needs under the provider's import `packages`, by default the snapshot's."""
    held = needs.taken_from(import_packages([snapshot]) if packages is None else packages)
    taken = held.loaded_with(snapshot.version)
    judged = [(need, finding) for need in taken.needs for finding in _judge(need, snapshot)]
    findings = _of_any_variant(judged, taken.variants)
    findings += [
        unknown(each.module, f"cannot be read: {each.reason}", TRY_CONFIRM) for each in taken.unread
    ]
    if taken.variants != held.variants and verdict_of(findings) == "ok":
        findings += _refusal(taken, snapshot)
    # Two of the consumer's modules may want different things of one symbol; the worst is kept.
    by_symbol: dict[tuple[str | None, str | None], Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.blocks):
        by_symbol.setdefault((finding.module, finding.symbol), finding)
    return Fit(verdict_of(findings), tuple(by_symbol.values()))


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """What could not be checked may hide a failure, so it outweighs a warning."""
    findings = list(findings)
    if any(finding.blocks for finding in findings):
        return "fails"
    if any(finding.rule == UNKNOWN for finding in findings):
        return "unknown"
    return "risky" if any(finding.severity == "warning" for finding in findings) else "ok"


def _of_any_variant(judged: list[tuple[Need, Finding]], variants: Iterable[str]) -> list[Finding]:
    """The findings, unless the consumer has a variant without any, which it may choose."""
    users = {user for need, _ in judged for user in need.used_by}
    for family in families(variants) if users else ():
        for variant in family:
            others = [other for other in family if other != variant]
            if all(is_under(user, others) for user in users):
                cause = f"this variant fits, but not {', '.join(others)}"
                return [unknown(variant, f"{cause}, and it chooses when imported", TRY_CONFIRM)]
    return [finding for _, finding in judged]


def _refusal(taken: Needs, snapshot: Snapshot) -> Iterator[Finding]:
    """A package that chooses by version may enforce its extras' ranges, which no installer did."""
    if ranges := unmet_extras(taken.requires, snapshot.name, snapshot.version):
        cause = (
            f"its binaries fit, but it may refuse {snapshot.label} when it chooses a variant: "
            f"its extras ask for {' or '.join(ranges)}"
        )
        yield unknown(taken.variants[0], cause, TRY_CONFIRM)


def _judge(need: Need, snapshot: Snapshot) -> Iterator[Finding]:
    module = snapshot.modules.get(need.module)
    if module is None:
        yield _not_in_snapshot(need, snapshot)
    elif module.error:
        cause = f"{snapshot.label} could not be imported: {module.error}"
        yield unknown(need.module, cause, "give a snapshot saved where it imports")
    elif need.kind != "type":
        yield from _judge_capsule(need, module)
    elif need.symbol in module.types:
        yield from _judge_type(need, module.types[need.symbol])
    else:
        error = f"AttributeError: module '{need.module}' has no attribute '{need.symbol}'"
        yield _finding("type-missing", need, error, old=str(need.size))


def _not_in_snapshot(need: Need, snapshot: Snapshot) -> Finding:
    if snapshot.has_module(need.module):
        cause = f"{snapshot.label} has it, but it was not imported for the snapshot"
        return unknown(need.module, cause, TRY_CONFIRM)
    shipped = (*snapshot.modules, *snapshot.other_modules)
    parts = need.module.split(".")
    parents = (".".join(parts[:count]) for count in range(1, len(parts)))
    absent = (name for name in parents if not any(is_under(each, [name]) for each in shipped))
    error = f"ModuleNotFoundError: No module named '{next(absent, need.module)}'"
    return Finding("module-missing", "break", need.module, cause=error, fix=_REBUILD)


def _judge_capsule(need: Need, module: Module) -> Iterator[Finding]:
    if module.capsules is None:
        error = f"AttributeError: module '{need.module}' has no attribute '__pyx_capi__'"
        yield Finding("capi-missing", "break", need.module, cause=error, fix=_REBUILD)
        return
    name = need.alias if need.alias and need.alias in module.capsules else need.symbol
    offered = module.capsules.get(name)
    if offered is None:
        error = f"ImportError: {need.module} does not export expected C {need.kind} {name}"
        yield _finding("function-removed", need, error, old=need.signature)
    elif offered != need.signature:
        error = (
            f"TypeError: C {need.kind} {need.module}.{name} has wrong signature "
            f"(expected {need.signature}, got {offered})"
        )
        yield _finding("signature-changed", need, error, old=need.signature, new=offered)


def _judge_type(need: Need, offered: ExtensionType) -> Iterator[Finding]:
    expected = need.size or 0
    # The struct of a type with items ends in one item, and in padding up to its alignment.
    room = max(offered.itemsize, need.alignment) if offered.itemsize and need.alignment else 0
    text = (
        f"{need.module}.{need.symbol} {_SIZE_CHANGED}. "
        f"Expected {expected} from C header, got {offered.size} from PyObject"
    )
    sizes = (str(expected), str(offered.size))
    has_grown = offered.size > expected
    if offered.size + room < expected or (has_grown and need.check == "error"):
        yield _finding("type-size-changed", need, f"ValueError: {text}", *sizes)
    elif need.vtable and not offered.vtable:
        yield _finding("vtable-changed", need, "KeyError: '__pyx_vtable__'")
    elif has_grown and need.check == "warn":
        yield _finding("type-size-changed", need, f"RuntimeWarning: {text}", *sizes, "warning")


def _finding(
    rule: str,
    need: Need,
    error: str,
    old: str | None = None,
    new: str | None = None,
    severity: Severity = "break",
) -> Finding:
    return Finding(rule, severity, need.module, need.symbol, old, new, error, _REBUILD)
