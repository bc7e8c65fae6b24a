"""Whose a need is. A library has a name to tell by; a symbol without a version has only clues."""

from collections.abc import Collection, Sequence

from abipin.contracts.capabilities import Confidence
from abipin.contracts.native import names
from abipin.contracts.native.needs import LIBRARY
from abipin.contracts.native.offer import Libraries, Library
from abipin.contracts.needs import Need

ON_THE_PATH, SHIPPED, ALIKE, NAMESAKE = 4, 3, 2, 1


def claim(need: Need, offer: Libraries, other_requirements: Collection[str]) -> int:
    """How surely a library or a symbol is needed of this provider; 0 if it is not."""
    if need.module:
        return _claim_library(need, offer, other_requirements)
    if not any(each.defines(need.symbol, None) for each in offer.global_scope(need)):
        return 0
    # A library often exports what it has linked statically.
    return 0 if names.points_to(need.symbol, _foreign(need, offer)) else SHIPPED


def _claim_library(need: Need, offer: Libraries, other_requirements: Collection[str]) -> int:
    if offer.has(need.module):
        return ON_THE_PATH if offer.find(need.module, need.folders or ("",)) else SHIPPED
    if offer.alike(need.module):
        return ALIKE
    if offer.has_modules or not names.is_named_after(offer.package, need.module):
        return 0
    if offer.libraries and offer.package.removeprefix("lib") != names.stem(need.module):
        return 0  # a word in common says too little of a package that has other libraries
    is_anothers = any(names.is_named_after(each, need.module) for each in other_requirements)
    return 0 if is_anothers else NAMESAKE


def may_claim(need: Need, offer: Libraries) -> bool:
    """Whether another release of the provider may show that the need is on it."""
    if need.module:
        is_of_libraries = any(not each.is_private for each in offer.libraries)
        return need.kind == LIBRARY and (is_of_libraries or not offer.has_modules)
    is_linked = bool(need.libraries and offer.scope(need))
    return is_linked or _looks_like(need, offer.global_scope(need))


def presume(need: Need, offers: Sequence[Libraries], confidence: Confidence) -> bool | None:
    """Guess whether a symbol that no release exports was expected of this provider.

    `offers` are those of the releases that were read. None means that it cannot be told.
    """
    # A plug-in takes from its host, and from the libraries that it links to itself.
    indirect = need.loading.indirect if need.loading else ()
    linked = tuple(name for name in need.libraries if name not in indirect)
    offer = next((each for each in offers if each.loaded_with(linked)), None)
    if need.module or offer is None or names.is_of_the_runtime(need.symbol):
        return False
    foreign, scope = _foreign(need, offer), offer.loaded_with(linked)
    if names.points_to(need.symbol, foreign):
        return False
    is_alike = _looks_like(need, scope)
    exported = sum(each.export_count for each in scope)
    is_unlike = not is_alike and names.is_unlike(need.symbol, (), exported)
    if not foreign and not is_unlike:
        return True
    if confidence == "strong":
        return False
    if not foreign:  # so only the program that loads it could have the symbol
        return None
    return False if is_unlike or (confidence == "weak" and not is_alike) else None


def _foreign(need: Need, offer: Libraries) -> list[str]:
    return [name for name in need.libraries if not (offer.has(name) or offer.alike(name))]


def _looks_like(need: Need, scope: Sequence[Library]) -> bool:
    family = names.family(need.symbol)
    return any(family in each.families for each in scope)
