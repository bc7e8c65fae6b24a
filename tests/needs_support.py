"""A small Cython provider and its consumers, generated from plain descriptions and really built."""

import json
import os
import re
import sys
import sysconfig
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

from abipin.abi import confirm
from abipin.abi.snapshot import ExtensionType, Module, Snapshot, encode_snapshot
from abipin.artifacts.platforms import host_platform, host_python
from abipin.process import run, run_foreign
from abipin.toolchain.compilers import compile_cxx
from abipin.toolchain.environments import run_uv

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
INCLUDE = Path(sysconfig.get_path("include"))


@dataclass(frozen=True)
class Interface:
    """What the module `shapes.core` exports."""

    functions: dict = field(default_factory=dict)  # name to the type of its argument
    variables: dict = field(default_factory=dict)  # name to type
    classes: dict = field(default_factory=dict)  # name to (number of fields, has a C method)
    undeclared: dict = field(default_factory=dict)  # classes not in the .pxd, to number of fields
    module: str = "shapes.core"

    def pxd(self):
        lines = [f"cdef int {name}({kind} x) except -1" for name, kind in self.functions.items()]
        lines += [f"cdef {kind} {name}" for name, kind in self.variables.items()]
        for name, (fields, has_method) in self.classes.items():
            lines += [f"cdef class {name}:", *(f"    cdef double f{i}" for i in range(fields))]
            lines += ["    cdef int method(self) except -1"] * has_method
        return "\n".join([*lines, ""])

    def pyx(self):
        lines = [
            f"cdef int {n}({kind} x) except -1: return 1" for n, kind in self.functions.items()
        ]
        for name, (_, has_method) in self.classes.items():
            body = "cdef int method(self) except -1: return 1" if has_method else "pass"
            lines += [f"cdef class {name}:", f"    {body}"]
        for name, fields in self.undeclared.items():
            lines += [f"cdef class {name}:", *(f"    cdef double f{i}" for i in range(fields))]
        return "\n".join([*lines, ""])

    def declarations(self):
        return {"shapes/__init__.py": "", f"{self.module.replace('.', '/')}.pxd": self.pxd()}


BASE = Interface(
    functions={"area": "double", "scale": "double", "count": "int", "rotate": "long"},
    variables={"precision": "int"},
    classes={"Circle": (2, True), "Point": (2, False)},
    undeclared={"Strict": 1, "Loose": 1},
)
# Only a type that a consumer declares itself can have another check than a warning.
EXTERN_TYPES = """
cdef extern from *:
    "typedef struct { PyObject_HEAD double f0; } StrictObject, LooseObject;"
    ctypedef class shapes.core.Strict [object StrictObject, check_size error]: pass
    ctypedef class shapes.core.Loose [object LooseObject, check_size ignore]: pass
"""


def consumer_source(functions, subclassed=None):
    lines = ["cimport shapes.core as core", EXTERN_TYPES, "def use():"]
    lines += [f"    core.{name}(1)" for name in functions] + ["    return None"]
    if subclassed:
        lines += [f"cdef class Mine(core.{subclassed}):", "    cdef int extra"]
    return "\n".join([*lines, ""])


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def install_cython(folder, version):
    """Another Cython than ours, for `translate`."""
    target = folder / f"cython-{version}"
    if not target.exists():
        command = ["pip", "install", "--python", sys.executable, "--target", target]
        run_uv([*command, f"cython=={version}"], from_indexes=True).require("installing Cython")
    return target


def translate(folder, module, source, files, cython=None):
    """The C++ file of a module. `files` are the .pxd files and packages that it needs."""
    stem = module.replace(".", "/")
    write(folder, {**files, f"{stem}.pyx": source})
    env = os.environ | ({"PYTHONPATH": str(cython)} if cython else {})
    command = [sys.executable, "-m", "cython", "-3", "--cplus", "-I.", f"{stem}.pyx"]
    run(command, cwd=folder, env=env).require("cython")
    return folder / f"{stem}.cpp"


def compiled(source, *flags):
    output = source.with_suffix(".built")
    arguments = ["-w", "-shared", "-fPIC", "-s", *flags, "-o", output, source]
    compile_cxx(arguments, [INCLUDE]).require("compiling")
    return output.read_bytes()


def build_provider(folder, interface, cython=None):
    """The files that the provider installs."""
    source = translate(folder, interface.module, interface.pyx(), interface.declarations(), cython)
    binary = {interface.module.replace(".", "/") + SUFFIX: compiled(source, "-O0")}
    return {**interface.declarations(), **binary}


def wheel(folder, name, version, files, requires=(), tag=None):
    python = "cp" + host_python().replace(".", "")
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    tag = tag or f"{python}-{python}-{platform}"
    stem = f"{name.replace('-', '_')}-{version}"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    files = {
        **files,
        f"{stem}.dist-info/METADATA": "\n".join(
            headers + [f"Requires-Dist: {r}" for r in requires]
        ),
        f"{stem}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{path},,\n" for path in files)
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return folder / f"{stem}-{tag}.whl"


def snapshot(modules, version="1.0", name="shapes", **fields):
    """`modules` maps each name to a Module."""
    fields = {"python": host_python(), "platform": host_platform(), **fields}
    filename = f"{name}-{version}.whl"
    return Snapshot(name, version, filename=filename, sha256=filename, modules=modules, **fields)


def saved_snapshot(folder, version, capsules=(), types=(), **fields):
    """A snapshot file of a release that differs from BASE in the given capsules and types."""
    offered = {name: f"int ({kind})" for name, kind in BASE.functions.items()} | BASE.variables
    classes = {"Circle": ExtensionType(40, vtable=True), "Point": ExtensionType(32)}
    classes |= dict.fromkeys(BASE.undeclared, ExtensionType(24))
    core = Module(True, offered | dict(capsules), classes | dict(types))
    path = folder / f"shapes-{version}.json"
    path.write_bytes(encode_snapshot(snapshot({"shapes.core": core}, version, **fields)))
    return path


def real_import(folder, files, module):
    """The verdict and the message that Python gives for `module` among `files`."""
    write(folder, files)
    script = Path(confirm.__file__).with_name("confirm_probe.py")
    command = [sys.executable, "-S", script, folder / "outcome", module]
    run_foreign(
        command, timeout=60, env={"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    ).require("importing")
    outcome = json.loads((folder / "outcome").read_text())
    grown = [text for text in outcome["warnings"] if "size changed" in text]
    if outcome["errors"]:
        # Cython 3 gives the size of a type that may not grow as a range, such as 32-32.
        return "fails", re.sub(r"\b(\d+)-\1\b", r"\1", outcome["errors"][0])
    return ("risky", grown[0]) if grown else ("ok", None)
