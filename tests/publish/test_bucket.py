"""The client of a bucket, against single answers. test_servers.py has a whole server."""

import pytest
from botocore.retries.standard import TransientRetryableChecker

from abipin.config.destinations import ChannelSettings
from abipin.publish.backends.s3 import Bucket
from support.packages import write_files
from support.services import answering

pytestmark = pytest.mark.usefixtures("demo")

EMPTY = 200, "<ListBucketResult></ListBucketResult>"


def test_aws_profiles_and_endpoints_have_no_say(monkeypatch, tmp_path):
    monkeypatch.delenv("ABIPIN_OFFLINE")
    write_files(tmp_path, {"config": "not [a config"})
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "long-gone")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    assert "127.0.0.1" not in Bucket(ChannelSettings("s3", "bucket"))._client.meta.endpoint_url
    with answering(lambda request: EMPTY) as url:
        assert Bucket(ChannelSettings("s3", "bucket", url)).objects == {}


@pytest.mark.parametrize("code", TransientRetryableChecker._TRANSIENT_ERROR_CODES)
def test_a_400_that_botocore_would_retry_is_retried(code):
    answers = [(400, f"<Error><Code>{code}</Code></Error>"), EMPTY]
    with answering(lambda request: answers.pop(0)) as url:
        assert Bucket(ChannelSettings("s3", "bucket", url)).objects == {}
    assert not answers
