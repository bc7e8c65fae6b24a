"""The reader on one published package in each file format. It needs no reference data."""

import pytest

from abipin.artifacts.refs import Selection
from abipin.compat.needs import open_consumer, read_needs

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
