"""One view of a path in an S3 bucket, which refuses to write over what it has not seen.

S3 has no locks. Every read and write is conditional on the listing that was taken at the start, so
of two runs at once one gets ChangedMeanwhile, and starts again from the other's result.
"""

import functools
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from abipin.artifacts.settings import ca_bundle
from abipin.config.destinations import ChannelSettings
from abipin.errors import AbipinError
from abipin.manifest import MANIFEST_FILE, Manifest, decode_manifest, encode_manifest
from abipin.publish.hosted import require_online, require_variable
from abipin.publish.retry import RequestFailed, with_retries
from abipin.publish.targets import ChangedMeanwhile

Result = TypeVar("Result")

_LOGIN = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


class Bucket:
    def __init__(self, settings: ChannelSettings) -> None:
        self.url = f"s3://{settings.name}"
        self._name, _, path = settings.name.partition("/")
        self._prefix = f"{path}/" if path else ""
        self._client = _client(settings)

    @functools.cached_property
    def objects(self) -> dict[str, dict[str, Any]]:
        """By key below the path, each object's `ETag` and `Size`."""

        def list_all() -> dict[str, dict[str, Any]]:
            paginator = self._client.get_paginator("list_objects_v2")
            pages = paginator.paginate(Bucket=self._name, Prefix=self._prefix)
            found = (each for page in pages for each in page.get("Contents", ()))
            return {each["Key"].removeprefix(self._prefix): each for each in found}

        return self._request(list_all, "listing", "")

    def require_login(self) -> None:
        for name in _LOGIN:
            require_variable(name, self.url)

    def consume(self, key: str, consumer: Callable[[Iterator[bytes]], Result]) -> Result:
        where = self._where(key) | {"IfMatch": self.objects[key]["ETag"]}

        def get() -> Result:
            return consumer(self._client.get_object(**where)["Body"].iter_chunks(1 << 20))

        return self._request(get, "reading", key)

    def read(self, key: str) -> bytes | None:
        return self.consume(key, b"".join) if key in self.objects else None

    def write(self, key: str, data: bytes) -> bool:
        """Write an index file unless it already holds `data`; say whether it changed."""
        if self.objects.get(key, {}).get("Size") == len(data) and self.read(key) == data:
            return False
        self._put(key, data, ContentType="application/json", CacheControl="no-cache")
        return True

    def upload(self, key: str, path: Path) -> None:
        self._put(key, path.read_bytes())

    def delete(self, key: str) -> None:
        self.require_login()
        self._request(lambda: self._client.delete_object(**self._where(key)), "deleting", key)
        del self.objects[key]

    def _put(self, key: str, data: bytes, **headers: str) -> None:
        self.require_login()
        seen = self.objects.get(key)
        headers |= {"IfMatch": seen["ETag"]} if seen else {"IfNoneMatch": "*"}
        put = functools.partial(self._client.put_object, Body=data, **self._where(key), **headers)
        self.objects[key] = {"ETag": self._request(put, "writing", key)["ETag"], "Size": len(data)}

    def _where(self, key: str) -> dict[str, str]:
        return {"Bucket": self._name, "Key": self._prefix + key}

    def _request(self, request: Callable[[], Result], verb: str, key: str) -> Result:
        from botocore.exceptions import BotoCoreError, ClientError

        def attempt() -> Result:
            try:
                return request()
            except BotoCoreError as error:
                raise RequestFailed(f"no answer: {type(error).__name__}") from None
            except ClientError as error:
                code = error.response.get("Error", {}).get("Code", "")
                if code in _CONFLICTS:
                    raise ChangedMeanwhile(
                        f"{self.url}/{key} keeps changing; run again when the other run is over"
                    ) from None
                answer = error.response["ResponseMetadata"]
                status = answer["HTTPStatusCode"]
                wait = answer.get("HTTPHeaders", {}).get("retry-after", "")
                cause = f"HTTP {status} {code.removeprefix(str(status))}"
                raise RequestFailed(cause, status, wait) from None

        return with_retries(attempt, f"{verb} {self.url}/{key}", " and ".join(_LOGIN))


class BucketLedger:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def read(self) -> Manifest:
        data = self._bucket.read(MANIFEST_FILE)
        where = f"{self._bucket.url}/{MANIFEST_FILE}"
        return Manifest() if data is None else decode_manifest(data, where)

    def update(self, change: Callable[[Manifest], Manifest]) -> Manifest:
        manifest = change(self.read())
        self._bucket.write(MANIFEST_FILE, encode_manifest(manifest))
        return manifest


def _client(settings: ChannelSettings) -> Any:
    """Signed with the environment's keys or not at all: boto3 never goes looking for others."""
    require_online(settings.url)
    try:
        import boto3
        from botocore import UNSIGNED
        from botocore.config import Config
    except ImportError:
        raise AbipinError("an s3 channel needs boto3; run pip install 'abipin[s3]'") from None
    key_id, secret = (os.environ.get(name, "").strip() or None for name in _LOGIN)
    is_signed = key_id and secret
    config = Config(
        signature_version="s3v4" if is_signed else UNSIGNED,
        s3={"addressing_style": "path" if settings.url else "auto"},
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",  # which S3-like servers all accept
        defaults_mode="legacy",
    )
    return boto3.Session().client(
        "s3",
        endpoint_url=settings.url,
        region_name=settings.region,
        aws_access_key_id=key_id if is_signed else None,
        aws_secret_access_key=secret if is_signed else None,
        aws_session_token=os.environ.get("AWS_SESSION_TOKEN") or None,
        verify=ca_bundle(),
        config=config,
    )
