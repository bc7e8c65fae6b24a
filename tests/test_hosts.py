"""What differs on Windows. These pass on any host, and e2e/test_wine.py runs them under Wine."""

import json
import nturl2path
import os
import sys
import threading
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest

from abipin import files
from abipin.building.store import logged
from abipin.errors import AbipinError
from abipin.net.pip_config import pip_settings
from abipin.net.urls import local_path
from abipin.platforms import host_platform
from abipin.process import run
from abipin.toolchain.compilers import command_words, find_cxx
from support.packages import write_files


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("file:///C:/my%20channel", r"C:\my channel"),
        ("file://localhost/C:/channel", r"C:\channel"),
        ("file://C:/channel", r"C:\channel"),
        ("file://server/share/channel", r"\\server\share\channel"),
        ("file:////server/share/channel", r"\\server\share\channel"),
    ],
)
def test_a_file_url_names_a_drive_or_a_share(url, path, monkeypatch):
    monkeypatch.setattr("urllib.request.url2pathname", nturl2path.url2pathname)
    monkeypatch.setattr("abipin.net.urls.sys", SimpleNamespace(platform="win32"))
    assert str(PureWindowsPath(local_path(url))) == path


def test_a_windows_command_keeps_its_backslashes():
    words = command_words(r'"C:\Program Files\g++.exe" -I\\server\include', windows=True)
    assert words == (r"C:\Program Files\g++.exe", r"-I\\server\include")


@pytest.mark.parametrize(
    ("value", "cause"), [("no-such-g++", "does not compile"), ('"g++', "not closed")]
)
def test_a_compiler_that_is_named_is_not_passed_over(value, cause, monkeypatch):
    monkeypatch.setenv("CXX", value)
    with pytest.raises(AbipinError, match=cause):
        find_cxx.__wrapped__()


@pytest.mark.parametrize("refusals", [2, 3])
def test_replacing_a_file_waits_for_its_readers(refusals, tmp_path, monkeypatch):
    target = tmp_path / "repodata.json"
    target.write_text("old")
    left, replace = iter(range(refusals)), Path.replace

    def refuse_at_first(source, destination):
        if next(left, None) is not None:
            raise PermissionError(13, "Access is denied", str(source))
        return replace(source, destination)

    monkeypatch.setattr(files, "REPLACE_DELAYS", (0, 0))
    monkeypatch.setattr(Path, "replace", refuse_at_first)
    if refusals == 2:
        files.write_atomic(target, "new")
    else:
        with pytest.raises(PermissionError, match=r"repodata\.json"):
            files.write_atomic(target, "new")
    assert [each.read_text() for each in tmp_path.iterdir()] == ["new" if refusals == 2 else "old"]


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path):
    target = tmp_path / "repodata.json"
    target.write_text("old")
    with target.open() as reader:
        closing = threading.Timer(0.3, reader.close)
        closing.start()
        files.write_atomic(target, "new")
        closing.join()
    assert target.read_text() == "new"


def test_a_folder_comes_back_from_its_url(tmp_path):
    share = Path(r"\\server\share\my channel") if sys.platform == "win32" else Path("/my channel")
    for folder in (tmp_path / "chännel #1", share):
        assert local_path(folder.as_uri()) == folder


def test_pips_old_file_is_read(tmp_path, monkeypatch):
    old = "pip/pip.ini" if sys.platform == "win32" else ".pip/pip.conf"
    write_files(tmp_path, {old: "[install]\ntrusted-host = old.invalid\n"})
    for name in ("HOME", "USERPROFILE", "XDG_CONFIG_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("PIP_CONFIG_FILE", "PIP_TRUSTED_HOST"):
        monkeypatch.delenv(name, raising=False)
    assert pip_settings().trusted_hosts == ("old.invalid",)


def test_a_compiler_is_found_by_its_path(tmp_path, monkeypatch):
    compiler = write_files(tmp_path, {"compiler.py": ""}) / "compiler.py"
    monkeypatch.setenv("CXX", f'"{sys.executable}" "{compiler}"')
    monkeypatch.delenv("ABIPIN_TOOLS", raising=False)
    assert find_cxx.__wrapped__() == (sys.executable, str(compiler))


def test_piped_output_is_utf8_whatever_the_code_page(offline):
    command = [sys.executable, "-m", "abipin", "needs", "轮子.whl", "--json"]
    done = run(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 2 and "轮子.whl" in done.stderr
    assert "轮子.whl" in json.loads(done.stdout)["error"]


def test_rattler_builds_log_is_whole_whatever_the_code_page(tmp_path):
    recipe = "package: {name: toy, version: '1'}\nrequirements: {host: [nowhere-to-be-had]}\n"
    write_files(tmp_path, {"recipe.yaml": recipe, "variants.yaml": "{}"})
    write_files(tmp_path, {"channel/noarch/repodata.json": "{}"})
    command = [sys.executable, "-m", "abipin.building.rattler_child", tmp_path, "--package=toy"]
    command += [f"--platform={host_platform()}", f"--output={tmp_path / 'output'}"]
    command += [f"--channel={(tmp_path / 'channel').as_uri()}"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252", "RATTLER_CACHE_DIR": str(tmp_path / "cache")}
    assert not logged(command, tmp_path / "build.log", env, tmp_path).ok
    log = (tmp_path / "build.log").read_text(encoding="utf-8")
    assert "nowhere-to-be-had" in log and not log.isascii() and "UnicodeEncodeError" not in log
