"""pip's settings are read as pip reads them, once for each call."""

import os

import pytest

import abipin
from abipin.channel.index import index_channel
from abipin.errors import AbipinError
from abipin.net.once import fresh_settings
from abipin.net.pip_config import pip_settings
from support.packages import add_conda

pytestmark = pytest.mark.usefixtures("isolated_env")
INDEX = "http://127.0.0.1:1/simple"


@pytest.mark.parametrize("value", ["y", "YES", "t", "True", "on", "1", "n", "No", "f", "off", "0"])
def test_a_boolean(value, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", INDEX)
    monkeypatch.setenv("PIP_NO_INDEX", value)
    is_true = value.lower() in ("y", "yes", "t", "true", "on", "1")
    assert pip_settings().indexes == (() if is_true else (INDEX,))


def test_a_value_that_pip_refuses_is_not_taken_for_false(monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", '"true"')
    with pytest.raises(AbipinError, match=r"no-index is .* no boolean"):
        pip_settings()


def test_the_file_is_read_again_only_for_the_next_call(tmp_path, monkeypatch):
    config = tmp_path / "pip.conf"
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    config.write_text("[global]\ntrusted-host = first\n")
    assert pip_settings().trusted_hosts == ("first",)
    config.write_text("[global]\ntrusted-host = second\n")
    assert pip_settings().trusted_hosts == ("first",)
    with fresh_settings():
        assert pip_settings().trusted_hosts == ("second",)


def test_a_call_leaves_the_callers_variables_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("PIP_PROXY", "http://127.0.0.1:1")
    channel = tmp_path / "channel"
    add_conda(channel, "lib", "1")
    index_channel(channel)
    before = dict(os.environ)
    abipin.needs("conda:lib=1", channels=[str(channel)])
    assert dict(os.environ) == before
