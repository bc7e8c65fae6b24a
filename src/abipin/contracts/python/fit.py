"""Whether a release has the names that a consumer's source takes."""

import re
from collections.abc import Collection, Iterator, Sequence

from packaging.specifiers import SpecifierSet

from abipin.contracts.needs import Guard, Need
from abipin.contracts.python.lookup import Found, is_shared, look_up
from abipin.contracts.python.model import ATTRIBUTE, HOLDS, IMPORT_IF_THERE, RAISED, Names, top_of
from abipin.findings import TRY_CONFIRM, Finding, unknown
from abipin.packages.modules import absent_modules, is_named_after, is_private, prefixes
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
    if found.presence == "there" or (found.holder and not found.name):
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
    """The needs that are reached, and that the files leave open.

    A lost name is among them if the release is installed, or the way to it has premises.
    """
    found = []
    for need in (each for each in needs if _is_reached(each, offer)):
        presence = look_up(need.module, need.symbol, offer).presence
        if presence == "open" or (presence == "lost" and (is_installed or need.premises)):
            found.append(need)
    return found


def in_compiled_module(need: Need, offer: Names) -> str | None:
    """The compiled module that a need ends in, if it is reached."""
    holder = look_up(need.module, need.symbol, offer).holder
    is_compiled = holder in offer.modules and offer.modules[holder].is_compiled
    return holder if is_compiled and _is_reached(need, offer) else None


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
            yield need, unknown(need.dotted, _doubt(need, offer), TRY_CONFIRM)


def _doubt(need: Need, offer: Names) -> str:
    if (answer := offer.answers.get(need.dotted, "")).startswith(RAISED):
        return f"its module did not import: {answer.removeprefix(RAISED)}"
    if premises := [each.text for each in need.premises if each.text not in offer.answers]:
        return f"it is needed if {premises[0]}, and that package could not be imported to ask"
    if look_up(need.module, need.symbol, offer).dotted in offer.broken:
        return "its module seems not to import, and the provider could not be imported to ask"
    return "it may be made at run time, and the provider could not be imported to ask"


def explain(error: str, needs: Sequence[Need]) -> Finding | None:
    """The finding for a real error, if that is about a need which nothing makes up for."""
    if not (lost := _LOST.match(error)):
        return None
    module = lost["module"] or lost["holder"] or lost["absent"]
    found = Found("lost", module, lost["name"] or lost["attribute"] or "")
    sure = (need for need in needs if not (need.is_partial or need.premises))
    plain = (need for need in sure if need.guard and not need.guard.otherwise)
    need = next((each for each in plain if found.dotted in prefixes(each.dotted)), None)
    return _finding(need, found, lost[0]) if need else None


def _is_reached(need: Need, offer: Names) -> bool:
    """Whether the consumer may come to a need with this release."""
    if any(offer.answers.get(each.text, HOLDS) != HOLDS for each in need.premises):
        return False
    if not (need.guard and need.guard.versions):
        return True
    version = version_or_none(offer.version)
    return version is not None and SpecifierSet(need.guard.versions).contains(version, True)


def _error(need: Need, offer: Names) -> str | None:
    """The error that a need gives: empty if it is met, and None if that is not known."""
    found = look_up(need.module, need.symbol, offer)
    error: str | None
    answer = offer.answers.get(need.dotted)
    if answer is not None and not (found.presence == "lost" and answer.startswith(RAISED)):
        error = _answered(answer, found, offer)
    elif found.presence != "lost":
        error = "" if found.presence == "there" else None
    elif _is_of_a_module(need, found):
        error = f"ModuleNotFoundError: No module named '{found.dotted}'"
    elif need.kind == ATTRIBUTE:
        error = f"AttributeError: module '{found.holder}' has no attribute '{found.name}'"
    else:
        error = f"ImportError: cannot import name '{found.name}' from '{found.holder}'"
    is_forgiven = need.kind == IMPORT_IF_THERE and (error or "").startswith("ModuleNotFoundError")
    if is_forgiven or error == "":
        return ""
    return error if all(each.text in offer.answers for each in need.premises) else None


def _answered(answer: str, found: Found, offer: Names) -> str | None:
    """The error by the probe's answer. A module may have raised for want of something here."""
    if not answer.startswith(RAISED):
        return answer
    error = answer.removeprefix(RAISED)
    lacks_another = any(top_of(name) != top_of(found.holder) for name in absent_modules(error))
    if found.dotted in offer.broken and not lacks_another:
        return error
    return "" if found.presence == "there" and not is_private(found.holder) else None


def _is_of_a_module(need: Need, found: Found) -> bool:
    return len(found.dotted) <= len(need.module)


def _finding(need: Need, found: Found, error: str) -> Finding:
    rule, module, symbol = "name-missing", found.holder, found.name or None
    if error.startswith("ModuleNotFoundError"):
        rule, module, symbol = "module-missing", found.dotted, None
    elif not found.name:  # the module is there, and raises
        error = f"{module} does not import: {error}"
    if need.is_partial:
        cause = f"the module {need.used_by[0]} does not import: {error}"
        return Finding(rule, "warning", module, symbol, cause=cause, fix=_FIX)
    if need.guard and need.guard.is_of_command:
        error = f"its command in {top_of(need.used_by[0])} does not start: {error}"
    return Finding(rule, "break", module, symbol, cause=error, fix=_FIX)
