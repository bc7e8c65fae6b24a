"""A conda channel in an S3 bucket, which refuses to write over what it has not seen.

S3 has no locks. Every read and write is conditional on the listing that was taken at the start, so
of two runs at once one gets ChangedMeanwhile, and starts again from the other's result.
"""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from abipin.cache import cache_key, cache_root
from abipin.channel.fingerprints import FINGERPRINTS_FILE, fingerprints_in, is_unchanged
from abipin.channel.index import (
    COMPRESSED_FILE,
    instructions_behind,
    subdir_index,
    write_fingerprints,
    write_index,
)
from abipin.channel.records import (
    RUN_EXPORTS_FILE,
    SERVED_FILE,
    UNPATCHED_FILE,
    Listing,
    as_packaged,
    listed_in,
    listing_of,
    repodata_in,
)
from abipin.channel.repodata import (
    INSTRUCTIONS_FILE,
    Instructions,
    Repodata,
    flattened,
    joined,
    no_instructions,
    only_files,
    records_of,
    section_of,
    stored_patch,
)
from abipin.config.destinations import ChannelSettings
from abipin.errors import AbipinError
from abipin.files import scratch_folder, write_atomic
from abipin.manifest import (
    MANIFEST_FILE,
    Entry,
    Manifest,
    Withdrawal,
    decode_manifest,
    encode_manifest,
)
from abipin.manifest.served import ManifestContext
from abipin.net.http import RequestFailed, with_retries
from abipin.net.proxies import ca_bundle, client_certificate, proxies, proxy_for
from abipin.net.urls import is_local
from abipin.packages.archives import CONDA_SUFFIXES, zstd
from abipin.packages.package import Package
from abipin.platforms import NOARCH, file_key
from abipin.publish.backends.base import (
    ChangedMeanwhile,
    OwnedChannel,
    channel_listing,
    sha256_of_chunks,
)
from abipin.publish.backends.hosted import require_online, require_variable
from abipin.publish.outdir import StagedFile

T = TypeVar("T")

# mamba reads only max-age, and without one keeps repodata for an hour.
CACHE_CONTROL = "no-cache, max-age=0"

_LOGIN = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
# These come with a 400, and botocore's own retries take them for passing.
_PASSING = ("RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete")

_IN_SUBDIR = re.compile(r"(noarch|[a-z]+-[a-z0-9_]+)/([^/\\]+)")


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
        """Raise unless the bucket's keys are in the environment."""
        for name in _LOGIN:
            require_variable(name, self.url)

    def consume(self, key: str, consumer: Callable[[Iterator[bytes]], T]) -> T:
        """Read an object with `consumer`, which is given its chunks."""
        where = self._where(key) | {"IfMatch": self.objects[key]["ETag"]}

        def get() -> T:
            return consumer(self._client.get_object(**where)["Body"].iter_chunks(1 << 20))

        return self._request(get, "reading", key)

    def read(self, key: str) -> bytes | None:
        """An object's bytes; None if there is no such object."""
        return self.consume(key, b"".join) if key in self.objects else None

    def write(self, key: str, data: bytes) -> bool:
        """Write an index file unless it already holds `data`; say whether it changed."""
        if self.objects.get(key, {}).get("Size") == len(data) and self.read(key) == data:
            return False
        kind = "application/zstd" if key.endswith(".zst") else "application/json"
        self._put(key, data, ContentType=kind, CacheControl=CACHE_CONTROL)
        return True

    def upload(self, key: str, path: Path) -> None:
        """Store a file as an object."""
        self._put(key, path.read_bytes())

    def delete(self, key: str) -> None:
        """Remove an object."""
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

    def _request(self, request: Callable[[], T], verb: str, key: str) -> T:
        from botocore.exceptions import BotoCoreError, ClientError

        def attempt() -> T:
            try:
                return request()
            except BotoCoreError as error:
                raise RequestFailed(f"no answer: {type(error).__name__}") from None
            except ClientError as error:
                code = error.response.get("Error", {}).get("Code", "")
                if code in _CONFLICTS:
                    raise ChangedMeanwhile(
                        f"{self.url}/{key} keeps changing", "run again when the other run is over"
                    ) from None
                answer = error.response["ResponseMetadata"]
                status = answer["HTTPStatusCode"]
                wait = answer.get("HTTPHeaders", {}).get("retry-after", "")
                cause = f"HTTP {status} {code.removeprefix(str(status))}"
                raise RequestFailed(cause, None if code in _PASSING else status, wait) from None

        return with_retries(attempt, f"{verb} {self.url}/{key}", " and ".join(_LOGIN))


