"""Stand-ins on loopback for PyPI and Anaconda, which do what the named sources say."""

import base64
import contextlib
import email
import email.policy
import hashlib
import http.server
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, unquote, urlsplit

from support.servers import body_of, serving

KEY = "dummy-upload-key"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def form(self):
        head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + self.body, policy=email.policy.HTTP).iter_parts()
        return {part.get_param("name", header="content-disposition"): part for part in parts}

    @property
    def login(self):
        return base64.b64decode(
            self.headers.get("Authorization", "").removeprefix("Basic ")
        ).decode()


@contextlib.contextmanager
def answering(answer, tls=None):
    """A server that gives `answer(request)`: a status, a body, and perhaps headers."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            parts = (unquote(url.path), parse_qs(url.query), self.headers, body_of(self))
            status, body, *headers = answer(Request(self.command, *parts))
            body = json.dumps(body) if isinstance(body, dict) else body
            body = body.encode() if isinstance(body, str) else body
            self.send_response(status)
            for name, value in dict(*headers, **{"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_POST = do_PATCH = do_PUT = respond

        def log_message(self, *arguments):
            pass

    with serving(Handler, tls) as url:
        yield url


def files_in(folder):
    """An answer that serves a folder, with a listing's index.html for a path that ends in /."""

    def answer(request):
        path = folder / (request.path[1:] + "index.html" * request.path.endswith("/"))
        kind = {"Content-Type": "text/html"} if path.suffix == ".html" else {}
        return (200, path.read_bytes(), kind) if path.is_file() else (404, "")

    return answer


@dataclass
class StandIn:
    url: str = ""
    seen: list = field(default_factory=list)
    faults: dict = field(default_factory=dict)  # by the start of a path, the answers to give first

    def __call__(self, request):
        self.seen.append(request)
        for start, answers in self.faults.items():
            if f"{request.method} {request.path}".startswith(start) and answers:
                return answers.pop(0)
        verb, *parts = request.path.strip("/").split("/")
        return getattr(self, f"on_{verb.strip('_') or 'oidc'}")(request, *parts)

    @contextlib.contextmanager
    def running(self):
        with answering(self) as self.url:
            yield self

    @property
    def writes(self):
        return [request.path for request in self.seen if request.method not in ("GET", "HEAD")]


def error_page(status, reason):
    """Warehouse's, whose status line reaches users bare (mesonbuild/meson#15971)."""
    heading = f"{status} {reason}"
    return status, f"<html><head><title>{heading}</title></head><body><h1>{heading}</h1></html>"


@dataclass
class Warehouse(StandIn):
    """PyPI, and the identity service of GitHub Actions."""

    files: dict = field(default_factory=dict)  # by name: the bytes and the time of upload
    attestations: dict = field(default_factory=dict)
    status: str = "active"
    minted: list = field(default_factory=list)
    identities: set = field(default_factory=set)  # those that are issued and not yet used

    def age(self, days):
        for name, (data, time) in self.files.items():
            self.files[name] = data, time - timedelta(days)

    def _of(self, project):
        return {n: f for n, f in self.files.items() if n.split("-")[0] == project.replace("-", "_")}

    def on_simple(self, request, project):
        """PEP 691, with PEP 700's upload-time and PEP 792's status."""
        files = [
            {
                "filename": name,
                "url": f"../../files/{name}",
                "hashes": {"sha256": hashlib.sha256(data).hexdigest()},
                "upload-time": f"{time:%Y-%m-%dT%H:%M:%S.%fZ}",
            }
            for name, (data, time) in self._of(project).items()
        ]
        page = {"meta": {"api-version": "1.4"}, "project-status": {"status": self.status}}
        return (200, page | {"files": files}) if files else (404, "")

    def on_files(self, request, name):
        return 200, self.files[name][0]

    def on_legacy(self, request):
        """warehouse/forklift/legacy.py, and warehouse/attestations/services.py."""
        user, _, password = request.login.partition(":")
        if user != "__token__" or password not in (KEY, *self.minted):
            return error_page(403, "Invalid or non-existent authentication information.")
        form, now = request.form, datetime.now(UTC)
        name, data = form["content"].get_filename(), form["content"].get_content()
        if name in self.files:
            is_same = self.files[name][0] == data
            return (200, "OK") if is_same else error_page(400, f"File already exists ('{name}').")
        project, version = name.split("-")[:2]
        times = [time for each, (_, time) in self._of(project).items() if f"-{version}-" in each]
        if now - min(times, default=now) > timedelta(14):
            return error_page(
                400, "Uploading new files to releases older than 14 days is not allowed."
            )
        if "attestations" in form:
            if password not in self.minted:
                return error_page(
                    400, "Attestations are only supported when using Trusted Publishing"
                )
            self.attestations[name] = json.loads(form["attestations"].get_content())
        self.files[name] = data, now
        return 200, "OK"

    def on_oidc(self, request, _, step):
        """The exchange as twine/auth.py makes it."""
        if step == "audience":
            return 200, {"audience": "stand-in"}
        if (identity := json.loads(request.body)["token"]) not in self.identities:
            error = {"code": "invalid-publisher", "description": "no corresponding publisher"}
            return 422, {"message": "Token request failed", "errors": [error]}
        self.identities.remove(identity)
        self.minted.append(f"pypi-minted-{len(self.minted)}")
        return 200, {"success": True, "token": self.minted[-1]}

    def on_github(self, request):
        """As id/_internal/oidc/ambient.py asks for a token, and checks its audience."""
        claims = json.dumps({"aud": request.query["audience"][0], "jti": len(self.seen)})
        identity = f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.e30"
        self.identities.add(identity)
        return 200, {"value": identity}


