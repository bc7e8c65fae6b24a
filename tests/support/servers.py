"""Real package servers on loopback, and a proxy that makes them fail."""

import base64
import contextlib
import functools
import hashlib
import http.client
import http.server
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from dataclasses import dataclass

import requests

from abipin.cache import cache_key, cache_root
from abipin.files import locked
from abipin.toolchain.environments import run_uv

PASSWORD = "dummy-password-for-tests"
S3_KEYS = {"AWS_ACCESS_KEY_ID": "dummy-key-id", "AWS_SECRET_ACCESS_KEY": "dummy-secret-key"}
LOGINS = {"TWINE_USERNAME": "tester", "TWINE_PASSWORD": PASSWORD, **S3_KEYS}
REQUIREMENTS = {
    "pypi-server": ("pypiserver==2.4.*", "passlib"),
    "moto_server": ("moto[s3]>=5.1,<6", "flask", "flask-cors"),
    "quetz": (
        *("quetz-server==0.10.4", "fastapi==0.104.1"),
        *("sqlalchemy<2.1", "sqlalchemy-utils<0.42", "setuptools<81"),
    ),
}
QUETZ_CONFIG = """
[sqlalchemy]
database_url = "sqlite:///./quetz.sqlite"
[session]
secret = "a dummy secret that is only ever used on loopback"
https_only = false
"""


def installed(program):
    """In an environment of its own, since Quetz wants old libraries."""
    prefix = cache_root() / "tools" / cache_key(REQUIREMENTS[program], sys.executable)[:12]
    with locked(prefix.with_suffix(".lock")):
        if not (prefix / ".finished").exists():
            run_uv(["venv", "--clear", "--python", sys.executable, prefix]).require("uv venv")
            install = ["pip", "install", "--compile", "--python", prefix, *REQUIREMENTS[program]]
            run_uv(install, from_indexes=True).require(f"installing {program}")
            (prefix / ".finished").touch()
    return prefix / "bin" / program


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, port, folder):
    url, log = f"http://127.0.0.1:{port}", folder / "server.log"
    env = {**os.environ, **S3_KEYS, "AWS_EC2_METADATA_DISABLED": "true"}
    with log.open("w") as stream:
        server = subprocess.Popen(
            command, cwd=folder, env=env, stdout=stream, stderr=stream, start_new_session=True
        )
    try:
        wait_for(lambda: server.poll() is not None or _answers(url))
        assert server.poll() is None, log.read_text()
        yield url
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def _answers(url):
    try:
        return requests.get(url, timeout=60, allow_redirects=False) is not None
    except requests.ConnectionError:
        return False


@contextlib.contextmanager
def pypiserver(program, folder):
    """Takes uploads from `tester` with PASSWORD, and keeps them in `folder`/packages."""
    (folder / "packages").mkdir(parents=True)
    (folder / "logins").write_text(f"tester:{{SHA}}{_sha1(PASSWORD)}\n")
    port = free_port()
    command = [program, "run", "-i", "127.0.0.1", "-p", str(port), "--disable-fallback"]
    command += ["-a", "update", "-P", "logins", "--hash-algo", "sha256", "packages"]
    with running(command, port, folder) as url:
        yield url


def _sha1(text):
    return base64.b64encode(hashlib.sha1(text.encode()).digest()).decode()


@contextlib.contextmanager
def s3_server(program, folder):
    port = free_port()
    with running([program, "-H", "127.0.0.1", "-p", str(port)], port, folder) as url:
        yield url


def make_bucket(url, name):
    """One that anybody may read, as a channel's is."""
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:*"}
    policy = {
        "Version": "2012-10-17",
        "Statement": [statement | {"Resource": f"arn:aws:s3:::{name}/*"}],
    }
    client = s3_client(url)
    client.create_bucket(Bucket=name)
    client.put_bucket_policy(Bucket=name, Policy=json.dumps(policy))


