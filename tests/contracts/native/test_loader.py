"""What the loader's search means for wheels, plug-ins, gates and damaged files."""

import shutil

import pytest

import abipin
from support import abipin_json
from support.native import (
    calling,
    conda_package,
    defining,
    install,
    library,
    link,
    only_on_linux,
    program,
)
from support.packages import build_wheel

pytestmark = only_on_linux

MINGW = "x86_64-w64-mingw32-gcc"


def verdict(consumer, provider):
    return abipin.check(consumer, provider).results[0].verdict


@pytest.mark.parametrize(("code", "expected"), [("", "unknown"), ("import ctypes", "ok")])
def test_a_wheels_library_that_left_the_search_path_needs_code_that_loads_it(
    offline, tmp_path, code, expected
):
    binary = library("libkiln.so", defining("fire"))
    source, libraries = calling("fire", entry="use"), {"libkiln.so": binary}
    user = library("libpot.so", source, rpath="$ORIGIN/../kiln/lib", libraries=libraries)
    consumer = build_wheel(tmp_path, "pot", "1", {"pot/libpot.so": user}, ["kiln"])
    old, new = (
        build_wheel(tmp_path, "kiln", n, {f"kiln/{f}/libkiln.so": binary, "kiln/__init__.py": code})
        for n, f in (("1", "lib"), ("2", "lib64"))
    )
    assert verdict(consumer, new) == expected
    assert abipin.diff(old, new, contracts=["native"]).exit_code == (expected != "ok")


def test_a_plug_in_without_its_host_is_not_blamed_on_a_library_further_down(offline, tmp_path):
    below = library("libcom.so", defining("error_message"))
    client = library("libpot.so", defining("pot"), libraries={"libcom.so": below})
    plug_in = library(None, calling("error_stack", entry="start"), libraries={"libpot.so": client})
    install(tmp_path / "env", "com", "1", {"lib/libcom.so": below})
    install(tmp_path / "env", "pot", "1", {"lib/libpot.so": client, "lib/a.so": plug_in}, ["com"])
    assert abipin_json("doctor", tmp_path / "env", expect=0)["findings"] == []


def test_the_gate_refuses_a_library_that_cannot_find_its_own(offline, tmp_path):
    core = library("libcore.so", defining("core"))
    front = library("libkiln.so", calling("core", entry="fire"), libraries={"libcore.so": core})
    old, new = (
        conda_package(tmp_path, "kiln", n, {"lib/libkiln.so": front, f"{f}/libcore.so": core})
        for n, f in (("1.0", "lib"), ("1.1", "lib64"))
    )
    found = abipin_json("gate", new, "--baseline", old, expect=1)["findings"]
    own = [(each["rule"], each["symbol"]) for each in found if each["module"] == "libkiln.so"]
    assert own == [("library-missing", "libcore.so")]


def test_a_symbol_that_the_library_leaves_undefined_may_be_the_consumers(offline, tmp_path):
    whole = library("libkiln.so", defining("fire"))
    lacking = library("libkiln.so", calling("hook", entry="fire"))
    provider = conda_package(tmp_path, "kiln", "2", {"lib/libkiln.so": lacking})
    plain = program(calling("fire"), libraries={"libkiln.so": whole})
    hooked = program(defining("hook") + calling("fire"), libraries={"libkiln.so": lacking})
    users = (
        conda_package(tmp_path, "pot", str(n), {"bin/pot": each}, ["kiln"])
        for n, each in enumerate((plain, hooked))
    )
    assert [verdict(each, provider) for each in users] == ["fails", "ok"]


def test_lost_weak_and_unique_objects_are_no_break(offline, tmp_path):
    copies = "__attribute__((weak)) int table = 1; int once = 1;"
    copies += '__asm__(".type once, @gnu_unique_object");'
    old, new = (
        conda_package(tmp_path, "kiln", n, {"lib/libkiln.so": library("libkiln.so", source)})
        for n, source in (("1", copies + defining("fire")), ("2", defining("fire")))
    )
    found = {(each.symbol, each.severity) for each in abipin.diff(old, new).findings}
    assert found == {("table", "warning"), ("once", "warning")}


def test_a_wheel_that_lacks_a_library_of_its_own_is_not_ok(offline, tmp_path):
    core = {"libkiln_core.so": library("libkiln_core.so", defining("core"))}
    front = {"libkiln.so": library("libkiln.so", calling("core", entry="fire"), libraries=core)}
    user = library("libpot.so", calling("fire", entry="use"), rpath="$ORIGIN/../k", libraries=front)
    consumer = build_wheel(tmp_path, "pot", "1", {"pot/libpot.so": user}, ["kiln"])
    provider = build_wheel(tmp_path, "kiln", "1", {"k/libkiln.so": front["libkiln.so"]})
    assert verdict(consumer, provider) == "unknown"


@pytest.mark.skipif(not shutil.which(MINGW), reason="it needs MinGW")
def test_a_dll_loses_a_forwarders_target_and_an_export_with_no_name(offline, tmp_path):
    def dll(name, exports):
        listing = tmp_path / "exports.def"
        listing.write_text(f"LIBRARY {name}\nEXPORTS\n{exports}\n")
        binary = link(defining("fire", "cool"), "-shared", listing, compiler=MINGW)
        return {f"Library/bin/{name}": binary}

    forwarder = "fire = core.fire @1"
    releases = (
        dll("kiln.dll", f"{forwarder}\ncool @7 NONAME") | dll("core.dll", "fire"),
        dll("kiln.dll", forwarder) | dll("core.dll", "cool"),
    )
    old, new = (
        conda_package(tmp_path, "kiln", str(n), files, subdir="win-64")
        for n, files in enumerate(releases)
    )
    lost = {each.symbol for each in abipin.diff(old, new).findings if each.module == "kiln.dll"}
    assert lost == {"fire", "#7"}


def test_a_binary_with_a_blank_end_is_unknown(kiln):
    data = kiln.potter["bin/potter"]
    blank = kiln.add("blank", {"bin/potter": data[:-2000].ljust(len(data), b"\0")}, "kiln")
    assert verdict(blank, kiln.packages["1.0", "0"]) == "unknown"


def test_a_musllinux_consumer_gets_the_musllinux_wheel(isolated_env, tmp_path):
    whole, lacking = (library("libkiln.so", defining(*n)) for n in (["fire", "cool"], ["fire"]))
    for tag, binary in (("manylinux_2_17", whole), ("musllinux_1_1", lacking)):
        files = {"kiln/libkiln.so": binary}
        build_wheel(isolated_env, "kiln", "1", files, tag=f"py3-none-{tag}_x86_64")
    source, libraries = calling("cool", entry="use"), {"libkiln.so": whole}
    files = {"pot/libpot.so": link(source, "-shared", libraries=libraries)}
    tag = "py3-none-musllinux_1_2_x86_64"
    assert (
        verdict(build_wheel(tmp_path, "pot", "1", files, ["kiln"], tag=tag), "pypi:kiln") == "fails"
    )