class BucketManifestStore:
    def __init__(self, bucket: Bucket) -> None:
        self._bucket = bucket

    def read(self, context: ManifestContext | None = None) -> Manifest:
        """The manifest in the bucket; an empty one where there is none yet."""
        data = self._bucket.read(MANIFEST_FILE)
        where = f"{self._bucket.url}/{MANIFEST_FILE}"
        return Manifest() if data is None else decode_manifest(data, where, context)

    def write(self, manifest: Manifest) -> None:
        """Replace the manifest in the bucket."""
        self._bucket.write(MANIFEST_FILE, encode_manifest(manifest))


def _client(settings: ChannelSettings) -> Any:
    """A boto3 client that signs with the environment's keys, and never looks for others."""
    require_online(settings.url)
    try:
        import boto3
        import botocore.session
        from botocore import UNSIGNED
        from botocore.config import Config
    except ImportError:
        raise AbipinError("an s3 channel needs boto3", "run pip install 'abipin[s3]'") from None
    key_id, secret = (os.environ.get(name, "").strip() or None for name in _LOGIN)
    is_signed = key_id and secret
    config = Config(
        signature_version="s3v4" if is_signed else UNSIGNED,
        s3={"addressing_style": "path" if settings.url else "auto"},
        retries={"total_max_attempts": 1},
        request_checksum_calculation="when_required",  # which S3-like servers all accept
        defaults_mode="legacy",
        ignore_configured_endpoint_urls=True,
        client_cert=client_certificate(),
    )
    # Neither the profile nor AWS's files have a say. Each tuple ends in a default and its parser.
    unset = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull}
    session = botocore.session.Session({name: (None, None, unset[name], None) for name in unset})
    client_with = functools.partial(
        boto3.Session(botocore_session=session).client,
        "s3",
        endpoint_url=settings.url,
        region_name=settings.region,
        aws_access_key_id=key_id if is_signed else None,
        aws_secret_access_key=secret if is_signed else None,
        aws_session_token=os.environ.get("AWS_SESSION_TOKEN") or None,
        verify=ca_bundle(),
    )
    client = client_with(config=config)
    if not proxies() or is_local(settings.url or ""):
        return client
    # botocore knows no proxy for a single host, and only a client can say which host it is.
    bucket = {"Bucket": settings.name.partition("/")[0]}
    url = client.generate_presigned_url("head_bucket", bucket)
    by_scheme = dict.fromkeys(("http", "https"), proxy_for(url))
    return client_with(config=config.merge(Config(proxies=by_scheme)))