def s3_client(url):
    import boto3

    keys = {name.lower(): value for name, value in S3_KEYS.items()}
    return boto3.Session().client("s3", endpoint_url=url, region_name="us-east-1", **keys)


@contextlib.contextmanager
def quetz_server(program, folder):
    """Yields its address, and the key that uploads to channel0."""
    (folder / "quetz.toml").write_text(QUETZ_CONFIG)
    create = [program, "create", "site", "--copy-conf", "quetz.toml", "--dev"]
    made = subprocess.run(create, cwd=folder, capture_output=True, text=True)
    key = re.search(r'API key created for user "\w+": (\w+)', made.stdout + made.stderr)
    assert key, made.stdout + made.stderr
    port = free_port()
    start = [program, "start", "site", "--host", "127.0.0.1", "--port", str(port)]
    with running(start, port, folder) as url:
        yield url, key[1]


@contextlib.contextmanager
def serving(handler, tls=None):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


def file_server(folder):
    return serving(functools.partial(_Files, directory=folder))


class Faults:
    """What a proxy does with each request: `decide(method, path)` gives None to pass it on, an
    HTTP status, "drop" to hang up, or "drop-after" to hang up once the server has acted."""

    def __init__(self):
        self.seen = []
        self.decide = lambda method, path: None

    def on_first(self, methods, *faults):
        waiting = list(faults)
        self.decide = lambda method, path: waiting.pop(0) if method in methods and waiting else None
        return waiting


@dataclass
class Remote:
    """An index and an S3 server, at their own addresses and at those that abipin is given."""

    index: str
    s3: str
    faults: Faults
    given_index: str
    given_s3: str
    bucket: str = ""

    @property
    def channel(self):
        return f"{self.s3}/{self.bucket}/conda"

    def new_destination(self, name):
        """The table for abipin.toml, with an empty bucket."""
        self.bucket = f"bucket-{os.urandom(6).hex()}"
        make_bucket(self.s3, self.bucket)
        return f"""
[destinations.{name}]
index = {{ url = "{self.given_index}", read_url = "{self.given_index}/simple" }}
[destinations.{name}.channel]
kind = "s3"
name = "{self.bucket}/conda"
url = "{self.given_s3}"
read_url = "{self.channel}"
"""

    def upload(self, package):
        """As a dependent's maintainer does, without indexing."""
        key = f"conda/{package.parent.name}/{package.name}"
        s3_client(self.s3).put_object(Bucket=self.bucket, Key=key, Body=package.read_bytes())


def proxy(target, faults):
    """In front of the loopback server `target`."""
    return serving(functools.partial(_Proxy, target, faults))


class _Proxy(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, target, faults, *arguments):
        self.target, self.faults = target, faults
        with contextlib.suppress(ConnectionError):  # the client was killed
            super().__init__(*arguments)

    def log_message(self, *arguments):
        pass

    def relay(self):
        body = body_of(self)
        self.faults.seen.append((self.command, self.path))
        fault = self.faults.decide(self.command, self.path)
        self.close_connection = True
        if isinstance(fault, int):
            self._answer(fault, {"Retry-After": "0"}, b"")
        elif fault != "drop":
            answer = self._ask_server(body)
            if fault != "drop-after":
                self._answer(*answer)

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def _ask_server(self, body):
        address = self.target.removeprefix("http://")
        with contextlib.closing(http.client.HTTPConnection(address)) as server:
            server.request(self.command, self.path, body, _end_to_end(self.headers))
            answer = server.getresponse()
            return answer.status, _end_to_end(answer.headers), answer.read()

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in {**headers, "Content-Length": len(body), "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def body_of(handler):
    if handler.headers.get("Transfer-Encoding") != "chunked":
        return handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
    body = b""
    while chunk := handler.rfile.read(int(handler.rfile.readline(), 16) + 2)[:-2]:
        body += chunk
    return body


def _end_to_end(headers):
    of_one_hop = ("transfer-encoding", "content-length", "connection", "expect")
    return {name: value for name, value in headers.items() if name.lower() not in of_one_hop}
