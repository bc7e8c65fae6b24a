"""What is worth knowing of pairs that do not break. None of it changes a verdict."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from abipin.compat.hazards import NOT_COMPARED, is_hazard
from abipin.doctor.commands import install_command
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.pairs import Pair
from abipin.findings import Finding

PIN_NOT_MET = "pin-not-met"


def notes_on(pairs: Iterable[Pair], environment: InstalledEnvironment) -> Iterator[Finding]:
    for pair in pairs:
        consumer, provider = pair.package, pair.provider
        if provider is None or pair.fit.breaks:
            continue
        for each in pair.fit.findings:
            if each.rule == NOT_COMPARED or is_hazard(each):
                yield replace(each, cause=f"{consumer.label} with {provider.label}: {each.cause}")
        # A pin, or a patch to it, may know of a break that the binaries do not show.
        if pins := consumer.unmet_pins(provider, environment.python):
            fix = install_command(environment, provider, pins)
            cause = (
                f"{consumer.label} requires {', '.join(pins)}, and may fail with {provider.label} "
                f"for a reason that its binaries do not show; `{fix}` meets that"
            )
            yield Finding(PIN_NOT_MET, "info", None, cause=cause, fix=fix)
