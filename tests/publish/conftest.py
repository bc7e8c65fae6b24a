import os

import pytest

from abipin.publish import retry
from publish_support import Demo


@pytest.fixture
def demo(tmp_path, monkeypatch):
    """A project that sees no index, no cache and no credentials but its own."""
    for name in list(os.environ):
        if name.startswith(("TWINE_", "AWS_", "ACTIONS_ID_")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("ABIPIN_OFFLINE", "1")  # which still allows loopback
    monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setattr(retry, "DELAYS", (0.01,) * len(retry.DELAYS))
    return Demo(tmp_path / "dé mo")
