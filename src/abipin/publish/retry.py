"""Trying a request again when the fault may pass."""

import time
from collections.abc import Callable
from typing import TypeVar

from abipin.errors import AbipinError, NetworkError

Result = TypeVar("Result")

DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)
MAX_RETRY_AFTER = 60.0
MAX_CAUSE_CHARACTERS = 200


class RequestFailed(Exception):
    """`status` is None where no answer came, or the client does not tell it."""

    def __init__(self, cause: str, status: int | None = None, retry_after: str = "") -> None:
        super().__init__(" ".join(cause.split())[:MAX_CAUSE_CHARACTERS])
        self.status = status
        self.wait = min(float(retry_after), MAX_RETRY_AFTER) if retry_after.isdecimal() else 0.0

    @property
    def may_pass(self) -> bool:
        return self.status is None or self.status in (408, 429) or self.status >= 500


def with_retries(request: Callable[[], Result], what: str, login: str) -> Result:
    """`what` is like "uploading x to y", and `login` names the variables that hold credentials."""
    delays = iter(DELAYS)
    while True:
        try:
            return request()
        except RequestFailed as failure:
            if not failure.may_pass:
                suspect = login if failure.status in (401, 403) else "the destination's settings"
                raise AbipinError(f"{what} was refused ({failure}); check {suspect}") from None
            if (delay := next(delays, None)) is None:
                raise NetworkError(
                    f"{what} failed {len(DELAYS) + 1} times ({failure}); check the server and "
                    f"{login}, then run the command again"
                ) from None
            time.sleep(max(delay, failure.wait))
