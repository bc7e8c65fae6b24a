"""Small real wheels and conda packages, and repodata for them."""

import hashlib
import io
import json
import sysconfig
import tarfile
import venv
import zipfile

import yaml

from abipin.channel.repodata import no_instructions, section_of
from abipin.packages.archives import zstd
from abipin.platforms import host_platform, host_python

HOST = host_platform()
PLATFORM_TAG = sysconfig.get_platform().replace("-", "_").replace(".", "_")
PURE = "py3-none-any"
LICENSE = "Anyone may use this test package for anything.\n"


def write_files(folder, files):
    """`files` maps each path below `folder` to its text or its bytes."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def distribution(name, version, files, requires=(), tag=None, headers=(), installer="pip"):
    """`files` with their .dist-info, as in a wheel or in site-packages."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    metadata = ["Metadata-Version: 2.4", f"Name: {name}", f"Version: {version}", *headers]
    metadata += [f"Requires-Dist: {each}" for each in requires]
    added = {
        "METADATA": "\n".join(metadata) + "\n",
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag or _host_tag()}\n",
        "licenses/LICENSE": LICENSE,
        **({"INSTALLER": installer} if installer else {}),
    }
    files = files | {f"{info}/{path}": text.encode() for path, text in added.items()}
    listed = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    return files | {f"{info}/RECORD": listed.encode()}


def build_wheel(folder, name, version, files=None, requires=(), tag=None, headers=()):
    """Write a wheel, by default for this Python and platform."""
    path = folder / f"{name.replace('-', '_')}-{version}-{tag or _host_tag()}.whl"
    _write_zip(path, distribution(name, version, files or {}, requires, tag, headers, None))
    return path


def add_package(channel, record, ending=".conda", run_exports=None, files=None, info=None):
    """Write a conda package into the record's subdir of `channel`.

    `files` are below the prefix. One that is text, and not bytes, is a link to that path.
    """
    files = files or {}
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "size_in_bytes": len(data),
            "sha256": hashlib.sha256(data).hexdigest(),
        }
        if isinstance(data, bytes)
        else {"_path": path, "path_type": "softlink"}
        for path, data in files.items()
    ]
    documents = {"index": record, "about": {}, "paths": {"paths": paths, "paths_version": 1}}
    documents |= {"run_exports": run_exports} if run_exports else {}
    metadata = {f"info/{name}.json": json.dumps(each).encode() for name, each in documents.items()}
    metadata |= {"info/files": "\n".join(files).encode(), **(info or {})}
    path = channel / record["subdir"] / filename_of(record, ending)
    if ending == ".tar.bz2":
        write_files(path.parent, {path.name: tar_of(metadata | files, "w:bz2")})
        return path
    parts = {"pkg": files, "info": metadata}
    members = {f"{name}-{path.stem}.tar.zst": zstd.compress(tar_of(parts[name])) for name in parts}
    _write_zip(path, {"metadata.json": '{"conda_pkg_format_version": 2}', **members})
    return path


def _write_zip(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def _host_tag():
    python = "cp" + host_python().replace(".", "")
    return f"{python}-{python}-{PLATFORM_TAG}"


def record(name, version="1.0", depends=(), build="0", subdir="linux-64", **fields):
    return {
        "name": name,
        "version": version,
        "build": build,
        "build_number": 0,
        "depends": list(depends),
        "subdir": subdir,
        "timestamp": 1_660_000_000_000,
        **fields,
    }


def filename_of(record, ending=".conda"):
    return "{name}-{version}-{build}".format(**record) + ending


def repodata_of(*records):
    return {"packages": {}, "packages.conda": {filename_of(each): each for each in records}}


def instructions_for(changes=None, **lists):
    instructions = {**no_instructions(), **lists}
    for filename, changed in (changes or {}).items():
        instructions[section_of(filename)][filename] = changed
    return instructions


def tar_of(members, mode="w"):
    """`members` maps each name to its bytes, or to the text of a symbolic link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, str):
                member.type, member.linkname, data = tarfile.SYMTYPE, data, b""
            member.size, member.mode = len(data), 0o755 if name.startswith("bin/") else 0o644
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def rattler_build_recipe(host):
    resolved = [{"name": name, "version": version, "build": "0"} for name, version in host.items()]
    recipe = {
        "finalized_dependencies": {"host": {"specs": [], "resolved": resolved} if host else None}
    }
    return {"info/recipe/rendered_recipe.yaml": yaml.safe_dump(recipe).encode()}


def conda_build_recipe(host):
    entries = [f"{name} {version} h0_0" for name, version in host.items()]
    return {"info/recipe/meta.yaml": yaml.safe_dump({"requirements": {"host": entries}}).encode()}


def add_conda(
    channel,
    name,
    version,
    depends=(),
    files=None,
    info=None,
    python=None,
    run_exports=None,
    **fields,
):
    """Add a Python package, whose `files` are below site-packages."""
    python = python or host_python()
    index = record(name, version, depends, **{"subdir": HOST, **fields})
    index["build"] = f"py{python.replace('.', '')}_{index['build']}"
    on_windows = index["subdir"].startswith("win")
    site = "Lib/site-packages" if on_windows else f"lib/python{python}/site-packages"
    files = {f"{site}/{path}": data for path, data in (files or {}).items()}
    return add_package(channel, index, run_exports=run_exports, files=files, info=info)


def empty_environment(folder):
    """Make a virtual environment; returns its site-packages."""
    venv.create(folder, symlinks=not HOST.startswith("win"))
    return next(folder.rglob("site-packages"))
