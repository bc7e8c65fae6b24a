"""The reader on one published package in each file format. It needs no reference data."""

import gc

import pytest

from abipin.artifacts.refs import Selection
from abipin.binary.image import Image
from abipin.compat.needs import open_consumer, read_needs
from abipin.contracts import CONTRACTS
from abipin.contracts.base import Binary, read_linked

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
            assert sum(len(contract.needs(binary).needs) for contract in CONTRACTS)
        assert not [each for each in gc.get_objects() if isinstance(each, Image)]
    finally:
        gc.enable()
