"""Whether a release has the names that a consumer's source takes."""

import re
from collections.abc import Collection, Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abipin.contracts.needs import Guard, Need
from abipin.contracts.python.lookup import Found, is_shared, look_up
from abipin.contracts.python.model import ATTRIBUTE, IMPORT_IF_THERE, Names, top_of
from abipin.findings import TRY_CONFIRM, Finding, unknown
from abipin.packages.modules import is_named_after, prefixes
from abipin.versions import version_or_none

_FIX = "use a release in the range that fits, or a later release of the consumer"
_LOST = re.compile(
    r"(?:ImportError: cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"
    r"|AttributeError: module '(?P<holder>[\w.]+)' has no attribute '(?P<attribute>\w+)'"
    r"|ModuleNotFoundError: No module named '(?P<absent>[\w.]+)')"
)


def claim(need: Need, offer: Names, other_requirements: Collection[str]) -> int:
    """How surely a need is on this provider: the deeper it leads into it, the surer."""
    found = look_up(need.module, need.symbol, offer)
    rank = 2 * len(found.holder.split("."))
    if found.presence == "there":
        return rank + 1 if found.holder in offer.modules else 0
    if not found.holder or is_named_after(found.dotted, [*other_requirements, *offer.requires]):
        return 0
    if not is_shared(found.holder, offer):
        return rank
    is_special = found.name.startswith("__")  # so it is no module of another distribution
    return (
        rank if is_special and (found.holder in offer.modules or found.name in offer.patched) else 0
    )


def may_have_lost(need: Need, offer: Names, other_requirements: Collection[str]) -> bool:
    """Whether the provider may have had, in another release, a module that it does not claim."""
    found = look_up(need.module, need.symbol, offer)
    if not found.name or is_named_after(found.dotted, [*other_requirements, *offer.requires]):
        return False
    return bool(found.holder) or need.guard == Guard()


def questions(needs: Sequence[Need], offer: Names, is_installed: bool) -> list[Need]:
    """The needs that are reached, and that the files leave open or an installed release lacks."""
    asked = ("open", "lost") if is_installed else ("open",)
    reached = (need for need in needs if _is_reached(need, offer))
    return [need for need in reached if look_up(need.module, need.symbol, offer).presence in asked]


def fit_all(needs: Sequence[Need], offer: Names) -> Iterator[tuple[Need, Finding]]:
    """A finding for each need that is reached and not met, unless another way works."""
    if needs and not offer.modules:
        cause = "the release has no module of its own, so its names could not be looked up"
        yield needs[0], unknown(None, cause, "name the package that has the modules")
        return
    errors = {need: _error(need, offer) for need in needs if _is_reached(need, offer)}
    failing = {need.dotted for need, error in errors.items() if error != ""}
    lost = {need.dotted for need, error in errors.items() if error}
    for need, error in errors.items():
        ways = need.guard.otherwise if need.guard else ()
        if error == "" or any(map(failing.isdisjoint, ways)):
            continue
        if error and not any(map(lost.isdisjoint, ways)):
            yield need, _finding(need, look_up(need.module, need.symbol, offer), error)
        elif error is None:
            cause = "it may be made at run time, and the provider could not be imported to ask"
            yield need, unknown(need.dotted, cause, TRY_CONFIRM)


def explain(error: str, needs: Sequence[Need]) -> Finding | None:
    """The finding for a real error, if that is about a need which nothing makes up for."""
    if not (lost := _LOST.match(error)):
        return None
    module = lost["module"] or lost["holder"] or lost["absent"]
    found = Found("lost", module, lost["name"] or lost["attribute"] or "")
    plain = (need for need in needs if need.guard and not (need.guard.otherwise or need.is_partial))
    need = next((each for each in plain if found.dotted in prefixes(each.dotted)), None)
    return _finding(need, found, lost[0]) if need else None


def _is_reached(need: Need, offer: Names) -> bool:
    if not (need.guard and need.guard.versions):
        return True
    version = version_or_none(offer.version)
    return version is not None and SpecifierSet(need.guard.versions).contains(version, True)


def _error(need: Need, offer: Names) -> str | None:
    """The error that a need gives: empty if it is met, and None if that is not known."""
    found = look_up(need.module, need.symbol, offer)
    error: str | None
    if found.presence == "there":
        error = ""
    elif found.presence == "open" or need.dotted in offer.answers:
        error = offer.answers.get(need.dotted)
    elif _is_of_a_module(need, found):
        error = f"ModuleNotFoundError: No module named '{found.dotted}'"
    elif need.kind == ATTRIBUTE:
        error = f"AttributeError: module '{found.holder}' has no attribute '{found.name}'"
    else:
        error = f"ImportError: cannot import name '{found.name}' from '{found.holder}'"
    is_forgiven = need.kind == IMPORT_IF_THERE and (error or "").startswith("ModuleNotFoundError")
    return "" if is_forgiven else error


def _is_of_a_module(need: Need, found: Found) -> bool:
    return len(found.dotted) <= len(need.module)


def _finding(need: Need, found: Found, error: str) -> Finding:
    rule, module, symbol = "name-missing", found.holder, found.name or None
    if error.startswith("ModuleNotFoundError"):
        rule, module, symbol = "module-missing", found.dotted, None
    if need.is_partial:
        cause = f"the module {need.used_by[0]} does not import: {error}"
        return Finding(rule, "warning", module, symbol, cause=cause, fix=_FIX)
    if need.guard and need.guard.is_of_command:
        error = f"its command in {top_of(need.used_by[0])} does not start: {error}"
    return Finding(rule, "break", module, symbol, cause=error, fix=_FIX)
