import os
from pathlib import Path

import msgspec
import pytest

from abipin.abi.needs import Needs, Unread
from abipin.artifacts import archives
from abipin.audit import readings
from audit_support import compiled
from audit_world import World


@pytest.fixture
def sealed(tmp_path, monkeypatch):
    """No index, and an empty cache."""
    monkeypatch.setenv("ABIPIN_OFFLINE", "1")
    monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.delenv("PIP_FIND_LINKS", raising=False)


@pytest.fixture
def world(sealed, tmp_path, monkeypatch):
    """Its extension modules spell out their needs. The slow tests compile real ones."""

    def read_spelt_out(binaries):
        members = archives.members(Path(binaries[0].path))
        text = next(member.read() for member in members if member.name.endswith(".so"))
        try:
            return [msgspec.json.decode(text, type=Needs)]
        except msgspec.DecodeError:
            return [Needs((), ("ext",), (Unread("ext", "it is packed"),))]

    monkeypatch.setattr(readings, "read_apart", read_spelt_out)
    return World(tmp_path / "my wörld")


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The files of two releases of a provider, and of a consumer built against each."""
    built = {}
    for version, kind in (("1.0", "int"), ("2.0", "long")):
        folder = tmp_path_factory.mktemp("toy")
        declared = f"cdef {kind} twice({kind} value)"
        source = f"{declared}:\n    return 2 * value\n"
        built["toy", version] = compiled(folder, "toy.api", source, declarations=f"{declared}\n")
        built["user", version] = compiled(
            folder, "user", "from toy.api cimport twice\nn = twice(2)\n"
        )
    return built
