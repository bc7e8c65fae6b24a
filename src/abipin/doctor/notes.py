"""What is worth knowing of pairs that do not break. None of it changes a verdict."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from abipin.compat.type_changes import is_noted_change
from abipin.doctor.pairs import Pair
from abipin.findings import NOT_COMPARED, Finding

FROM_SYSTEM = "from-system"


def notes_on(pairs: Iterable[Pair]) -> Iterator[Finding]:
    """The notes on pairs that do not break: types not compared, and the system's help."""
    for pair in pairs:
        consumer, provider = pair.package, pair.provider
        yield from (each for each in pair.fit.findings if each.rule == FROM_SYSTEM)
        if provider is None or pair.fit.breaks:
            continue
        for each in pair.fit.findings:
            if each.rule == NOT_COMPARED or is_noted_change(each):
                yield replace(each, cause=f"{consumer.label} with {provider.label}: {each.cause}")
