"""What differs on Windows, as far as it can be tried on any host."""

from pathlib import Path, PureWindowsPath
from urllib.parse import unquote, urlsplit

import pytest

from abipin import files
from abipin.artifacts.http import windows_path
from abipin.errors import AbipinError
from abipin.toolchain.compilers import command_words, find_cxx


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
def test_a_file_url_names_a_drive_or_a_share(url, path):
    parts = urlsplit(url)
    assert str(PureWindowsPath(windows_path(parts.netloc, unquote(parts.path)))) == path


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
