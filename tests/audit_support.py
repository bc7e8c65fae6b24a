"""Real Cython providers and consumers, compiled here and packed as conda packages and wheels."""

import hashlib
import json
import zipfile

import yaml
import zstandard

from abipin.artifacts.platforms import host_platform, host_python
from abipin.toolchain.compilers import compile_cxx, cythonize
from abipin.toolchain.pythons import find_python
from channel_support import filename_of, record, tar_of

SUBDIR = host_platform()


def compiled(folder, module, source, python=None, includes=(), declarations=None):
    """The site-packages files of one extension module, built in `folder`."""
    interpreter = find_python(python or host_python())
    stem = module.replace(".", "/")
    files = {f"{stem}.pxd": declarations.encode()} if declarations else {}
    if "." in module:
        files[f"{module.partition('.')[0]}/__init__.py"] = b""
    unpack({**files, f"{stem}.pyx": source.encode()}, folder)
    cythonize(folder / f"{stem}.pyx", [folder, *includes]).require("cython")
    flags = ["-O0", "-w", "-shared", "-fPIC", "-o", folder / "built", folder / f"{stem}.cpp"]
    compile_cxx(flags, [interpreter.include, *includes]).require("compiling")
    return {**files, stem + interpreter.extension_suffix: (folder / "built").read_bytes()}


def unpack(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def rattler_build_recipe(host):
    resolved = [{"name": name, "version": version, "build": "0"} for name, version in host.items()]
    recipe = {
        "finalized_dependencies": {"host": {"specs": [], "resolved": resolved} if host else None}
    }
    return {"info/recipe/rendered_recipe.yaml": yaml.safe_dump(recipe).encode()}


def conda_build_recipe(host):
    entries = [f"{name} {version} h0_0" for name, version in host.items()]
    return {"info/recipe/meta.yaml": yaml.safe_dump({"requirements": {"host": entries}}).encode()}


def add_conda(channel, name, version, depends=(), files=None, info=None, python=None, **fields):
    """Write an installable package into `channel`; returns its path."""
    python = python or host_python()
    index = record(name, version, depends, **{"subdir": SUBDIR, **fields})
    index["build"] = f"py{python.replace('.', '')}_{index['build']}"
    content = {
        f"lib/python{python}/site-packages/{path}": data for path, data in (files or {}).items()
    }
    paths = [
        {
            "_path": path,
            "path_type": "hardlink",
            "size_in_bytes": len(data),
            "sha256": _sha256(data),
        }
        for path, data in content.items()
    ]
    metadata = {
        "info/index.json": json.dumps(index).encode(),
        "info/paths.json": json.dumps({"paths": paths, "paths_version": 1}).encode(),
        **(info or {}),
    }
    path = channel / index["subdir"] / filename_of(index)
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", '{"conda_pkg_format_version": 2}')
        archive.writestr(f"pkg-{path.stem}.tar.zst", zstandard.compress(tar_of(content), 1))
        archive.writestr(f"info-{path.stem}.tar.zst", zstandard.compress(tar_of(metadata), 1))
    return path


def distribution(name, version, files, requires=(), installer="pip"):
    """`files` with their .dist-info, as in a wheel or in site-packages."""
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = [
        f"Name: {name}",
        f"Version: {version}",
        *(f"Requires-Dist: {each}" for each in requires),
    ]
    files = {
        **files,
        f"{info}/METADATA": "\n".join(["Metadata-Version: 2.1", *headers, ""]).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {_tag()}\n".encode(),
        f"{info}/INSTALLER": installer.encode(),
    }
    listed = "".join(f"{path},,\n" for path in (*files, f"{info}/RECORD"))
    return {**files, f"{info}/RECORD": listed.encode()}


def add_wheel(folder, name, version, files, requires=()):
    path = folder / f"{name.replace('-', '_')}-{version}-{_tag()}.whl"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in distribution(name, version, files, requires).items():
            archive.writestr(member, content)
    return path


def _tag():
    import sysconfig

    python = "cp" + host_python().replace(".", "")
    return f"{python}-{python}-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"


def _sha256(data):
    return hashlib.sha256(data).hexdigest()
