"""Trials' results, kept in the cache so that an unchanged package is not tried twice."""

from collections.abc import Callable

from abipin.cache import cache_get, cache_key, cache_put
from abipin.manifest import Check
from abipin.process import Finished

# Raise it when a trial starts to look at something more.
TRIALS_VERSION = 2


def tried_once(inputs: object, trial: Callable[[], list[Check]]) -> list[Check]:
    """A failure or a warning is not kept: its cause may lie outside `inputs`, and may pass."""
    key = cache_key(TRIALS_VERSION, inputs)
    if (known := cache_get("trials", key, list[Check])) is not None:
        return known
    checks = trial()
    if all(check.status in ("passed", "skipped") for check in checks):
        cache_put("trials", key, checks)
    return checks


def failure(name: str, done: Finished) -> Check:
    """The detail's first line is the cause; the command and the end of its output follow."""
    cause = done.last_line if done.returncode > 0 else f"the command {done.ending}"
    return Check(name, "failed", f"{cause}\n{done.log_tail()}")
