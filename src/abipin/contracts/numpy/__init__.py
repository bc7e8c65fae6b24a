"""NumPy's C API: the ABI number and the API floor that `import_array` checks."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence

import msgspec

from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import Binary, ExplainsErrors, NumbersItsAbi, ReadsBinaries
from abipin.contracts.needs import Need, Needs, Unread
from abipin.contracts.numpy.terms import (
    ABI,
    ABI_OF_NUMPY_2,
    ABI_RULE,
    API,
    API_RULE,
    MODULE,
    OLD_LAYOUT,
)
from abipin.findings import REBUILD, TRY_CONFIRM, Finding, Severity, unknown
from abipin.packages.package import LocalPackage

_HEADER = re.compile(r"numpy/_?core/include/numpy/_numpyconfig\.h")
_REFUSAL = "{}: module compiled against {} version {:#x} but this version of numpy is {:#x}"
_ERRORS = {
    ABI_RULE: r"compiled against ABI version|_ARRAY_API not found|compiled using NumPy 1\.x",
    API_RULE: r"compiled against (NumPy C-)?API version",
}


class ArrayApi(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a package offers of NumPy's C API. The numbers are 0 where it has no header."""

    is_numpy: bool = False
    abi: int = 0
    api: int = 0


class Numpy(ReadsBinaries[ArrayApi], NumbersItsAbi[ArrayApi], ExplainsErrors[ArrayApi]):
    """The provider's numbers are read from its header, so it is never imported."""

    name = "numpy"
    version = 2
    offer_type = ArrayApi
    portable_rules = (ABI_RULE, API_RULE)
    decodes = reads_libraries = True

    def needs(self, binary: Binary) -> Needs:
        from abipin.contracts.numpy.reader import read_binary

        return read_binary(binary)

    def offers(self, package: LocalPackage, inspection: Inspection) -> ArrayApi:
        if MODULE not in package.python_modules:
            return ArrayApi()
        text = b"".join(data for _, data in package.read_files(_HEADER.fullmatch))
        found = dict(re.findall(rb"#define NPY_(ABI|API)_VERSION +(0x[0-9a-fA-F]+)", text))
        return ArrayApi(True, *(int(found.get(name, b"0"), 16) for name in (b"ABI", b"API")))

    def claim(self, need: Need, offer: ArrayApi, other_requirements: Collection[str]) -> int:
        return int(offer.is_numpy)

    def fit(self, need: Need, offer: ArrayApi) -> Iterator[Finding]:
        wanted, user = int(need.signature or "0", 16), ", ".join(need.used_by[:1])
        if not offer.is_numpy:
            if need.kind == ABI:
                cause = f"ModuleNotFoundError: No module named '{MODULE}'"
                yield Finding("module-missing", "break", MODULE, cause=cause, fix="install it")
        elif not (offer.abi and offer.api):
            yield unknown(
                MODULE, "its _numpyconfig.h, which has its numbers, is missing", TRY_CONFIRM
            )
        elif need.kind == API and wanted > offer.api:
            cause = _REFUSAL.format(user, "API", wanted, offer.api)
            yield _finding(API_RULE, "break", need, offer.api, cause)
        elif need.kind == ABI and not _accepts(wanted, offer.abi):
            cause = _REFUSAL.format(user, "ABI", wanted, offer.abi)
            yield _finding(ABI_RULE, "break", need, offer.abi, cause)
        elif need.kind == OLD_LAYOUT and offer.abi >= ABI_OF_NUMPY_2:
            cause = f"{user} imports, and may crash when called: its pybind11 knows only NumPy 1"
            yield _finding(ABI_RULE, "warning", need, offer.abi, cause)

    def fit_all(self, needs: Sequence[Need], offer: ArrayApi) -> Iterator[tuple[Need, Finding]]:
        on_demand = self.on_demand(needs)
        for need, finding in super().fit_all(needs, offer):
            if finding.rule == API_RULE and on_demand.issuperset(need.used_by):
                cause = (
                    f"it needs a later NumPy (API {need.signature}) than the package's other "
                    "modules, so it may be imported only where that is installed"
                )
                finding = unknown(need.used_by[0], cause, TRY_CONFIRM)
            yield need, finding

    def on_demand(self, needs: Sequence[Need]) -> set[str]:
        floors = {int(n.signature or "0", 16): n.used_by for n in needs if n.kind == API}
        usual = max(floors, key=lambda floor: len(floors[floor]), default=0)
        later = {user for floor in floors if floor > usual for user in floors[floor]}
        return later if later and 2 * len(later) <= len(floors[usual]) else set()

    def bounds(self, needs: Sequence[Need], findings: Sequence[Finding], version: str) -> list[str]:
        is_for_numpy_1 = any(
            need.kind == OLD_LAYOUT
            or (need.kind == ABI and int(need.signature or "0", 16) < ABI_OF_NUMPY_2)
            for need in needs
        )
        floors = [f">{version}"] if any(each.rule == API_RULE for each in findings) else []
        return [*floors, "<2"] if is_for_numpy_1 else floors

    def diff(self, old: ArrayApi, new: ArrayApi, private: bool) -> Iterable[Finding]:
        if not (old.abi and new.abi):
            return
        fix = "Rebuild the consumers, or keep them on the other side with a pin."
        if not _accepts(old.abi, new.abi):
            cause = "Every consumer of the C API fails in import_array."
            yield Finding(
                ABI_RULE, "break", MODULE, "NPY_ABI_VERSION", hex(old.abi), hex(new.abi), cause, fix
            )
        if new.api < old.api:
            cause = "Consumers that need the higher number fail in import_array."
            yield Finding(
                API_RULE, "break", MODULE, "NPY_API_VERSION", hex(old.api), hex(new.api), cause, fix
            )

    def may_use(self, unread: Unread, offer: ArrayApi) -> bool:
        return offer.is_numpy

    def is_empty(self, offer: ArrayApi) -> bool:
        return not offer.is_numpy

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        rules = (rule for rule, pattern in _ERRORS.items() if re.search(pattern, error))
        rule = next(rules, None) if MODULE in packages else None
        return Finding(rule, "break", MODULE, cause=error, fix=REBUILD) if rule else None

    def culprit(self, error: str) -> str | None:
        return MODULE if self.explain(error, Needs(), [MODULE]) else None


def _accepts(built_for: int, running: int) -> bool:
    """From NumPy 2 on, a module also takes every older ABI."""
    return running <= built_for if built_for >= ABI_OF_NUMPY_2 else running == built_for


def _finding(rule: str, severity: Severity, need: Need, offered: int, cause: str) -> Finding:
    return Finding(
        rule, severity, MODULE, need.symbol, need.signature, hex(offered), cause, REBUILD
    )
