import json

import pytest
from packaging.version import Version

import provider_support as provider
from abipin.build.bump import Change, bump, set_build_number
from abipin.errors import AbipinError
from abipin.files import sha256_of
from build_support import file_states

pytestmark = pytest.mark.usefixtures("no_index")


def bumped(workshop, version, sha256=None):
    tarball = provider.write_tarball(workshop.source(version))
    return bump(workshop.project, Version(version), str(tarball), sha256), tarball


def test_bump_records_the_source_and_shows_what_changed(workshop):
    workshop.configure("# A comment that stays.\n")
    bumped(workshop, "1.0.0")
    result, tarball = bumped(workshop, "1.1.0")
    record = workshop.project.record(Version("1.1.0"))
    assert (record.sha256, record.license) == (sha256_of(tarball), "MIT")
    old, new = (f"{provider.BINARIES}~={version}" for version in ("1.0.0", "1.1.0"))
    assert result.changes == (Change(provider.NAME, old, new),)
    assert "# A comment that stays." in workshop.project.file.read_text()
    assert (
        f"{provider.BINARIES} >=1.1.0,<2.0a0"
        in (workshop.root / "recipe/1/source-conda-build/meta.yaml").read_text()
    )
    assert not bump(workshop.project, Version("1.1.0"), str(tarball), None).files


def test_the_tarball_comes_from_source_url_and_is_pinned_in_the_recipe(workshop):
    tarball = provider.write_tarball(workshop.source("1.0.0"))
    url = tarball.as_uri().replace("1.0.0", "{version}")
    config = workshop.project.file
    config.write_text(config.read_text().replace("[build]", f'[build]\nsource_url = "{url}"'))
    bump(workshop.project, Version("1.0.0"), None, None)
    assert sha256_of(tarball) in (workshop.root / "recipe/1/source/recipe.yaml").read_text()


def test_check_fails_once_a_pin_changes_and_bump_mends_it(workshop):
    bumped(workshop, "1.0.0")
    with workshop.project.file.open("a") as config:
        config.write(provider.declared("1.0.1"))
    stale = json.loads(workshop.run("bump", "--check", "--json", expect=1).stdout)["stale"]
    assert len(stale) == 4
    assert workshop.run("bump").stdout.count("Wrote recipe/1/") == 4


def test_a_build_number_needs_no_source(workshop):
    set_build_number(workshop.project, Version("1.0.0"), 2)
    set_build_number(workshop.project, Version("1.0"), 3)
    assert [record.build_number for record in workshop.project.releases.values()] == [3]


@pytest.mark.parametrize("fault", ["hash", "truncated", "line"])
def test_a_bad_bump_writes_nothing(workshop, fault):
    version = "2.0.0" if fault == "line" else "1.0.0"
    tarball = provider.write_tarball(workshop.source(version))
    if fault == "truncated":
        tarball.write_bytes(tarball.read_bytes()[:400])
    before = file_states(workshop.root)
    message = {"hash": "sha256", "truncated": "not a sound source", "line": "none of the lines"}
    with pytest.raises(AbipinError, match=message[fault]):
        bump(
            workshop.project, Version(version), str(tarball), "0" * 64 if fault == "hash" else None
        )
    assert file_states(workshop.root) == before


def test_bump_keeps_a_spec_in_step_and_names_one_that_cannot_follow(workshop):
    workshop.configure('[lines.1.recipe]\nhost = ["kit {major}.{minor}.*", "other 1.0.*"]\n')
    bumped(workshop, "1.0.0")
    result, _ = bumped(workshop, "1.1.0")
    assert Change("recipe.host", "kit 1.0.*", "kit 1.1.*") in result.changes
    assert "- kit 1.1.*\n" in (workshop.root / "recipe/1/source/recipe.yaml").read_text()
    [note] = result.notes
    assert "'other 1.0.*'" in note and "'other {major}.{minor}.*'" in note


def test_bump_records_the_cells_of_the_published_wheels(workshop, sealed):
    provider.write_wheel(sealed, provider.NAME, "1.0.0")
    for python in ("cp312", "cp314"):
        provider.write_wheel(sealed, provider.BINARIES, "1.0.0", f"{python}-{python}-linux_x86_64")
    result = bump(workshop.project, Version("1.0.0"), "index", None)
    assert workshop.project.record(Version("1.0.0")).cells == {"linux-64": ("3.12", "3.14")}
    assert result.changes[-1] == Change("pythons", "3.11 3.12 3.13", "3.12")
    assert result.notes == ("1.0.0 has wheels for 3.14, which lines.1.pythons leaves out.",)
