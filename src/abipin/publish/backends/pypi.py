"""A PyPI-compatible index, reached through twine."""

import contextlib
import io
import logging
import os
from collections.abc import Sequence
from typing import Any

import requests
from twine.exceptions import TwineException
from twine.package import PackageFile
from twine.repository import Repository
from twine.settings import Settings

from abipin.artifacts.http import RequestFailed
from abipin.artifacts.indexes import wheels_on_page
from abipin.artifacts.listing import ListedFile
from abipin.artifacts.settings import ca_bundle, simple_url
from abipin.config.destinations import KNOWN_REPOSITORIES, IndexSettings
from abipin.errors import AbipinError
from abipin.publish.backends.hosted import (
    UPLOAD_TIMEOUT_SECONDS,
    HostedTarget,
    require_online,
    require_variable,
)
from abipin.publish.outdir import StagedFile

logging.getLogger("twine").addHandler(logging.NullHandler())


class TwineIndex(HostedTarget):
    login = "TWINE_USERNAME and TWINE_PASSWORD"

    def __init__(self, settings: IndexSettings) -> None:
        self._settings = settings
        # The index itself, not the mirror in the user's settings, which may lag.
        self.url = (settings.read_url or simple_url(str(settings.repository))).rstrip("/")

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
        return [file for name in names for file in wheels_on_page(f"{self.url}/{name}/", name)]

    def require_login(self) -> None:
        require_online(self._settings.url)
        self._repository().close()

    def upload(self, file: StagedFile) -> None:
        try:
            package = PackageFile.from_filename(str(file.path), comment=None)
        except TwineException as error:
            raise AbipinError(
                f"{file.path}: twine rejects it ({error})", "build it again"
            ) from None
        # A new login each time, as a token from Trusted Publishing lasts only minutes.
        with contextlib.closing(self._repository()) as repository:
            repository.session.mount(repository.url, _TimeLimit())
            try:
                with contextlib.redirect_stdout(io.StringIO()):
                    # twine's own retries do not wait, so it gets one attempt.
                    answer = repository.upload(package, max_redirects=1)
            except requests.RequestException as error:
                raise RequestFailed(f"no answer: {type(error).__name__}") from None
        if not 200 <= answer.status_code < 300:
            duplicate = " already exists" if "already exist" in answer.text.lower() else ""
            cause = f"HTTP {answer.status_code} {answer.reason}{duplicate}"
            raise RequestFailed(cause, answer.status_code, answer.headers.get("Retry-After", ""))

    def _repository(self) -> Repository:
        can_be_trusted = (
            self._settings.repository in KNOWN_REPOSITORIES
            and "ACTIONS_ID_TOKEN_REQUEST_URL" in os.environ
            and not os.environ.get("TWINE_PASSWORD")
        )
        password = None if can_be_trusted else require_variable("TWINE_PASSWORD", self.url)
        try:
            return Settings(
                repository_name=self._settings.repository or "",
                repository_url=self._settings.url,
                username=os.environ.get("TWINE_USERNAME") or "__token__",
                password=password,
                cacert=ca_bundle(),
                non_interactive=True,
                disable_progress_bar=True,
            ).create_repository()
        except (TwineException, requests.RequestException) as error:
            raise AbipinError(
                f"twine cannot log in for {self.url} ({error})",
                f"check {self.login}, or the project's trusted publisher",
            ) from None


class _TimeLimit(requests.adapters.HTTPAdapter):
    """twine would wait for a silent server for ever."""

    def send(self, *arguments: Any, **options: Any) -> requests.Response:
        options["timeout"] = UPLOAD_TIMEOUT_SECONDS
        return super().send(*arguments, **options)
