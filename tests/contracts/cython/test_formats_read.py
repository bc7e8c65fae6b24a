"""The reader on one published package in each file format. It needs no reference data."""

import gc

import pytest

from abipin.binary.image import Image
from abipin.compat.needs import open_consumer, read_needs
from abipin.contracts import capable
from abipin.contracts.base import read_linked
from abipin.contracts.capabilities import Binary, ReadsBinaries
from abipin.contracts.cython.reader import read_module
from abipin.sources.refs import Selection

# The sizes and the signature are those that importing cymem 2.0.8 and murmurhash 1.0.10 gives.
RECORDED = [
    ("cymem.cymem", "Address", 40),
    ("cymem.cymem", "Pool", 64),
    ("cymem.cymem", "PyFree", 32),
    ("cymem.cymem", "PyMalloc", 32),
    ("murmurhash.mrmr", "hash128_x86", "void (void const *, int, uint32_t, void *)"),
]
MAGIC = {
    "linux-64": b"\x7fELF",
    "linux-aarch64": b"\x7fELF",
    "win-64": b"MZ",
    "osx-64": b"\xcf\xfa\xed\xfe",
    "osx-arm64": b"\xcf\xfa\xed\xfe",
}


@pytest.mark.slow
@pytest.mark.parametrize("platform", MAGIC)
def test_the_needs_of_preshed(platform):
    wheel = open_consumer("pypi:preshed==3.0.9", Selection("3.11", platform))
    binaries = dict(wheel.read_files(set(wheel.extension_modules.values()).__contains__))
    assert len(binaries) == 3 and all(
        each.startswith(MAGIC[platform]) for each in binaries.values()
    )
    found = read_needs(wheel)
    assert [(n.module, n.symbol, n.size or n.signature) for n in found.needs] == RECORDED
    assert not found.unread


@pytest.mark.slow
@pytest.mark.parametrize(
    "release",
    [
        "cuda-core==1.3.1",  # functions in fragments, and lengths written as vectors
        "lxml==6.2.1",  # a function that starts before its unwind record
    ],
)
def test_windows_on_arm_needs_what_windows_on_x64_does(release):
    def needs(platform):
        """By module. Only the x64 wheel of cuda-core has a build for each of CUDA 12 and 13."""
        wheel = open_consumer(f"pypi:{release}", Selection("3.12", platform))
        found = {}
        for path, data in wheel.read_files(lambda p: p in wheel.module_paths and "cu12" not in p):
            name = wheel.module_paths[path].replace(".cu13", "")
            found[name] = read_module(data, name, platform)
        return found

    on_arm = needs("win-arm64")
    assert any(each.needs for each in on_arm.values())
    assert not any(each.unread for each in on_arm.values())
    assert on_arm == needs("win-64")


@pytest.mark.slow
@pytest.mark.parametrize("platform", MAGIC)
def test_no_binary_stays_in_memory_once_it_is_read(platform):
    """The command seldom collects cycles, so one that held an image would hold its whole file."""
    wheel = open_consumer("pypi:preshed==3.0.9", Selection("3.11", platform))
    gc.collect()
    gc.disable()
    try:
        assert len(read_linked(wheel).binaries) == 3
        for file in wheel.binaries():
            binary = Binary(wheel.module_paths[file.path], file.data, platform)
            assert sum(len(contract.needs(binary).needs) for contract in capable(ReadsBinaries))
        assert not [each for each in gc.get_objects() if isinstance(each, Image)]
    finally:
        gc.enable()
