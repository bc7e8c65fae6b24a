"""What is worth knowing of pairs that fit. None of it changes a verdict."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from abipin.compat.declared import DeclaredPin
from abipin.compat.hazards import NOT_COMPARED, is_hazard
from abipin.doctor.environment import InstalledPackage
from abipin.doctor.pairs import Pair
from abipin.findings import Finding
from abipin.specs import why_invalid
from abipin.versions import version_or_none

PIN_NOT_MET = "pin-not-met"


def notes_on(pairs: Iterable[Pair], python: str) -> Iterator[Finding]:
    for pair in pairs:
        if pair.provider is None or pair.fit.verdict != "ok":
            continue
        for each in pair.fit.findings:
            if each.rule == NOT_COMPARED or is_hazard(each):
                cause = f"{pair.package.label} with {pair.provider.label}: {each.cause}"
                yield replace(each, cause=cause)
        yield from _unmet_pins(pair.package, pair.provider, python)


def _unmet_pins(
    consumer: InstalledPackage, provider: InstalledPackage, python: str
) -> Iterator[Finding]:
    """A pin, or a patch to it, may know of a break that the binaries do not show."""
    if consumer.depends is None:
        requirements = consumer.requirements(python)
        pins = [DeclaredPin("wheel", f"{each.name}{each.specifier}") for each in requirements]
    else:
        pins = [DeclaredPin("conda", text) for text in consumer.depends]
    for pin in pins if version_or_none(provider.version) else ():
        if pin.name != canonicalize_name(provider.name):
            continue
        if not (pin.kind == "conda" and why_invalid(pin.text)) and not pin.admits(provider.version):
            cause = f"{consumer.label} loads with {provider.label}, but requires {pin.text}"
            yield Finding(PIN_NOT_MET, "info", None, cause=cause, fix="install what it requires")
