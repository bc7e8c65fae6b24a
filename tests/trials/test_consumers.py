import shutil

import pytest
from packaging.version import Version

from abipin.config.consumers import load_consumers
from abipin.errors import AbipinError
from abipin.packages.package import open_artifact
from abipin.sources.baseline import line_history
from abipin.sources.indexes import wheels_on_page
from abipin.trials.run import planned_builds, try_package
from support import provider
from support.building import CELL, statuses
from support.packages import PLATFORM_TAG, build_wheel, write_files

TAG = f"py3-none-{PLATFORM_TAG}"
TRIAL = f"({provider.MODULE}) built against"


def set_options(build_project, text):
    file = build_project.root / "consumers/tiny_user/pyproject.toml"
    file.write_text(f"{file.read_text().partition('[tool.abipin]')[0]}[tool.abipin]\n{text}")


def built_against(build_project, releases, candidate):
    """`releases` maps each version to the layouts that it ships."""
    index = build_project.folder / "index"
    for version, layouts in releases.items():
        files = {f"tiny/{layout}.pxd": "" for layout in layouts.split()}
        wheel = build_wheel(index / provider.BINARIES, provider.BINARIES, version, files, tag=TAG)
        if version == candidate:
            artifact = open_artifact(wheel)
    listed = [f for each in index.iterdir() for f in wheels_on_page(each.as_uri(), each.name)]
    history = line_history(build_project.project, Version(candidate), CELL.platform, listed)
    builds = planned_builds(artifact, CELL.python, history)
    return [f"{build.layout} {build.against}" for build in builds]


def test_each_shipped_layout_is_built_against_the_oldest_promise_that_has_it(
    build_project, no_index
):
    set_options(
        build_project.configure(provider.declared("1.1")), 'layouts = ["tiny.old", "tiny.new"]'
    )
    releases = dict.fromkeys(("1.0", "1.1", "1.2"), "old")
    releases |= dict.fromkeys(("1.3", "1.4", "1.5", "1.6"), "old new") | {"1.7": "new"}
    assert built_against(build_project, releases, "1.6") == [
        *("tiny.old 1.1", "tiny.old 1.5", "tiny.old 1.6"),
        *("tiny.new 1.3", "tiny.new 1.5", "tiny.new 1.6"),
    ]
    assert built_against(build_project, releases, "1.7") == [f"tiny.new 1.{n}" for n in (3, 6, 7)]
    assert built_against(build_project, releases, "1.1") == ["tiny.old 1.0", "tiny.old 1.1"]


def test_a_consumer_is_not_built_against_releases_before_its_own_first(build_project, no_index):
    set_options(build_project, 'since = "1.2"')
    releases = dict.fromkeys(("1.0", "1.1", "1.2", "1.3"), "")
    assert built_against(build_project, releases, "1.3") == ["None 1.2", "None 1.3"]
    assert built_against(build_project, releases, "1.1") == []


def test_a_consumers_requirements_leave_out_the_provider(build_project):
    (consumer,) = load_consumers(build_project.project)
    assert consumer.build_requires == ("cython>=3", "setuptools>=77")


def pure_consumer(build_project, code, requires):
    """The only consumer: one module, with nothing but a setup.py to describe it."""
    shutil.rmtree(build_project.root / "consumers")
    setup = f"setup(name='plain', version='1', py_modules=['plain'], install_requires={requires})"
    files = {"setup.py": f"from setuptools import setup\n{setup}", "plain.py": code}
    return write_files(build_project.root / "consumers/plain", files)


def tried_on_a_pure_release(build_project):
    files = {"tiny/__init__.py": "UNDER_TRIAL = True"}
    wheel = open_artifact(build_wheel(build_project.dist, provider.BINARIES, "1.0", files, tag=TAG))
    history = line_history(build_project.project, Version("1.0"), CELL.platform)
    builds = planned_builds(wheel, CELL.python, history)
    return try_package(build_project.project, [wheel], CELL.python, builds)[-1]


