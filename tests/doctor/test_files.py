"""Files that are gone or overwritten, and the oddities that look alike."""

import base64
import hashlib
import json

import pytest

from abipin.doctor.environment import read_environment
from abipin.doctor.files import find_damage
from support.packages import distribution, empty_environment, write_files

MISSING, OVERWRITTEN = "file-missing", "file-overwritten"


@pytest.fixture
def site(tmp_path):
    return empty_environment(tmp_path / "env")


def pip_install(site, name, version, files, requires=()):
    files = distribution(name, version, files, requires)
    record = next(path for path in files if path.endswith("/RECORD"))
    lines = [f"{record},,"]
    for path in files.keys() - {record}:
        digest = base64.urlsafe_b64encode(hashlib.sha256(files[path]).digest()).rstrip(b"=")
        lines.append(f"{path},sha256={digest.decode()},{len(files[path])}")
    write_files(site, files | {record: "\n".join(lines).encode()})


def conda_install(prefix, name, version, files, depends=(), packed=None):
    """`packed` is what each file held before the installer wrote its prefix into it."""
    paths = [
        {
            "_path": path,
            "size_in_bytes": len(data),
            "sha256": hashlib.sha256(packed or data).hexdigest(),
            "sha256_in_prefix": hashlib.sha256(data).hexdigest(),
        }
        for path, data in files.items()
    ]
    record = {"name": name, "version": version, "files": [*files], "depends": depends}
    record["paths_data"] = {"paths": paths}
    write_files(prefix, files | {f"conda-meta/{name}.json": json.dumps(record).encode()})


def faults(prefix):
    return [
        (each.finding.rule, each.package.name, each.culprit and each.culprit.name)
        for each in find_damage(read_environment(prefix))
        if each.is_grave
    ]


@pytest.mark.parametrize(
    ("path", "is_fault"),
    [
        ("lamp/core.py", True),
        ("lamp.libs/libwick.so.1", True),
        ("lamp/__pycache__/core.cpython-311.pyc", False),
        ("lamp/tests/test_core.py", False),
        ("lamp/core.pyi", False),
        ("scripts/release.py", False),
    ],
)
def test_a_file_that_is_gone_is_a_fault_if_it_is_code_in_use(site, tmp_path, path, is_fault):
    pip_install(site, "lamp", "1", {"lamp/__init__.py": b"", path: b"x = 1"})
    (site / path).unlink()
    assert faults(tmp_path / "env") == [(MISSING, "lamp", None)] * is_fault


@pytest.mark.parametrize(
    ("name", "version", "path", "text", "requires", "is_fault"),
    [
        ("torch", "2", "lamp/core.py", b"other", [], True),
        ("lamp-headless", "2", "lamp/core.py", b"other", [], True),
        ("lamp-headless", "1", "lamp/core.py", b"other", [], False),
        ("torch", "2", "lamp/core.py", b"own", [], False),
        ("torch", "2", "lamp/core.py", b"other", ["lamp"], False),
        ("torch", "2", "lamp/__init__.py", b"# a namespace", [], False),
    ],
)
def test_who_overwrote_a_file(site, tmp_path, name, version, path, text, requires, is_fault):
    pip_install(site, "lamp", "1", {"lamp/__init__.py": b"", "lamp/core.py": b"own"})
    pip_install(site, name, version, {path: text}, requires)
    assert faults(tmp_path / "env") == [(OVERWRITTEN, "lamp", name)] * is_fault


def test_a_stale_dist_info_is_passed_over(site, tmp_path):
    for name, stale, current in (("lamp", "1", "2"), ("wick", "2", "1")):
        pip_install(site, name, stale, {f"{name}/old.py": b"x", f"{name}/core.py": b"old"})
        (site / name / "old.py").unlink()
        pip_install(site, name, current, {f"{name}/core.py": b"newer"})
    labels = [each.label for each in read_environment(tmp_path / "env").packages]
    assert (labels, faults(tmp_path / "env")) == (["lamp 2", "wick 1"], [])


def test_conda_packages_that_share_a_library(tmp_path):
    conda_install(tmp_path, "libwick", "3", {"lib/libwick.so": b"/long"}, packed=b"/placeholder")
    conda_install(tmp_path, "twin", "1", {"lib/libwick.so": b"/short"}, packed=b"/placeholder")
    assert faults(tmp_path) == []
    conda_install(tmp_path, "twin", "1", {"lib/libwick.so": b"old"})
    assert faults(tmp_path) == [(OVERWRITTEN, "libwick", "twin")]


@pytest.mark.parametrize(("order", "is_fault"), [(1, False), (-1, True)])
def test_a_later_library_may_lie_over_an_earlier(tmp_path, order, is_fault):
    for name, version in [("wick", "1"), ("libwick", "2")][::order]:
        conda_install(tmp_path, name, version, {"lib/libwick.so.0": version.encode()})
    assert faults(tmp_path) == [(OVERWRITTEN, "libwick", "wick")] * is_fault


def test_two_majors_of_a_library_share_only_the_linkers_name(tmp_path):
    for major in "45":
        files = dict.fromkeys(("lib/libwick.so", f"lib/libwick.so.{major}"), major.encode())
        conda_install(tmp_path, f"libwick{major}", major, files)
    assert faults(tmp_path) == []


def test_pip_over_conda_leaves_condas_list_behind(site, tmp_path):
    below = site.relative_to(tmp_path / "env").as_posix()
    files = distribution("lamp", "1", {"lamp/core.py": b"", "lamp/conda_only.py": b"x"})
    conda_install(tmp_path / "env", "lamp", "1", {f"{below}/{p}": files[p] for p in files})
    (site / "lamp/conda_only.py").unlink()
    assert faults(tmp_path / "env") == [(MISSING, "lamp", None)]
    pip_install(site, "lamp", "1", {"lamp/core.py": b""})
    assert faults(tmp_path / "env") == []
