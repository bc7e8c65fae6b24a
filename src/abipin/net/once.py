"""The user's settings are read once for each command, or call of the API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

_calls = [0]


def environment_key() -> object:
    """What settings that have been read are valid for."""
    return _calls[0], tuple(os.environ.items())


@contextmanager
def fresh_settings() -> Iterator[None]:
    """Read the settings again, and afterwards take back what was exported for other programs."""
    _calls[0] += 1
    before = dict(os.environ)
    try:
        yield
    finally:
        for name in [
            each for each in os.environ if each.upper().endswith(("_PROXY", "SSL_CERT_FILE"))
        ]:
            if name in before:
                os.environ[name] = before[name]
            else:
                del os.environ[name]
