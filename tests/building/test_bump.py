import json
import os
from unittest import mock

import pytest
from packaging.version import Version

from abipin.building.bump import BumpChange, bump, set_build_number
from abipin.building.rattler_child import render
from abipin.building.wheels import WheelBuild
from abipin.errors import AbipinError
from abipin.files import sha256_of
from abipin.progress import AbipinWarning
from support import provider
from support.building import file_states
from support.packages import PURE, build_wheel

pytestmark = pytest.mark.usefixtures("no_index")


def bumped(build_project, version, sha256=None):
    tarball = provider.write_tarball(build_project.source(version))
    return bump(build_project.project, Version(version), str(tarball), sha256), tarball


def test_bump_records_the_source_and_shows_what_changed(build_project):
    build_project.configure("# A comment that stays.\n")
    bumped(build_project, "1.0.0")
    result, tarball = bumped(build_project, "1.1.0")
    record = build_project.project.record(Version("1.1.0"))
    assert (record.sha256, record.license) == (sha256_of(tarball), "MIT")
    old, new = (f"{provider.BINARIES}~={version}" for version in ("1.0.0", "1.1.0"))
    assert result.changes == (BumpChange(provider.NAME, old, new),)
    assert "# A comment that stays." in build_project.project.file.read_text()
    recipe = (build_project.root / "recipe/1/source-conda-build/meta.yaml").read_text()
    assert '{% set version = "1.1.0" %}' in recipe
    assert provider.BINARIES + " >={{ version }},<2.0a0" in recipe
    assert not bump(build_project.project, Version("1.1.0"), str(tarball), None).files


def test_the_tarball_comes_from_source_url_and_is_pinned_in_the_recipe(build_project):
    tarball = provider.write_tarball(build_project.source("1.0.0"))
    url = tarball.as_uri().replace("1.0.0", "{version}")
    config = build_project.project.file
    config.write_text(config.read_text().replace("[build]", f'[build]\nsource_url = "{url}"'))
    bump(build_project.project, Version("1.0.0"), None, None)
    assert sha256_of(tarball) in (build_project.root / "recipe/1/source/recipe.yaml").read_text()


def test_check_fails_once_a_pin_changes_and_bump_mends_it(build_project):
    bumped(build_project, "1.0.0")
    with build_project.project.file.open("a") as config:
        config.write(provider.declared("1.0.1"))
    stale = json.loads(build_project.run("bump", "--check", "--json", expect=1).stdout)["stale"]
    assert len(stale) == 4
    first, *_, last = build_project.run("bump", "--check", expect=1).stdout.splitlines()
    assert first == "Out of date: 4 files of recipe/." and last.startswith("Run `abipin bump`")
    first, *written, last = build_project.run("bump").stdout.splitlines()
    assert (first, last) == ("Regenerated recipe/.", "Review and commit what was written.")
    assert [line.startswith(f"Wrote recipe{os.sep}1") for line in written] == [True] * 4


def test_a_build_number_needs_no_source(build_project):
    set_build_number(build_project.project, Version("1.0.0"), 2)
    set_build_number(build_project.project, Version("1.0"), 3)
    assert [record.build_number for record in build_project.project.releases.values()] == [3]


@pytest.mark.parametrize("fault", ["hash", "truncated", "line"])
def test_a_bad_bump_writes_nothing(build_project, fault):
    version = "2.0.0" if fault == "line" else "1.0.0"
    tarball = provider.write_tarball(build_project.source(version))
    if fault == "truncated":
        tarball.write_bytes(tarball.read_bytes()[:400])
    before = file_states(build_project.root)
    message = {"hash": "sha256", "truncated": "not a valid source", "line": "none of the lines"}
    with pytest.raises(AbipinError, match=message[fault]):
        bump(
            build_project.project,
            Version(version),
            str(tarball),
            "0" * 64 if fault == "hash" else None,
        )
    assert file_states(build_project.root) == before


def test_bump_keeps_a_spec_in_step_and_names_one_that_cannot_follow(build_project):
    build_project.configure('[lines.1.recipe]\nhost = ["kit {major}.{minor}.*", "other 1.0.*"]\n')
    bumped(build_project, "1.0.0")
    result, _ = bumped(build_project, "1.1.0")
    assert BumpChange("recipe.host", "kit 1.0.*", "kit 1.1.*") in result.changes
    binaries, *_ = render(build_project.root / "recipe/1/source", "linux-64")
    assert "kit 1.1.*" in binaries.recipe.to_dict()["requirements"]["host"]
    [note] = result.notes
    assert "'other 1.0.*'" in note and "'other {major}.{minor}.*'" in note


def test_bump_records_the_cells_of_the_published_wheels(build_project, isolated_env):
    build_wheel(isolated_env, provider.NAME, "1.0.0", tag=PURE)
    for python in ("cp312", "cp314"):
        build_wheel(isolated_env, provider.BINARIES, "1.0.0", tag=f"{python}-{python}-linux_x86_64")
    result = bump(build_project.project, Version("1.0.0"), "index", None)
    assert build_project.project.record(Version("1.0.0")).cells == {"linux-64": ("3.12", "3.14")}
    assert result.changes[-1] == BumpChange("pythons", "3.11 3.12 3.13", "3.12")
    assert result.notes == ("1.0.0 has wheels for 3.14, which lines.1.pythons leaves out.",)


def test_unpublished_binaries_keep_what_only_their_build_could_tell(build_project):
    build_project.configure(
        '[lines.1.recipe]\nversion = "1.0.0"\n'
        '[releases."1.0.0"]\nlicense_files = ["licenses/LICENSE"]\n'
        f'requires = {{ {provider.BINARIES} = ["six"] }}\n'
    )
    source = build_project.source("1.1.0")
    (source / "tiny_bindings/pyproject.toml").unlink()
    with pytest.warns(AbipinWarning, match="only a build can tell"):
        bump(build_project.project, Version("1.1.0"), str(provider.write_tarball(source)), None)
    record = build_project.project.record(Version("1.1.0"))
    assert record.requires[provider.BINARIES] == ("six",)
    assert record.license_files == ("licenses/LICENSE",)


def test_an_unpublished_metapackage_is_built_for_its_requirements(build_project, tmp_path):
    (tmp_path / "made").mkdir()
    wheel = build_wheel(tmp_path / "made", provider.NAME, "1.0.0", tag=PURE, requires=["six>=1"])
    source = build_project.source("1.0.0")
    (source / "tiny_python/pyproject.toml").write_text(
        f'[project]\nname = "{provider.NAME}"\ndynamic = ["version", "dependencies"]\n'
    )
    with mock.patch.object(WheelBuild, "_build", return_value=wheel):  # no index has a backend
        bump(build_project.project, Version("1.0.0"), str(provider.write_tarball(source)), None)
    assert build_project.project.record(Version("1.0.0")).requires[provider.NAME] == ("six>=1",)
