"""A clean diagnosis is kept, but not beyond a change in anything that it rests on."""

import dataclasses
import os

import pytest

import abipin
from abipin.config.load import load_project
from abipin.doctor import remembered
from abipin.doctor.environment import read_environment
from support.packages import distribution, empty_environment, write_files


class Doctor:
    """Diagnoses an environment in which `lamp` imports a name from `wick`."""

    def __init__(self, folder, monkeypatch):
        self.prefix, self.project, self.examinations = folder / "env", load_project(), 0
        self.site = empty_environment(self.prefix)
        lamp = {"lamp/__init__.py": b"from wick import flame"}
        write_files(self.site, distribution("lamp", "1", lamp, ["wick"]))
        write_files(self.site, distribution("wick", "1", {"wick/__init__.py": b"flame = 1"}))
        self._diagnose = remembered.diagnose
        monkeypatch.setattr(remembered, "diagnose", self._counted)
        monkeypatch.setattr(remembered, "SETTLED_AFTER_SECONDS", -1)
        monkeypatch.setattr(abipin, "__file__", str(folder / "abipin/__init__.py"))
        monkeypatch.setenv("ABIPIN_CACHE_DIR", str(folder / "cache"))

    def _counted(self, *arguments, **options):
        self.examinations += 1
        return self._diagnose(*arguments, **options)

    def __call__(self, *names):
        return remembered.diagnose_or_recall(self.project, read_environment(self.prefix), names)


@pytest.fixture
def doctor(tmp_path, monkeypatch):
    return Doctor(tmp_path, monkeypatch)


def test_a_clean_diagnosis_is_recalled_whole(doctor):
    first = doctor()
    write_files(doctor.site, {"wick/__pycache__/__init__.cpython-311.pyc": b""})
    told = [
        [(e.package.label, e.provider.label, e.taken, e.fit) for e in each.pairs]
        for each in (first, doctor())
    ]
    assert (len(told[0]), told[0], doctor.examinations) == (1, told[1], 1)


def test_an_edit_that_keeps_size_and_time_shows_and_a_fault_is_not_kept(doctor):
    assert doctor().exit_code == 0
    file = doctor.site / "wick/__init__.py"
    before = file.stat()
    file.write_bytes(b"smoke = 1")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (doctor().exit_code, doctor().exit_code, doctor.examinations) == (1, 1, 3)


def test_each_other_change_is_examined(doctor, tmp_path, monkeypatch):
    def counted(*names):
        before = doctor.examinations
        doctor(*names)
        return doctor.examinations - before

    assert (counted(), counted(), counted("lamp")) == (1, 0, 1)
    write_files(doctor.site, {"wick/unlisted.py": b""})
    assert counted() == 1
    write_files(tmp_path, {"abipin/new.py": b""})
    assert counted() == 1
    doctor.project = dataclasses.replace(doctor.project, contracts=("python",))
    assert counted() == 1
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert (counted(), counted()) == (1, 0)
    editable = b'{"url": "file:///lamp", "dir_info": {"editable": true}}'
    (next(doctor.site.glob("lamp-*")) / "direct_url.json").write_bytes(editable)
    assert (counted(), counted()) == (1, 1)


def test_nothing_is_kept_while_files_are_fresh(doctor, monkeypatch):
    monkeypatch.setattr(remembered, "SETTLED_AFTER_SECONDS", 3600)
    assert (doctor().exit_code, doctor().exit_code, doctor.examinations) == (0, 0, 2)
