"""Random search paths and scopes, each with abipin's verdict and glibc's.

A consumer is built against release 1.0 of `shape`, which has two libraries and a program that
opens plug-ins. Release 1.1 moves files, search paths and symbols about.
"""

import os
import random
import subprocess
from functools import cache

import abipin
from support import native
from support.random_pairs import Pair

TAGS = {"RPATH": "-Wl,--disable-new-dtags", "RUNPATH": "-Wl,--enable-new-dtags"}
FOLDERS = ("lib", "lib/shape", "lib64")
CONSUMERS = ("program", "chain", "slash", "plug-in")
_VERSIONS = "V1 { global: shape_*; };"
_HOST = """#include <dlfcn.h>
int main(int count, char **words) { return !dlopen(words[1], RTLD_NOW); }
"""


def search_pair(seed, folder):
    """A consumer of 1.0 with a release 1.1 that is laid out at random."""
    chance = random.Random(seed)
    kind, is_versioned = chance.choice(CONSUMERS), chance.random() < 0.5
    old = _release(_Layout(), is_versioned)
    layout = _Layout().shuffled(chance)
    new = _release(layout, is_versioned)
    files, how = _consumer(chance, kind, old)
    channel, prefix = folder / "channel", folder / "prefix"
    native.conda_package(channel, "shape", "1.0", old)
    provider = native.conda_package(channel, "shape", "1.1", new)
    consumer = native.conda_package(channel, "user", "1", files, ["shape"], {"shape": "1.0"})
    native.install(prefix, "all", "1", new | files)
    command = ["bin/host", "lib/plug/user.so"] if kind == "plug-in" else ["bin/user"]
    done = subprocess.run(
        [prefix / each for each in command],
        env=os.environ | {"LD_BIND_NOW": "1"},
        capture_output=True,
    )
    [fit] = abipin.check(consumer, provider, contracts=["native"]).results
    description = f"seed {seed}: {kind}, {how}, versioned: {is_versioned}, {vars(layout)}"
    return Pair(description, fit.verdict, done.returncode == 0)


class _Layout:
    """Where a release has its files and symbols. As it is made, that is 1.0."""

    def __init__(self):
        self.core_folder, self.tag, self.path = "lib", "RPATH", ("lib",)
        self.links_core = True
        self.area, self.helper, self.hook, self.has_copies = "main", True, True, True

    def shuffled(self, chance):
        self.tag, self.has_copies = chance.choice(sorted(TAGS)), chance.random() < 0.5
        self.core_folder = chance.choice(("lib", *FOLDERS))
        self.path = tuple(each for each in FOLDERS if chance.random() < 0.6)
        self.area = chance.choice(("main", "main", "main", "core", "core", "absent"))
        self.links_core, self.helper, self.hook = (chance.random() < 0.8 for _ in range(3))
        return self


def _search_path(tag, home, folders):
    if not folders:
        return ()
    entries = (f"$ORIGIN/{os.path.relpath(each, home)}" for each in folders)
    return TAGS[tag], f"-Wl,-rpath,{':'.join(entries)}"


@cache
def _link(source, options, libraries=(), versions=None):
    libraries = dict(libraries)
    return native.link(
        source, "-Wl,--no-as-needed", *options, libraries=libraries, versions=versions
    )


def _copies(name):
    """A weak object and a unique one, as templates and inline functions leave behind."""
    return (
        f"__attribute__((weak)) int {name}_table = 1;\n"
        f'int {name}_once = 1; __asm__(".type {name}_once, @gnu_unique_object");\n'
    )


def _release(layout, is_versioned):
    versions = _VERSIONS if is_versioned else None

    def core(*functions):
        options = ("-shared", "-Wl,-soname,libcore.so.1")
        return _link(native.defining("shape_core", *functions), options, (), versions)

    source = native.defining("shape_name", *["shape_area"] * (layout.area == "main"))
    source += _copies("copy") * layout.has_copies
    libraries = ()
    if layout.links_core:  # to one that had the helper, whatever is shipped
        source += native.calling("shape_helper", entry="shape_scale")
        libraries = (("libcore.so.1", core("shape_helper")),)
    options = (
        "-shared",
        "-Wl,-soname,libshape.so.1",
        *_search_path(layout.tag, "lib", layout.path),
    )
    in_core = ["shape_helper"] * layout.helper + ["shape_area"] * (layout.area == "core")
    host = _HOST + native.defining("host_log", *["host_hook"] * layout.hook)
    return {
        "lib/libshape.so.1": _link(source, options, libraries, versions),
        f"{layout.core_folder}/libcore.so.1": core(*in_core),
        "bin/host": _link(host, ("-rdynamic", *_search_path("RPATH", "bin", ["lib"]))),
    }


def _consumer(chance, kind, old):
    """The consumer's files, and how they find their libraries."""
    tag = chance.choice(sorted(TAGS))
    folders = ["lib", *(each for each in FOLDERS[1:] if chance.random() < 0.4)]
    libraries = [("libshape.so.1", old["lib/libshape.so.1"])]
    if chance.random() < 0.4:
        libraries.append(("libcore.so.1", old["lib/libcore.so.1"]))
    how = f"{tag} {folders}, links {[name for name, _ in libraries]}"
    link_time = ("-Wl,--allow-shlib-undefined",)
    uses = ("shape_name", "shape_area")
    if kind == "plug-in":
        source = _copies("copy") + native.calling(*uses, "host_hook", entry="start")
        options = ("-shared", *_search_path(tag, "lib/plug", folders))
        return {"lib/plug/user.so": _link(source, options, tuple(libraries))}, how
    files, source = {}, _copies("copy") + native.calling(*uses)
    if kind == "slash":  # the linker records a library by its soname, which here is a path
        options = ("-shared", "-Wl,-soname,$ORIGIN/../lib/libshape.so.1")
        libraries[0] = ("libshape.so.1", _link(native.defining(*uses), options))
    if kind == "chain":
        own = chance.choice(sorted(TAGS))
        # With no path of its own it needs an RPATH above it, or it would not load with 1.0 either.
        path = () if tag == "RPATH" and chance.random() < 0.5 else ["lib"]
        options = ("-shared", "-Wl,-soname,libmid.so", *_search_path(own, "lib", path))
        files["lib/libmid.so"] = _link(native.calling(*uses, entry="mid"), options, (libraries[0],))
        libraries[0], source = ("libmid.so", files["lib/libmid.so"]), native.calling("mid")
        how += f", through a library with {own} {path}"
    options = (*link_time, *_search_path(tag, "bin", folders))
    return files | {"bin/user": _link(source, options, tuple(libraries))}, how
