"""Trusted Publishing from GitHub Actions: short-lived tokens, and attestations (PEP 740).

twine can mint a token too, but asks the keyring first, and gives up after five seconds.
"""

import importlib.util
import os
import shutil
import sys
import time
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import id as oidc
import requests

from abipin.errors import AbipinError
from abipin.net.http import (
    TIMEOUTS,
    RequestFailed,
    failure_of,
    request_options,
    session,
    with_retries,
)
from abipin.net.proxies import export_network_settings
from abipin.process import run

LOGIN = "the project's trusted publisher"
RENEW_AFTER_SECONDS = 300.0  # of the 900 that PyPI's tokens last
SIGNER = "pypi_attestations"
SIGNING_TIMEOUT_SECONDS = 300.0
_SUFFIX = ".publish.attestation"


def is_offered() -> bool:
    """Whether this is a job with an identity. Elsewhere, `id` would go on to ask cloud services."""
    names = ("GITHUB_ACTIONS", "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")
    return all(map(os.environ.get, names))


class MintedToken:
    """An upload token for the index at `url`, minted again as it ages."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._value, self._renew_at = "", 0.0

    def current(self) -> str:
        """A token that is still valid, minted now if need be."""
        if time.monotonic() >= self._renew_at:
            self._value = with_retries(self._mint, f"minting a token for {self._url}", LOGIN)
            self._renew_at = time.monotonic() + RENEW_AFTER_SECONDS
        return self._value

    def _mint(self) -> str:
        """The whole exchange, since the index takes each identity token only once."""
        audience = self._ask("GET", "audience", "audience")
        try:
            identity = oidc.detect_credential(audience)
        except oidc.IdentityError as error:
            raise RequestFailed(str(error)) from None
        return self._ask("POST", "mint-token", "token", identity)

    def _ask(self, method: str, path: str, field: str, identity: str | None = None) -> str:
        url = urljoin(self._url, f"/_/oidc/{path}")
        options: dict[str, Any] = request_options(url) | {"timeout": TIMEOUTS}
        try:
            body = {"token": identity} if identity else None
            answer = session().request(method, url, json=body, allow_redirects=False, **options)
            if answer.status_code == 200:
                return str(answer.json()[field])
        except (requests.RequestException, LookupError, TypeError) as error:
            raise RequestFailed(f"no usable answer: {type(error).__name__}") from None
        failure = failure_of(answer, identity or "")
        if failure.status == 422:  # how PyPI refuses an identity
            failure.status = 403
        raise failure


def require_signer() -> None:
    """Raise unless the library that signs attestations is installed."""
    if importlib.util.find_spec(SIGNER) is None:
        raise AbipinError(
            "signing the wheels' attestations needs pypi-attestations",
            "run pip install 'abipin[attest]', or set attestations = false for the index",
        )


def signed_attestation(wheel: Path, scratch: Path) -> Path:
    """Sign for the wheel with the job's identity, which Sigstore records in its public log."""
    copy = Path(shutil.copyfile(wheel, scratch / wheel.name))  # it writes beside the file
    export_network_settings()

    def sign() -> None:
        command = [sys.executable, "-P", "-m", SIGNER, "sign", str(copy)]
        if not (done := run(command, timeout=SIGNING_TIMEOUT_SECONDS)).ok:
            raise RequestFailed(done.last_line)

    with_retries(sign, f"signing {wheel.name}", "the job's permission id-token: write")
    return copy.with_name(copy.name + _SUFFIX)
