"""What is worth knowing of pairs that do not break. None of it changes a verdict."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace
from packaging.utils import canonicalize_name

from abipin.compat.type_changes import is_noted_change
from abipin.doctor.commands import install_command
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.pairs import Pair
from abipin.findings import NOT_COMPARED, Finding
from abipin.packages.installed import InstalledPackage
from abipin.text import some_of

PIN_NOT_MET, FROM_SYSTEM = "pin-not-met", "from-system"


def notes_on(pairs: Iterable[Pair], environment: InstalledEnvironment) -> Iterator[Finding]:
    """The notes on pairs that do not break: types not compared, pins not met, the system's help."""
    for pair in pairs:
        consumer, provider = pair.package, pair.provider
        yield from (each for each in pair.fit.findings if each.rule == FROM_SYSTEM)
        if provider is None or pair.fit.breaks:
            continue
        for each in pair.fit.findings:
            if each.rule == NOT_COMPARED or is_noted_change(each):
                yield replace(each, cause=f"{consumer.label} with {provider.label}: {each.cause}")
        # A pin, or a patch to it, may know of a break that the binaries do not show.
        if pins := consumer.unmet_pins(provider):
            cause = (
                f"{consumer.label} requires {', '.join(pins)}, and may fail with {provider.label} "
                "for a reason that its binaries do not show"
            )
            if others := _others_requiring(provider, consumer, environment):
                fix = f"another {provider.name} has to suit {some_of(others)} too"
            else:
                fix = f"run: {install_command(environment, provider, pins)}"
            yield Finding(PIN_NOT_MET, "info", None, cause=f"{cause}; {fix}", fix=fix)


def _others_requiring(
    provider: InstalledPackage, consumer: InstalledPackage, environment: InstalledEnvironment
) -> list[str]:
    return [
        each.name
        for each in environment.packages
        if each is not consumer
        if canonicalize_name(provider.name) in each.pins().required
    ]
