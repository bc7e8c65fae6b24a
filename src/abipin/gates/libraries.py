"""A public library that would not load: it needs a symbol or a library that nothing gives it."""

from collections.abc import Iterator

from msgspec.structs import replace

from abipin.contracts import chosen
from abipin.contracts.native import Native
from abipin.contracts.native.offer import Libraries
from abipin.contracts.native.own_needs import SYMBOL_MISSING, faults_of_public, undefined_in
from abipin.findings import Finding
from abipin.gates.candidate import GateInput

RULE = SYMBOL_MISSING


def check(candidate: GateInput) -> Iterator[Finding]:
    """A finding for each thing that the loader would not find for one of the libraries."""
    is_asked = any(isinstance(each, Native) for each in chosen(candidate.project.contracts))
    offer = Native().load(candidate.snapshot) if is_asked else None
    if offer is None:
        return
    found = list(faults_of_public(offer))
    for each in _defined_nowhere(offer):
        # A package that it requires may have loaded the symbol for all to see.
        is_alone = candidate.file is not None and not candidate.file.fetch().requires
        found.append(each if is_alone else replace(each, severity="warning"))
    yield from (replace(each, cause=f"{each.cause}.") for each in found)


def _defined_nowhere(offer: Libraries) -> Iterator[Finding]:
    """The symbols that a public library leaves to whatever loads it."""
    for library in offer.libraries:
        if library.soname and not (library.is_private or library.is_internal):
            for each in library.undefined:
                if not each.library and not offer.binds(each.name, None, offer.libraries):
                    yield undefined_in(library, each)
