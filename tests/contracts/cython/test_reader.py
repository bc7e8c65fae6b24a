"""The reader on modules that are compiled here, and on damaged ones."""

import bz2
import random
import sys
import zlib

import msgspec
import pytest
import zstandard

from abipin.binary.emulate import walk
from abipin.binary.image import Unreadable
from abipin.compat.needs import ReadJob, read_file_needs, read_needs
from abipin.config.load import load_project
from abipin.contracts.cython import reader, tables
from abipin.contracts.cython.model import Module
from abipin.contracts.cython.reader import read_module
from abipin.contracts.needs import Need
from abipin.packages.package import open_artifact
from support.cython import SUFFIX, compiled, judged, snapshot
from support.packages import build_wheel

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the binaries made here are ELF")

BY_USER = {"used_by": ("user",)}
EXPECTED = (
    Need(
        "shapes.core", "Circle", "type", size=40, check="warn", alignment=8, vtable=True, **BY_USER
    ),
    Need("shapes.core", "Loose", "type", size=24, check="ignore", alignment=8, **BY_USER),
    Need("shapes.core", "Point", "type", size=32, check="warn", alignment=8, **BY_USER),
    Need("shapes.core", "Strict", "type", size=24, check="error", alignment=8, **BY_USER),
    Need("shapes.core", "area", "function", "int (double)", **BY_USER),
    Need("shapes.core", "count", "function", "int (int)", **BY_USER),
    Need("shapes.core", "precision", "variable", "int", **BY_USER),
)
TEXT = b"int (double)\0area" * 50


def test_reads_a_stripped_module_with_a_compressed_table(user_binary):
    assert b"int (double)" not in user_binary
    needs = read_module(user_binary, "user")
    assert (needs.needs, needs.unread) == (EXPECTED, ())


@pytest.mark.parametrize(
    "flags",
    [
        "-O0 -DCYTHON_COMPRESS_STRINGS=1 -DPy_LIMITED_API=0x030b0000",
        pytest.param("-O2 -DCYTHON_COMPRESS_STRINGS=0 -fno-plt", marks=pytest.mark.slow),
        pytest.param("-Os -DCYTHON_COMPRESS_STRINGS=2", marks=pytest.mark.slow),
        pytest.param("-O1 -DCYTHON_USE_MODULE_STATE=1", marks=pytest.mark.slow),
    ],
)
def test_build_options_do_not_change_the_needs(user_source, flags):
    needs = read_module(compiled(user_source, *flags.split()), "user")
    assert (needs.needs, needs.unread) == (EXPECTED, ())


@pytest.mark.slow
def test_the_headers_of_an_old_glibc_do_not_change_the_needs(user_source, tmp_path):
    header = tmp_path / "old.h"
    header.write_text(
        '#include <cstring>\nextern "C" char *__rawmemchr(const char *, int);\n'
        "#define strchr __rawmemchr\n"
    )
    binary = compiled(user_source, "-Os", "-include", header)
    assert b"__rawmemchr" in binary
    needs = read_module(binary, "user")
    assert (needs.needs, needs.unread) == (EXPECTED, ())


def test_a_module_that_is_not_cythons_needs_nothing(tmp_path):
    source = tmp_path / "plain.cpp"
    source.write_text('extern "C" void *PyInit_plain() { return 0; }\n')
    needs = read_module(compiled(source), "plain")
    assert (needs.modules, needs.needs, needs.unread) == (("plain",), (), ())


def test_another_architecture_is_unknown_only_for_the_packages_that_it_names(user_binary):
    power_pc = user_binary[:18] + (21).to_bytes(2, "little") + user_binary[20:]
    needs = read_module(power_pc, "user")
    assert [each.reason for each in needs.unread] == ["code for ppc64le cannot be read"]
    assert judged(needs, snapshot({})).verdict == "unknown"
    assert judged(needs, snapshot({}, name="sklearn")).verdict == "ok"


@pytest.mark.parametrize("hidden", [b"PyImport_ImportModule", b"PyCapsule_IsValid"])
def test_a_check_that_is_linked_in_but_not_found_is_unknown(user_binary, hidden):
    needs = read_module(user_binary.replace(hidden, hidden.upper()), "user")
    assert not needs.needs
    assert "no use of it was found" in needs.unread[0].reason


def test_a_cython_that_is_too_old_is_named_as_the_cause(tmp_path):
    source = tmp_path / "old.cpp"
    source.write_text(
        'const char *messages[] = {"%.200s.%.200s is not a type object",\n'
        '"%.200s.%.200s has the wrong size, try recompiling. Expected %zd, got %zd"};\n'
    )
    assert "older than 0.29" in read_module(compiled(source), "old").unread[0].reason


