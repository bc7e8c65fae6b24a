import pytest
import rattler
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abipin.building.metadata import conda_range, conda_specs, recorded_metadata, spdx
from abipin.config.building import Building, Spec
from abipin.config.load import load_project
from abipin.errors import AbipinError
from abipin.platforms import Cell

CELLS = [Cell(platform, "3.12") for platform in ("linux-64", "linux-aarch64", "win-64")]
BUILDING = Building(
    conda_names={"torch": "pytorch"},
    conda_extras={"kit[rtc]": (Spec("kit-rtc"), Spec("kit-file", "linux")), "kit[none]": ()},
)
VERSIONS = st.lists(st.integers(0, 2), min_size=2, max_size=3).map(lambda n: ".".join(map(str, n)))
BOUNDS = st.one_of(
    st.tuples(st.sampled_from(["==", "!=", "<", "<=", ">", ">=", "~="]), VERSIONS).map("".join),
    st.tuples(st.sampled_from(["==", "!="]), st.sampled_from(["1.*", "1.2.*"])).map("".join),
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(BOUNDS, min_size=1, max_size=3), VERSIONS)
def test_conda_admits_the_releases_that_pip_does(bounds, version):
    specifiers = SpecifierSet(",".join(bounds))
    in_conda = rattler.VersionSpec(conda_range(specifiers)).matches(rattler.Version(version))
    assert in_conda == specifiers.contains(version)


@pytest.mark.parametrize("pep440", ["<1.3", "~=1.2.0"])
def test_a_cap_excludes_the_next_pre_release(pep440):
    spec = rattler.VersionSpec(conda_range(SpecifierSet(pep440)))
    assert not spec.matches(rattler.Version("1.3.0rc1"))


@pytest.mark.parametrize(
    ("requirement", "specs"),
    [
        ("Path_Finder~=1.1", [Spec("path-finder >=1.1,<2.0a0")]),
        ("torch>=2", [Spec("pytorch >=2")]),
        ('pywin32; sys_platform == "win32"', [Spec("pywin32", "win and x86_64")]),
        ('dla; platform_machine == "aarch64"', [Spec("dla", "linux and aarch64")]),
        ("Kit[RTC]==13.*", [Spec("kit 13.*"), Spec("kit-rtc"), Spec("kit-file", "linux")]),
        ("kit[none]", [Spec("kit")]),
        ('numpy; extra == "test"', []),
        ('tomli; python_version < "3.11"', []),
    ],
)
def test_names_and_markers(requirement, specs):
    assert conda_specs([requirement], CELLS, BUILDING) == specs


@pytest.mark.parametrize(
    ("pep440", "versions"),
    [
        ("~=1!1.2", ["1.5", "1!1.1", "1!1.5", "1!2.0"]),
        (">=1.0.0.dev1", ["0.9", "1.0.0.dev1", "1.0.0a1", "1.0.0rc1", "1.0.0"]),
        ("~=1.0.0.dev1", ["1.0.0.dev2", "1.0.0rc1", "1.0.5", "1.1.0"]),
        ("<1.0.0.dev1", ["0.9", "1.0.0rc1", "1.0.0"]),
        ("==1.0.0.dev1", ["1.0.0.dev1", "1.0.0rc1"]),
    ],
)
def test_epochs_and_development_releases(pep440, versions):
    specifiers = SpecifierSet(pep440, prereleases=True)
    spec = rattler.VersionSpec(conda_range(specifiers))
    admitted = [each for each in versions if spec.matches(rattler.Version(each))]
    assert admitted == list(specifiers.filter(versions))


def test_an_extra_is_not_dropped():
    with pytest.raises(AbipinError, match=r'conda_extras, as \{ "kit\[blas\]"'):
        conda_specs(["kit[rtc,blas]"], CELLS, BUILDING)


def test_a_url_requirement_is_refused():
    with pytest.raises(AbipinError, match="require a version"):
        conda_specs(["thing @ file:///thing.whl"], CELLS, Building())


@pytest.mark.parametrize(
    ("text", "expression"),
    [
        ("apache-2.0 or mit", "Apache-2.0 OR MIT"),
        ("NVIDIA SOFTWARE LICENSE\n  The text follows.", "LicenseRef-NVIDIA-SOFTWARE-LICENSE"),
        ("${{ env.get('HOME') }}", "LicenseRef-env.get-HOME"),
        ("", None),
    ],
)
def test_licences_become_spdx(text, expression):
    assert spdx(text) == expression


@pytest.mark.parametrize(("version", "count"), [("11.7.1", 1), ("11.8.7", 1), ("12.9.11", 0)])
def test_what_a_release_does_not_declare_is_required_all_the_same(version, count):
    project, release = load_project(), Version(version)
    metadata = recorded_metadata(project, release, project.binaries_package(release))
    assert (
        conda_specs(metadata.requires, CELLS, Building()).count(Spec("pywin32", "win and x86_64"))
        == count
    )
