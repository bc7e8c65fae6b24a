"""The published packages that bench_commands.py works on, and larger copies of them."""

import json
import shutil
import tarfile
import zipfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import zstandard

from abipin.channel.repodata import SECTIONS, read_repodata
from abipin.channel.sources import channel_files
from abipin.net.http import download
from abipin.platforms import Cell, host_platform
from abipin.sources.indexes import find_files
from abipin.sources.refs import Selection, resolve
from abipin.toolchain.environments import install_into, run_uv
from abipin.toolchain.pythons import find_python
from measuring import ROOT, SHARED

PYTHON = "3.11"
ORACLE = SHARED / "patch-oracle"
RULE = """\
if: {name: cmake, timestamp_lt: 1790000000000}
then: [add_constrains: rhash <2.0a0]
"""


class Provider(NamedTuple):
    name: str
    new: str
    next: str  # where `repair` is told of a boundary

    def __str__(self):
        return f"{self.name} {self.new}"


@cache
def wheel(name, version):
    return resolve(f"pypi:{name}=={version}", Selection(PYTHON)).path


def gather(folder, wheels):
    """A folder with these wheels."""
    folder.mkdir()
    for each in wheels:
        shutil.copy(each, folder)
    return folder


def rebuilds(folder, original, count):
    """A folder of wheels like `original`, of which no two share a binary."""
    folder.mkdir()
    name, version, tags = original.name.split("-", 2)
    for number in range(count):
        _rewrite(original, folder / f"{name}-{version}-{number}-{tags}", {number: ""})
    return folder


def enlarged(folder, original, count):
    """One wheel that holds the package of `original` under `count` names."""
    prefixes = {number: f"copy{number}_" if number else "" for number in range(count)}
    return _rewrite(original, folder / original.name, prefixes)


def _rewrite(original, target, prefixes):
    with (
        zipfile.ZipFile(original) as old,
        zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new,
    ):
        for number, prefix in prefixes.items():
            for name in old.namelist():
                if not (prefix and ".dist-info/" in name):
                    mark = b"%d" % number if name.endswith(".so") else b""
                    new.writestr(prefix + name, old.read(name) + mark)
    return target


def environment(folder, *requirements):
    run_uv(["venv", "--python", find_python(PYTHON).executable, folder]).require("uv venv")
    site = folder / f"lib/python{PYTHON}/site-packages"
    install_into(site, Cell(host_platform(), PYTHON), requirements)
    return folder


def unpack(archive, folder):
    with zstandard.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(folder, filter="data")
    return folder


@cache
def forge_repodata():
    return channel_files("conda-forge", ["linux-64"], unpatched=False)["linux-64"]


@cache
def _records_of(names):
    whole = read_repodata(forge_repodata())
    return {
        section: {file: each for file, each in whole[section].items() if each["name"] in names}
        for section in SECTIONS
    }


def some_repodata(folder, *names):
    """A file with conda-forge's records of these packages."""
    path = folder / "repodata.json"
    path.write_text(json.dumps({"info": {"subdir": "linux-64"}, **_records_of(names)}))
    return path


@cache
def tenfold_repodata(folder, source):
    """Every record ten times, under new file names."""
    repodata = read_repodata(source)
    for section in SECTIONS:
        records = repodata[section].items()
        repodata[section] = {f"{n or ''}{file}": each for n in range(10) for file, each in records}
    path = Path(folder, "tenfold.json.zst")
    path.write_bytes(zstandard.compress(msgspec.json.encode(repodata), 1))
    return path


def rule(folder):
    path = folder / "cap.yaml"
    path.write_text(RULE)
    return path


def example_source(folder):
    """The example library as a project in `folder`, and its tarball."""
    shutil.copytree(ROOT / "examples/circles", folder, dirs_exist_ok=True)
    return shutil.make_archive(folder / "circles-1.0.0", "gztar", ROOT / "examples", "circles")


def sdist(provider):
    listed = find_files([provider.name]).files
    [file] = (each for each in listed if (each.kind, each.version) == ("sdist", provider.new))
    return download(file.url, file.filename, file.sha256)
