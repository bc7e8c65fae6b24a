"""A PyPI-compatible index, reached through twine."""

import contextlib
import functools
import io
import logging
import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from packaging.utils import canonicalize_name
from twine.exceptions import TwineException
from twine.package import PackageFile
from twine.repository import Repository
from twine.utils import DEFAULT_CONFIG_FILE, get_repository_from_config

from abipin.config.destinations import KNOWN_REPOSITORIES, IndexSettings
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.net.http import RequestFailed, failure_of, request_options
from abipin.net.pip_config import simple_url
from abipin.packages.package import Package
from abipin.publish.backends import trusted
from abipin.publish.backends.hosted import (
    UPLOAD_TIMEOUT_SECONDS,
    HostedTarget,
    require_online,
    require_variable,
)
from abipin.publish.outdir import StagedFile
from abipin.sources.indexes import files_on_page, read_page, version_of_file
from abipin.sources.pages import Link
from abipin.versions import same_version

OPEN_FOR = timedelta(days=14)  # MAXIMUM_AGE_FOR_NEW_UPLOADS in Warehouse

logging.getLogger("twine").addHandler(logging.NullHandler())


class TwineIndex(HostedTarget):
    def __init__(self, settings: IndexSettings) -> None:
        super().__init__()
        self._settings = settings
        # The index itself, not the mirror in the user's settings, which may lag.
        self.url = (settings.read_url or simple_url(str(settings.repository))).rstrip("/")
        # PyPI's software, known by its upload path.
        is_at_legacy = urlsplit(settings.url or "").path.strip("/") == "legacy"
        self.is_warehouse = settings.repository in KNOWN_REPOSITORIES or is_at_legacy
        has_password = bool(os.environ.get("TWINE_PASSWORD"))
        self._is_trusted = self.is_warehouse and not has_password and trusted.is_offered()
        self._signs = self._is_trusted and settings.attestations
        self._signed_once = functools.cache(self._package)  # however often an upload is tried
        self.login = trusted.LOGIN if self._is_trusted else "TWINE_USERNAME and TWINE_PASSWORD"

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        return [file for name in names for file in files_on_page(f"{self.url}/{name}/", name)]

    def why_closed(self, name: str, version: str) -> str | None:
        page, _ = read_page(f"{self.url}/{canonicalize_name(name)}/")
        if page.status == "archived":
            return f"{name} is archived"
        links = (
            each
            for each in page.files
            if same_version(version_of_file(each.filename, name) or "", version)
        )
        since = min(filter(None, map(_upload_time, links)), default=None)
        if self.is_warehouse and since and datetime.now(UTC) - since > OPEN_FOR:
            return f"{name} {version} is from {since:%Y-%m-%d}, more than {OPEN_FOR.days} days ago"
        return None

    def require_login(self) -> None:
        require_online(self._settings.url)
        if self._signs:
            trusted.require_signer()
        self._repository().close()

    def upload(self, file: StagedFile) -> None:
        package = self._signed_once(file.path)
        with contextlib.closing(self._repository()) as repository:
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    # twine's own retries do not wait, so it gets one attempt.
                    answer = repository.upload(package, max_redirects=1)
            except requests.RequestException as error:
                raise RequestFailed(f"no answer: {type(error).__name__}") from None
        if not 200 <= answer.status_code < 300:
            raise failure_of(answer, self._password())

    def _package(self, wheel: Path) -> PackageFile:
        try:
            package = PackageFile.from_filename(str(wheel), comment=None)
        except TwineException as error:
            raise AbipinError(f"{wheel}: twine rejects it ({error})", "build it again") from None
        if self._signs:
            with scratch_folder() as scratch:
                package.add_attestations([str(trusted.signed_attestation(wheel, scratch))])
        return package

    @functools.cached_property
    def _pypirc(self) -> dict[str, str | None]:
        name, url = self._settings.repository or "", self._settings.url
        try:
            return get_repository_from_config(DEFAULT_CONFIG_FILE, name, url)
        except TwineException as error:
            cause = f"twine finds no upload address for {self.url} ({error})"
            raise AbipinError(cause, "check the index's repository, and ~/.pypirc") from None

    @functools.cached_property
    def _token(self) -> trusted.MintedToken:
        return trusted.MintedToken(str(self._pypirc["repository"]))

    def _password(self) -> str:
        if self._is_trusted:
            return self._token.current()
        return require_variable("TWINE_PASSWORD", self.url)

    def _repository(self) -> Repository:
        url = str(self._pypirc["repository"])
        username = None if self._is_trusted else os.environ.get("TWINE_USERNAME")
        repository = Repository(url, username or "__token__", self._password(), True)
        options = request_options(url)
        options["verify"] = self._pypirc.get("ca_cert") or options["verify"]
        options["cert"] = self._pypirc.get("client_cert") or options["cert"]
        repository.session.mount(url, _WithOptions(options))
        return repository


def _upload_time(link: Link) -> datetime | None:
    try:
        return datetime.fromisoformat(link.upload_time or "").astimezone(UTC)
    except ValueError:
        return None


class _WithOptions(requests.adapters.HTTPAdapter):
    """twine takes no proxy, and would wait for a silent server for ever."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__()
        self._options = options

    def send(self, *arguments: Any, **given: Any) -> requests.Response:
        proxies = given["proxies"] | self._options["proxies"]
        given |= self._options | {"proxies": proxies, "timeout": UPLOAD_TIMEOUT_SECONDS}
        return super().send(*arguments, **given)
