"""Trials' results, kept in the cache so that an unchanged package is not tried twice."""

import re
from collections.abc import Callable

from abipin.cache import cache_get, cache_key, cache_put
from abipin.manifest import Check
from abipin.process import Finished

# Raise it when a trial starts to look at something more.
TRIALS_VERSION = 3


def tried_once(inputs: object, trial: Callable[[], list[Check]]) -> list[Check]:
    """Run a trial unless it has passed on these inputs. A failure may pass, so is not kept."""
    key = cache_key(TRIALS_VERSION, inputs)
    if (known := cache_get("trials", key, list[Check])) is not None:
        return known
    checks = trial()
    if all(check.status in ("passed", "skipped") for check in checks):
        cache_put("trials", key, checks)
    return checks


def failure(name: str, done: Finished) -> Check:
    """A failed check, whose detail is the cause, then the command and the end of its output."""
    cause = done.last_line if done.returncode > 0 else f"the command {done.ending}"
    return Check(name, "failed", f"{cause}\n{done.log_tail()}")


def broke_as_declared(name: str, symbol: str, cause: str) -> Check:
    """The check of a consumer that fails on a symbol of a declared narrow break."""
    return Check(name, "skipped", f"it uses {symbol}, a declared narrow break: {cause}")


def declared_symbol(check: Check) -> str | None:
    """The symbol of a check that `broke_as_declared` made."""
    found = re.match(r"it uses (.+?), a declared narrow break: ", check.detail)
    return found[1] if found else None
