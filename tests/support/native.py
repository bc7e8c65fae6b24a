"""Small C and C++ libraries and programs, really compiled, and the packages that hold them."""

import copy
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from abipin.channel.index import index_channel
from support.packages import HOST, add_package, conda_build_recipe, record, write_files

only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs glibc's loader")


def link(source, *options, libraries=None, versions=None, compiler="gcc"):
    """The binary of one source file. `libraries` maps file names to what it is linked to."""
    with tempfile.TemporaryDirectory() as name:
        code = "a.cpp" if "++" in compiler else "a.c"
        folder = write_files(Path(name), {code: source, "map": versions or "", **(libraries or {})})
        command = [compiler, code, "-o", "out.bin", "-fPIC", "-L.", "-Wl,-rpath-link,.", *options]
        command += ["-Wl,--version-script=map"] if versions else []
        command += [f"-l:{each}" for each in libraries or ()]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (folder / "out.bin").read_bytes()


def library(soname, source, *options, rpath="$ORIGIN", **more):
    named = [f"-Wl,-soname,{soname}"] if soname else []
    return link(source, "-shared", *named, f"-Wl,--no-as-needed,-rpath,{rpath}", *options, **more)


def program(source, *options, **more):
    return link(source, "-Wl,--no-as-needed,-rpath,$ORIGIN/../lib", *options, **more)


def defining(*functions):
    return "".join(f"int {name}(void) {{ return 1; }}\n" for name in functions)


def calling(*functions, entry="main"):
    declared = "".join(f"int {name}(void);\n" for name in functions)
    calls = " + ".join(f"{name}()" for name in functions) or "0"
    return f"{declared}int {entry}(void) {{ return ({calls}) < 0; }}\n"


def c_module(name, *functions):
    """The source of an extension module that calls the functions. It needs no Python headers."""
    definition = f'static void *definition[16] = {{(void *)1, 0, 0, 0, 0, "{name}"}};'
    return f"""
        {calling(*functions, entry="use")}
        {definition}
        void *PyModuleDef_Init(void *);
        void *PyInit_{name}(void) {{ return use() ? 0 : PyModuleDef_Init(definition); }}
    """


def conda_package(channel, name, version, files, depends=(), host=None, exports=None, **fields):
    """A package without Python. `host` is what it records that it was built against."""
    index = record(name, version, depends, **{"subdir": HOST, **fields})
    info = conda_build_recipe(host) if host else None
    return add_package(
        channel, index, run_exports=exports and {"weak": exports}, files=files, info=info
    )


def install(prefix, name, version, files, depends=(), channel=None, url=None):
    """Put a conda package's files and its record into `prefix`."""
    for path, data in files.items():
        (prefix / path).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(data, str):
            (prefix / path).symlink_to(data)
        else:
            (prefix / path).write_bytes(data)
            (prefix / path).chmod(0o755)
    url = f"{channel.as_uri()}/{HOST}/{name}.conda" if channel else url
    entry = {"name": name, "version": version, "files": [*files], "depends": depends, "url": url}
    write_files(prefix, {f"conda-meta/{name}-{version}-0.json": json.dumps(entry)})


def really_loads(path):
    """Whether glibc loads a program or a library with every symbol bound."""
    opener = [sys.executable, "-S", "-c", "import _ctypes, sys; _ctypes.dlopen(sys.argv[1], 2)"]
    command = [path] if path.parent.name == "bin" else [*opener, path]
    env = os.environ | {"LD_BIND_NOW": "1"}
    return subprocess.run(command, env=env, capture_output=True).returncode == 0


class Kiln:
    """The provider `kiln` in a channel, and the program `potter`, which was built against 1.0.

    1.1 adds a function. Builds 0 and 1 of 1.2 lack one that build 2 has again, 1.3 has it, 1.4
    lacks it for good, and 2.0 has another soname.
    """

    FUNCTIONS = ("kiln_fire", "kiln_cool")

    def __init__(self, folder):
        self.channel = folder / "channel"
        whole, lacking = self.FUNCTIONS, self.FUNCTIONS[:1]
        self.files = {
            ("1.0", "0"): self.release(whole),
            ("1.1", "0"): self.release((*whole, "kiln_glaze")),
            ("1.2", "0"): self.release(lacking),
            ("1.2", "1"): self.release(lacking),
            ("1.2", "2"): self.release(whole),
            ("1.3", "0"): self.release(whole),
            ("1.4", "0"): self.release(lacking),
            ("2.0", "0"): self.release(whole, major=2),
        }
        self.packages = {
            key: conda_package(
                self.channel, "kiln", key[0], files, exports=[f"kiln >={key[0]},<2.0a0"],
                build=key[1], build_number=int(key[1]),
            )
            for key, files in self.files.items()
        }  # fmt: skip
        self.clay = {"lib/libclay.so.3": library("libclay.so.3", defining("knead"))}
        conda_package(self.channel, "clay", "3", self.clay)
        self.potter = self.consumer(*whole)
        self.package = self.add("potter", self.potter, "kiln >=1.0", host={"kiln": "1.0"})

    @staticmethod
    def release(functions, major=1):
        name = f"libkiln.so.{major}"
        return {f"lib/{name}.0": library(name, defining(*functions)), f"lib/{name}": f"{name}.0"}

    def consumer(self, *functions, version="1.0"):
        libraries = {
            "libkiln.so.1": self.files[version, "0"]["lib/libkiln.so.1.0"],
            "libclay.so.3": self.clay["lib/libclay.so.3"],
        }
        return {"bin/potter": program(calling(*functions, "knead"), libraries=libraries)}

    def add(self, name, files, *depends, **fields):
        path = conda_package(self.channel, name, "1", files, [*depends, "clay"], **fields)
        index_channel(self.channel)
        return path

    def copy_to(self, folder):
        """A copy whose channel a test may change."""
        other = copy.copy(self)
        other.channel = shutil.copytree(self.channel, folder / "channel")
        return other
