"""Trials' results, kept in the cache so that an unchanged package is not tried twice."""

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
