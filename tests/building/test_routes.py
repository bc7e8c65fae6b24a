"""The small provider from a served tarball, through each builder, and to a remote destination."""

import pytest

from support import error_line, provider, servers
from support.building import contents, info, statuses

pytestmark = [pytest.mark.long]


@pytest.fixture
def upstream(build_project):
    """The tarball of 1.0.0, which a server offers and `bump` has pinned."""
    tarball = provider.write_tarball(build_project.source("1.0.0"))
    recipe = '[lines.1.recipe]\nlicense_file = "{folder}/LICENSE"\n'
    config = build_project.configure(recipe).project.file
    with servers.file_server(tarball.parent) as url:
        source_url = f'[build]\nsource_url = "{url}/{provider.NAME}-v{{version}}.tar.gz"'
        config.write_text(config.read_text().replace("[build]", source_url))
        build_project.run("bump", "1.0.0")
        yield tarball


@pytest.mark.parametrize("builder", ["rattler-build", "conda-build"])
def test_the_source_recipe_compiles_the_upstream_tarball(builder, upstream, build_project):
    options = ("--compile-conda", "--builder", builder, "--kind", "conda")
    result = build_project.build("1.0.0", "upstream", *options)
    checks = statuses(result, ".conda")
    assert set(checks.values()) == {"passed"} and {"gates", "recipe tests"} <= set(checks)
    binaries, metapackage = (build_project.root / path for path in result["staged"])
    assert any(spec.startswith("libgcc") for spec in info(binaries, "index")["depends"])
    assert info(metapackage, "index")["noarch"] == "python"
    for package in (binaries, metapackage):
        assert info(package, "run_exports")["weak"] == [f"{provider.BINARIES} >=1.0.0,<2.0a0"]
        assert not [name for name in contents(package) if name.endswith("direct_url.json")]


def test_an_upstream_tarball_that_changed_or_went_is_not_built(upstream, build_project, tmp_path):
    def error():
        command = ("build", "1.0.0", "--from", "upstream", "--native")
        env = {"ABIPIN_CACHE_DIR": tmp_path / "another machine"}
        return error_line(*command, cwd=build_project.root, env=env)

    provider.write_tarball(build_project.source("1.0.0", copy_type="long"))
    assert "its sha256 is not the listed" in error()
    upstream.unlink()
    assert "HTTP 404" in error()
    assert not list(build_project.dist.rglob("*.whl"))


def test_build_goes_by_what_the_destination_has(released, index, s3, monkeypatch):
    for name, value in servers.LOGINS.items():
        monkeypatch.setenv(name, value)
    remote = servers.Remote(index, s3, servers.Faults(), index, s3)
    released.configure(remote.new_destination("remote"))
    tarball = next(released.folder.glob("*.tar.gz"))

    def build(version, source, out, expect=0):
        return released.build(version, source, "--to", "remote", "--out", out, expect=expect)

    assert len(build("1.0.0", tarball, "first")["staged"]) == 4
    released.run(
        "publish", "1.0.0", "--to", "remote", "--out", "first", "--allow", "incomplete", expect=0
    )

    # Other runners, which have no file of the first one.
    again = build("1.0.0", released.source("1.0.0", unused_type="long"), "second")
    assert any("is published and was not rebuilt" in note for note in again["notes"])
    assert not list(released.root.glob("second/logs/*")) and not list(
        released.root.glob("second/**/*.conda")
    )
    assert set(statuses(again).values()) == {"passed"}
    stopped = build("1.0.1", released.source("1.0.1", copy_type="long"), "third", expect=1)
    assert [(each["symbol"], each["baseline"]) for each in stopped["findings"]] == [
        ("tiny_copy", "1.0.0")
    ]