@dataclass
class Anaconda(StandIn):
    """The API as binstar_client/__init__.py and rattler_upload's anaconda.rs use it.

    /cdn shows only what was there at the last `clone()` (conda/infrastructure#892, #945).
    """

    files: dict = field(default_factory=dict)  # by "subdir/filename"
    staged: dict = field(default_factory=dict)
    cloned: dict = field(default_factory=dict)

    def __call__(self, request):
        is_read = request.method in ("GET", "HEAD") and request.path != "/authentication"
        is_open = is_read or request.path.startswith("/storage")
        if not is_open and request.headers.get("Authorization") != f"token {KEY}":
            self.seen.append(request)
            return 401, {"error": "Invalid token"}
        return super().__call__(request)

    def table(self, destination):
        addresses = f"url = '{self.url}'\nread_url = '{self.url}/cdn'"
        return (
            f"[destinations.{destination}.channel]\nkind = 'anaconda'\nname = 'ours'\n{addresses}"
        )

    def clone(self):
        self.cloned = {
            key: file | {"labels": [*file["labels"]]} for key, file in self.files.items()
        }

    def on_authentication(self, request):
        return 200, {"scopes": ["all"]}

    def on_package(self, request, owner, name):
        files = [file for file in self.files.values() if file["attrs"]["name"] == name]
        if request.method == "GET" and not files:
            return 404, {"error": f'"{name}" could not be found'}
        return 200, {"public": True, "files": [each | {"data": None} for each in files]}

    def on_release(self, request, owner, name, version):
        is_there = any(file["version"] == version for file in self.files.values())
        return (200 if is_there or request.method != "GET" else 404), {}

    def on_stage(self, request, owner, name, version, *basename):
        key, given = "/".join(basename), json.loads(request.body)
        if key in self.files:
            return 409, {"error": f"Conflict: the file {key} already exists"}
        self.staged[key] = {"basename": key, "version": version, "labels": given["channels"]}
        self.staged[key] |= {"sha256": given["sha256"], "attrs": given["attrs"]}
        return 200, {"post_url": f"{self.url}/storage", "form_data": {"key": key}, "dist_id": key}

    def on_storage(self, request, *basename):
        if request.method == "GET":
            return 200, self.files["/".join(basename)]["data"]
        form = request.form
        self.staged[form["key"].get_content()]["data"] = form["file"].get_payload(decode=True)
        return 201, ""

    def on_commit(self, request, *parts):
        key = json.loads(request.body)["dist_id"]
        self.files[key] = self.staged.pop(key)
        return 200, {}

    def on_download(self, request, owner, name, version, *basename):
        return 302, "", {"Location": f"{self.url}/storage/{'/'.join(basename)}"}

    def on_cdn(self, request, *parts):
        *label, subdir, name = parts
        if file := self.cloned.get(f"{subdir}/{name}"):
            return 200, file["data"]
        records = {
            key.partition("/")[2]: file["attrs"] | {"sha256": file["sha256"]}
            for key, file in self.cloned.items()
            if key.startswith(f"{subdir}/") and (label or ["main"])[-1] in file["labels"]
        }
        return (200, {"packages.conda": records}) if name == "repodata.json" else (404, "")
