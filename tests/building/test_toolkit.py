"""Which wheels make the toolkit of a build from source."""

import pytest
from packaging.version import Version

from abipin.config.load import load_project
from abipin.errors import AbipinError
from abipin.toolchain.headers import toolkit_wheels
from support import ROOT
from support.packages import PURE, build_wheel

PROJECT = """\
[provider]
name = "toy"
[build]
toolkit_metapackage = "kit"
[lines.13]
headers = ["kit-runtime"]
recipe = { toolkit_wheels = ["kit-files", "kit-for-other-platforms"] }
"""


def versions(project, version):
    wheels = toolkit_wheels(project, Version(version), "linux-64")
    return {wheel.name: wheel.version for wheel in wheels}


def test_a_wheel_with_numbers_of_its_own_follows_the_metapackage(offline, isolated_env, tmp_path):
    (tmp_path / "abipin.toml").write_text(PROJECT)
    project = load_project(tmp_path)
    for release, own in (("13.3.0", "1.18.0"), ("13.5.0", "1.20.0")):
        build_wheel(isolated_env, "kit-runtime", release, tag=PURE)
        build_wheel(isolated_env, "kit-files", own, tag=PURE)
    with pytest.raises(AbipinError, match=r"build\.toolkit_metapackage"):
        versions(project, "13.3.1")

    for release, pin in (("13.3.0", "1.18.*"), ("13.4.0", "1.19.*"), ("13.5.0", "1.20.*")):
        requires = [f"Kit_Files=={pin}; extra == 'files'"]
        build_wheel(isolated_env, "kit", release, requires=requires, tag=PURE)
    assert versions(project, "13.3.1") == {"kit-runtime": "13.3.0", "kit-files": "1.18.0"}
    with pytest.raises(AbipinError, match=r"kit pins kit-files==1\.19\.\*, which has no wheel"):
        versions(project, "13.4.0")


@pytest.mark.slow
def test_cufile_is_that_of_the_cuda_release():
    assert versions(load_project(ROOT), "13.3.1")["nvidia-cufile"].startswith("1.18.")