@pytest.mark.slow
def test_a_consumer_gets_what_its_wheel_requires_but_no_other_release(
    build_project, tmp_path, monkeypatch
):
    links, needs_provider = tmp_path / "links", [f"Requires-Dist: {provider.BINARIES}"]
    build_wheel(links, provider.BINARIES, "0.9", {"tiny/__init__.py": ""}, tag=TAG)
    build_wheel(links, "abipin-between", "1", {"between.py": ""}, headers=needs_provider, tag=TAG)
    monkeypatch.setenv("PIP_FIND_LINKS", str(links))
    code = "import between\nfrom tiny import UNDER_TRIAL"
    pure_consumer(build_project, code, ["abipin-between"])
    check = tried_on_a_pure_release(build_project)
    assert (check.name, check.status) == ("plain built against 1.0", "passed"), check.detail


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["undeclared", "unsolvable", "setup"])
def test_a_consumer_that_cannot_be_set_up_is_no_break(build_project, fault):
    requires = ["packaging>=9999"] if fault == "unsolvable" else []
    folder = pure_consumer(build_project, "import never_required", requires)
    if fault == "setup":
        (folder / "setup.py").write_text("import never_required")
    with pytest.raises(AbipinError, match=r"^plain cannot be set up") as stopped:
        tried_on_a_pure_release(build_project)
    assert stopped.value.exit_code == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "layout = []",
            r"toml:14: tool\.abipin\.layout is not a known key; did you mean 'layouts'",
        ),
        ("layouts = [", "not a valid pyproject.toml"),
    ],
)
def test_a_bad_consumer_is_named(build_project, text, message):
    set_options(build_project, text)
    with pytest.raises(AbipinError, match=message):
        load_consumers(build_project.project)


@pytest.mark.slow
def test_a_narrow_break_spares_the_consumers_that_do_not_use_it(released):
    source = released.source("1.0.1", unused_type="long")
    released.configure(provider.declared("1.0.1", "narrow", [f"{provider.MODULE}.tiny_unused"]))
    provider.write_consumer(released.root / "consumers/hit", "tiny_unused")
    checks = statuses(released.build("1.0.1", source, "--kind", "wheel"))
    assert checks[f"tiny_user {TRIAL} 1.0.0"] == checks[f"hit {TRIAL} 1.0.1"] == "passed"
    assert checks[f"hit {TRIAL} 1.0.0"] == "skipped"


@pytest.mark.slow
def test_a_break_that_the_gate_accepts_is_still_caught_by_a_consumer(released):
    released.configure(
        '[[accepted]]\nrule = "signature-changed"\nversions = "1.0.1"\nreason = "No."'
    )
    source = released.source("1.0.1", copy_type="long")
    result = released.build("1.0.1", source, "--kind", "wheel", expect=1)
    assert statuses(result)[f"tiny_user {TRIAL} 1.0.0"] == "failed"
    assert "tiny_copy has wrong signature" in result["error"]
    assert not result["staged"]


@pytest.mark.slow
def test_a_changed_consumer_is_tried_again_and_its_device_test_counts(released):
    source, consumer = released.source("1.0.0"), released.root / "consumers/tiny_user"
    set_options(released, 'device_test = "on_device"')
    file = consumer / "pyproject.toml"
    file.write_text(file.read_text().replace("py-modules = []", 'py-modules = ["on_device"]'))
    for code, status, expect in ((77, "skipped", 0), (1, "failed", 1)):
        (consumer / "on_device.py").write_text(f"raise SystemExit({code})")
        result = released.build("1.0.0", source, "--kind", "wheel", expect=expect)
        assert statuses(result)["tiny_user built against 1.0.0, on a device"] == status
    assert not list(released.dist.glob("staging/**/*bindings*.whl"))

    shutil.rmtree(consumer.parent)
    assert statuses(released.build("1.0.0", source, "--kind", "wheel"))["consumers"] == "skipped"


@pytest.mark.slow
def test_a_published_dependent_is_held_to_the_promise_that_it_was_built_under(released):
    old = open_artifact(released.published("abipin_tiny_bindings-*.whl")[0])
    history = line_history(released.project, Version("1.0.0"), CELL.platform)
    ref = planned_builds(old, CELL.python, history)[0].wheel().path
    dependent = f'[[lines.1.dependents]]\nref = "{ref}"\nbuilt_against = "1.0.0"\n'
    accepted = '[[accepted]]\nrule = "signature-changed"\nversions = "1.0.1"\nreason = "No."\n'
    source = released.source("1.0.1", copy_type="long")
    for extra, status, expect in (
        (accepted, "failed", 1),
        (provider.declared("1.0.1"), "skipped", 0),
    ):
        released.configure(dependent + extra)
        result = released.build("1.0.1", source, "--kind", "wheel", expect=expect)
        assert statuses(result)[str(ref)] == status


def test_a_consumer_is_compiled_once_for_files_with_the_same_contents(build_project, no_index):
    history = line_history(build_project.project, Version("1.0"), CELL.platform)

    def key(folder, files):
        place = build_project.folder / folder
        files = {f"{provider.MODULE.replace('.', '/')}.pxd": "", **files}
        wheel = open_artifact(build_wheel(place, provider.BINARIES, "1.0", files, tag=TAG))
        return planned_builds(wheel, CELL.python, history)[0].key

    assert key("plain", {}) == key("compiled", {"tiny/__pycache__/a.cpython-311.pyc": "x"})
    assert len({key("plain", {}), key("a", {"tiny/a.h": "1"}), key("b", {"tiny/a.h": "2"})}) == 3
