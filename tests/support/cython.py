"""A small Cython provider and its consumers, generated from plain descriptions and really built."""

import json
import os
import re
import sys
import sysconfig
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from abipin.compat.attribution.across_releases import attribute
from abipin.compat.judge import Consumer, judge
from abipin.confirm import import_pair as confirm
from abipin.contracts.cython import Cython
from abipin.contracts.cython.model import ExtensionType, Module, Modules
from abipin.packages.package import Package
from abipin.packages.snapshot import Snapshot, encode_snapshot
from abipin.platforms import host_platform, host_python
from abipin.process import run, run_foreign
from abipin.toolchain.compilers import compile_cxx
from abipin.toolchain.environments import run_uv
from abipin.toolchain.pythons import find_python
from support.packages import write_files

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
INCLUDE = Path(sysconfig.get_path("include"))
_PYTHON_DLL = Path(sys.base_prefix, "python{}{}.dll".format(*sys.version_info))
# What makes a shared library an extension module. On Windows the compiler is MinGW.
LINK_OPTIONS = {
    "darwin": ["-undefined", "dynamic_lookup"],
    "win32": ["-DMS_WIN64", "-static", _PYTHON_DLL],
}.get(sys.platform, [])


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


def install_cython(folder, version):
    """Another Cython than ours, for `translate`."""
    target = folder / f"cython-{version}"
    if not target.exists():
        command = ["pip", "install", "--python", sys.executable, "--target", target]
        run_uv([*command, f"cython=={version}"], from_indexes=True).require("installing Cython")
    return target


def translate(folder, module, source, files, cython=None, includes=()):
    """The C++ file of a module. `files` are the .pxd files and packages that it needs."""
    stem = module.replace(".", "/")
    write_files(folder, {**files, f"{stem}.pyx": source})
    env = os.environ | ({"PYTHONPATH": str(cython)} if cython else {})
    command = [sys.executable, "-m", "cython", "-3", "--cplus", "-I.", f"{stem}.pyx"]
    command += [f"-I{each}" for each in includes]
    run(command, cwd=folder, env=env).require("cython")
    return folder / f"{stem}.cpp"


def compiled(source, *flags, includes=(INCLUDE,)):
    output = source.with_suffix(".built")
    arguments = ["-w", "-shared", "-fPIC", "-s", *flags, "-o", output, source, *LINK_OPTIONS]
    compile_cxx(arguments, includes).require("compiling")
    return output.read_bytes()


def build_provider(folder, interface, cython=None):
    """The files that the provider installs."""
    source = translate(folder, interface.module, interface.pyx(), interface.declarations(), cython)
    binary = {interface.module.replace(".", "/") + SUFFIX: compiled(source, "-O0")}
    return {**interface.declarations(), **binary}


def snapshot(modules, version="1.0", name="shapes", **fields):
    """`modules` maps each name to a Module. The fields are Cython's, or the snapshot's own."""
    offered = {
        key: fields.pop(key) for key in ("other_modules", "pxds", "libraries") if key in fields
    }
    filename = f"{name}-{version}.whl"
    fields = {"python": host_python(), "platform": host_platform(), "filename": filename, **fields}
    return Cython().store(
        Snapshot(name, version, sha256=filename, **fields), Modules(modules, **offered)
    )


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
    write_files(folder, files)
    script = Path(confirm.__file__).with_name("probe.py")
    job = {
        "names": [module],
        "modules": [module],
        "output": str(folder / "outcome"),
        "prefix": None,
    }
    command = [sys.executable, "-S", script, write_files(folder, {"job": json.dumps(job)}) / "job"]
    run_foreign(
        command, timeout=60, env={"PYTHONPATH": str(folder), "PYTHONSAFEPATH": "1"}
    ).require("importing")
    outcome = json.loads((folder / "outcome").read_text())
    grown = [text for text in outcome["warnings"] if "size changed" in text]
    if outcome["errors"]:
        # Cython 3 gives the size of a type that may not grow as a range, such as 32-32.
        return "fails", re.sub(r"\b(\d+)-\1\b", r"\1", outcome["errors"][0])
    return ("risky", grown[0]) if grown else ("ok", None)


def extension_module(folder, module, source, python=None, includes=(), declarations=None):
    """The site-packages files of one extension module, built in `folder`."""
    interpreter, stem = find_python(python or host_python()), module.replace(".", "/")
    files = {f"{stem}.pxd": declarations.encode()} if declarations else {}
    if "." in module:
        files[f"{module.partition('.')[0]}/__init__.py"] = b""
    generated = translate(folder, module, source, files, includes=includes)
    binary = compiled(generated, "-O0", includes=[interpreter.include, *includes])
    return {**files, stem + interpreter.extension_suffix: binary}


def judged(needs, release):
    """The one judge's verdict, for a consumer of the release's own Python and platform."""
    package = Package("wheel", "user", "1", platforms=(release.platform,), python=release.python)
    labelled = tuple(replace(need, contract=need.contract or "cython") for need in needs.needs)
    consumer = Consumer(package, replace(needs, needs=labelled))
    return judge(consumer, attribute(consumer, (), [release]).taken, release)
