"""An extension module is read wherever it lies, and whatever its file is called."""

import pytest

from abipin.channel.index import index_channel
from abipin.packages.package import open_artifact
from abipin.platforms import host_python
from support import abipin
from support.cython import SUFFIX, extension_module
from support.packages import (
    HOST,
    add_package,
    build_wheel,
    distribution,
    empty_environment,
    record,
    write_files,
)

pytestmark = pytest.mark.portable

SITE = f"lib/python{host_python()}/site-packages"
EGG = "user-1.0-py3.11-linux-x86_64.egg"


@pytest.fixture
def breaking(offline, isolated_env, toy):
    return build_wheel(isolated_env, "toy", "2.0", toy["toy", "2.0"])


@pytest.mark.parametrize("folder", [f"{SITE}/{EGG}", f"{SITE}/my-plugins", "opt/app"])
def test_a_module_in_an_odd_folder_is_judged(breaking, toy, tmp_path, folder):
    files = {f"{folder}/user{SUFFIX}": toy["user", "1.0"][f"user{SUFFIX}"]}
    package = add_package(
        tmp_path / "channel", record("user", "1", ["toy"], subdir=HOST), files=files
    )
    index_channel(tmp_path / "channel")
    assert "wrong signature" in abipin("check", package, "--against", breaking, expect=1).stdout
    abipin("audit", "--provider", "toy", "--channel", tmp_path / "channel", expect=1)


@pytest.mark.parametrize("folder", [EGG, "../../../../elsewhere"])
def test_doctor_reads_what_a_pth_file_adds(offline, toy, tmp_path, folder):
    site = empty_environment(tmp_path / "env")
    write_files(site, distribution("toy", "2.0", toy["toy", "2.0"]) | {"user.pth": f"{folder}\n"})
    write_files((site / folder).resolve(), toy["user", "1.0"])
    assert "wrong signature" in abipin("doctor", tmp_path / "env", expect=1).stdout


def test_naming_the_provider_checks_its_consumers(offline, toy, tmp_path):
    site = empty_environment(tmp_path / "env")
    for name, version in (("toy", "2.0"), ("user", "1.0")):
        write_files(site, distribution(name, version, toy[name, version]))
    abipin("doctor", tmp_path / "env", "--package", "toy", expect=1)


def test_a_library_name_is_a_module_only_with_its_entry_point(breaking, toy, tmp_path):
    write_files(tmp_path / "build", {"toy/api.pxd": toy["toy", "1.0"]["toy/api.pxd"]})
    write_files(tmp_path / "build", {"toy/__init__.py": ""})
    built = extension_module(
        tmp_path / "build", "library", "from toy.api cimport twice\nn = twice(2)"
    )
    binary = built[f"library{SUFFIX}"]
    wheel = build_wheel(tmp_path, "user", "1", {"library.so": binary, "libplain.so": binary})
    assert list(open_artifact(wheel).extension_modules) == ["library"]
    abipin("check", wheel, "--against", breaking, expect=1)