def test_running_out_of_steps_is_unknown(user_binary, monkeypatch):
    monkeypatch.setattr(walk, "MAX_INSTRUCTIONS", 500)
    assert "over the limit of 500 steps" in read_module(user_binary, "user").unread[0].reason


@pytest.mark.parametrize(
    "content", [b"", b"\x7fELF", b"MZ" + bytes(99), b"\xca\xfe\xba\xbe", b"text"]
)
def test_what_is_no_library_may_need_anything(content):
    assert judged(read_module(content, "user"), snapshot({}, name="anything")).verdict == "unknown"


def test_a_truncated_module_is_read_whole_or_is_unknown(user_binary):
    unrelated = snapshot({"anything.api": Module(True)}, name="anything")
    for length in random.Random(1).sample(range(len(user_binary)), 40):
        needs = read_module(user_binary[:length], "user")
        assert needs.needs == EXPECTED or judged(needs, unrelated).verdict == "unknown", length


@pytest.mark.portable
def test_a_mutated_module_never_seems_to_need_nothing(user_binary):
    """A changed byte may be a changed name or size, so the needs themselves may differ."""
    chance = random.Random(2)
    for attempt in range(80):
        mutated = bytearray(user_binary)
        reach = chance.choice([64, 1024, 8192, len(mutated)])
        for _ in range(chance.choice([1, 4, 32])):
            mutated[chance.randrange(reach)] = chance.choice([0, 0xFF, chance.randrange(256)])
        needs = read_module(bytes(mutated), "user")
        assert needs.needs or needs.unread, attempt


def test_only_a_provider_that_forbids_it_is_not_decoded(user_binary, tmp_path):
    (tmp_path / "user.so").write_bytes(user_binary)
    read = read_file_needs(ReadJob(str(tmp_path / "user.so"), "user"))
    expected = tuple(msgspec.structs.replace(need, contract="cython") for need in EXPECTED)
    assert read.needs == expected
    (tmp_path / "abipin.toml").write_text('[provider]\nname = "user"\n[lines]\n')

    def needs_as(name):
        wheel = build_wheel(tmp_path, name, "1", {f"user{SUFFIX}": user_binary})
        return read_needs(open_artifact(wheel), load_project(tmp_path))

    assert needs_as("user").needs == expected
    (tmp_path / "abipin.toml").write_text('[provider]\nname = "user"\ndecode = false\n[lines]\n')
    for needs in map(needs_as, ("user", "cuda_bindings", "cuda-python")):
        assert not needs.needs
        assert "never decoded" in needs.unread[0].reason


@pytest.mark.parametrize("compress", [zlib.compress, bz2.compress, zstandard.compress])
def test_each_compression_is_unpacked_up_to_the_limit(compress, monkeypatch):
    assert tables.decompress(compress(TEXT)) == TEXT
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", len(TEXT) - 1)
    with pytest.raises(Unreadable, match="over the limit"):
        tables.decompress(compress(TEXT))


def test_lzss_undoes_cythons_own_compressor():
    lzss = pytest.importorskip("Cython.LZSS")
    chance = random.Random(3)
    words = [chance.randbytes(chance.randrange(3, 60)) for _ in range(150)]
    text = b"".join(chance.choices(words, k=600))
    packed = lzss.lzss_compress(text)
    assert tables.unpack_lzss(packed + b"more", len(text)) == (text, len(packed))
    assert tables.unpack_lzss(packed[:-3], len(text)) is None


def test_an_import_list_repeats_empty_signatures_and_must_add_up():
    packed = b"int (int)\0\0void (void)\0a\0b\0c"
    expected = [("a", "int (int)"), ("b", "int (int)"), ("c", "void (void)")]
    assert tables.import_list(packed) == expected
    assert tables.import_list(packed[:-2]) == tables.import_list(packed[:-1]) == []


@pytest.mark.slow
def test_a_walk_that_is_given_up_does_not_spoil_the_next(user_source, monkeypatch):
    near = reader._Reading._walk_near_landmarks

    def given_up(self, function):
        near(self, function)
        raise Unreadable("at its very end")

    monkeypatch.setattr(reader._Reading, "_walk_near_landmarks", given_up)
    needs = read_module(
        compiled(user_source, "-O1", "-fno-inline"), "user", own_modules=["shapes.core"]
    )
    assert (needs.needs, needs.unread) == ((), ())