class BucketChannel(OwnedChannel):
    """A channel that is indexed and patched without downloading what it lists."""

    def __init__(self, bucket: Bucket, read_url: str | None, label: str | None = None) -> None:
        self._bucket = bucket
        self._path = f"label/{label}/" if label else ""
        self._listings: dict[str, Listing] = {}
        self.url = f"{(read_url or bucket.url).rstrip('/')}/{self._path}".rstrip("/")

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        with scratch_folder() as copy:
            for subdir in {*platforms, NOARCH}:
                if served := self._bucket.read(self._key(subdir, SERVED_FILE)):
                    write_atomic(copy / subdir / SERVED_FILE, served)
            return channel_listing(copy.as_uri(), names, platforms)

    def hashes(self, entries: Sequence[Entry]) -> dict[str, str]:
        held = {
            file_key(subdir, filename): record["sha256"]
            for subdir in {entry.platform for entry in entries}
            for filename, record in records_of(self._listing(subdir).repodata)
        }
        return {entry.key: held[entry.key] for entry in entries if entry.key in held}

    def require_login(self) -> None:
        self._bucket.require_login()

    def store(self, file: StagedFile) -> None:
        subdir = file.entry.platform
        before = self._listing(subdir)
        self._bucket.upload(self._path + file.entry.key, file.path)
        self._listings[subdir] = self._with_packages(before, subdir, [file.path])

    def read_back(self, entry: Entry) -> str:
        return self._bucket.consume(self._path + entry.key, sha256_of_chunks)

    def refresh(self, manifest: Manifest, restored: Withdrawal | None = None) -> None:
        self.serve({})

    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return {subdir: self._listing(subdir).repodata for subdir in self._subdirs()}

    def locate(self, subdir: str, filename: str) -> Path:
        key = self._key(subdir, filename)
        version = cache_key(self._bucket.url, key, self._bucket.objects[key]["ETag"])
        path = cache_root() / "downloads" / version / filename
        if not path.is_file() or path.stat().st_size != self._bucket.objects[key]["Size"]:
            write_atomic(path, self._bucket.consume(key, b"".join))
        return path

    def live(self) -> dict[str, Repodata]:
        return {subdir: repodata_in(self.read(subdir, SERVED_FILE)) for subdir in self._subdirs()}

    def instructions(self) -> dict[str, Instructions]:
        return {subdir: self._instructions(subdir) for subdir in self._subdirs()}

    def put(self, path: str, text: bytes) -> None:
        self._bucket.write(self._path + path, text)

    def serve(self, instructions: Mapping[str, Instructions]) -> bool:
        indexes = [
            subdir_index(
                self, name, self._listing(name), instructions.get(name) or self._instructions(name)
            )
            for name in {*self._subdirs(), *instructions}
        ]
        changed = write_index(self, indexes)
        write_fingerprints(self, indexes)
        return changed

    def _instructions(self, subdir: str) -> Instructions:
        text = self.read(subdir, INSTRUCTIONS_FILE)
        where = f"{self._bucket.url}/{self._key(subdir, INSTRUCTIONS_FILE)}"
        if text and (stored := stored_patch(text, where)):
            return stored
        if served := self._read(subdir, SERVED_FILE):
            return instructions_behind(flattened(served), self._listing(subdir).repodata)
        return no_instructions()

    def _listing(self, subdir: str) -> Listing:
        """The stored records that still hold, and new ones for what others have uploaded."""
        if subdir not in self._listings:
            names = {name for name in self._files(subdir) if name.endswith(CONDA_SUFFIXES)}
            repodata = self._read(subdir, UNPATCHED_FILE)
            for filename, record in records_of(repodata):
                repodata[section_of(filename)][filename] = as_packaged(record)
            exports = self._read(subdir, RUN_EXPORTS_FILE)
            if self.only_listed:
                names &= {*dict(records_of(repodata)), *listed_in(self.read(subdir, SERVED_FILE))}
            current = self._unchanged(subdir, only_files(repodata, names))
            current &= dict(records_of(exports)).keys()
            kept = Listing(only_files(repodata, current), only_files(exports, current))
            unlisted = [self.locate(subdir, name) for name in sorted(names - current)]
            self._listings[subdir] = self._with_packages(kept, subdir, unlisted)
        return self._listings[subdir]

    def _unchanged(self, subdir: str, repodata: Repodata) -> set[str]:
        """The files that are still what their records say."""
        known = fingerprints_in(self.read(subdir, FINGERPRINTS_FILE))
        return {
            name
            for name, record in records_of(repodata)
            if self._etag(subdir, name) == record.get("md5")
            or is_unchanged(known, name, self._etag(subdir, name), record)
        }

    def _with_packages(self, listing: Listing, subdir: str, packages: Sequence[Path]) -> Listing:
        added = listing_of(subdir, packages)
        repodata = joined(listing.repodata, added.repodata)
        # An ETag is the file's md5, but for an upload in parts or with a key of the user's.
        fingerprints = {
            name: (self._etag(subdir, name), record["sha256"])
            for name, record in records_of(repodata)
            if self._etag(subdir, name) != record.get("md5")
        }
        return Listing(repodata, joined(listing.run_exports, added.run_exports), fingerprints)

    def _etag(self, subdir: str, filename: str) -> str:
        return str(self._bucket.objects[self._key(subdir, filename)]["ETag"]).strip('"')

    def _places(self) -> Iterator[tuple[str, str, int]]:
        """The subdir, name and size of each of the channel's files."""
        for key, about in self._bucket.objects.items():
            if key.startswith(self._path) and (found := _IN_SUBDIR.fullmatch(key, len(self._path))):
                yield found[1], found[2], about["Size"]

    def _subdirs(self) -> list[str]:
        return sorted({NOARCH, *(subdir for subdir, _, _ in self._places())})

    def _files(self, subdir: str) -> dict[str, int]:
        return {name: size for place, name, size in self._places() if place == subdir}

    def _key(self, subdir: str, filename: str) -> str:
        return self._path + (f"{subdir}/{filename}" if subdir else filename)

    def _read(self, subdir: str, filename: str) -> dict[str, Any]:
        key = self._key(subdir, filename)
        try:
            return msgspec.json.decode(self._bucket.read(key) or b"{}", type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise AbipinError(
                f"{self._bucket.url}/{key}: is damaged ({error})", "delete it and run again"
            ) from None

    def names(self, subdir: str) -> Iterable[str]:
        """The names of the files in a subdir."""
        if subdir:
            return self._files(subdir)
        return [
            key.removeprefix(self._path)
            for key in self._bucket.objects
            if key.startswith(self._path)
        ]

    def read(self, subdir: str, name: str) -> bytes | None:
        """The text of one of a subdir's index files; None if there is none."""
        data = self._bucket.read(self._key(subdir, name))
        try:
            return zstd.decompress(data) if data and name == COMPRESSED_FILE else data
        except zstd.ZstdError:
            return None

    def write(self, subdir: str, name: str, text: bytes) -> None:
        """Replace one of a subdir's index files."""
        data = zstd.compress(text) if name == COMPRESSED_FILE else text
        self._bucket.write(self._key(subdir, name), data)

    def delete(self, subdir: str, name: str) -> None:
        """Remove a file of a subdir."""
        self._bucket.delete(self._key(subdir, name))
