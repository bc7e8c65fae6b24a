"""`check` with no --against: a consumer's own pins, and the requirement to write."""

import json
import sysconfig

import pytest

import abipin as api
from abipin.channel.index import index_channel
from abipin.platforms import host_python
from support import abipin, abipin_json, error_line
from support.packages import add_conda, build_wheel, write_files

PURE = "py3-none-any"
HAS, LACKS = {"lib.py": "def f(): pass"}, {"lib.py": "def g(): pass"}
SPLIT = '[provider]\nname = "meta"\nbinaries = "lib"\n[lines.1]\nsplit_at = "1.1"\n'


@pytest.fixture
def listed(offline, isolated_env):
    """Publishes releases of `lib`. Those that end in `!` lack what the consumer imports."""

    def publish(*versions, tag=PURE):
        for each in versions:
            files = LACKS if each.endswith("!") else HAS
            build_wheel(isolated_env, "lib", each.rstrip("!"), files, tag=tag)

    return publish


@pytest.fixture
def user(tmp_path):
    def make(*requires, source="from lib import f", tag=PURE):
        return build_wheel(tmp_path / "dist", "user", "1", {"user.py": source}, requires, tag)

    return make


def written(report):
    return [each.new for each in report.requirements]


@pytest.mark.parametrize(
    ("releases", "pin", "advice"),
    [
        ("1.0 1.1 1.2!", "lib>=0.5,<2", "lib>=0.5,<1.2"),
        ("1.0! 1.1 1.2", "lib", "lib>=1.1"),
        ("1.0 1.1! 1.2", "lib~=1.0", "lib~=1.0,!=1.1"),
        ("1 2!", "Lib[a]>=1; os_name != 'x'", "Lib[a]>=1,<2; os_name != 'x'"),
        ("1 2!", "lib; extra == 'all'", "lib<2; extra == 'all'"),
        ("1.0 1.1rc1!", "lib>=1.0a1", "lib>=1.0a1,<1.1"),
    ],
)
def test_the_printed_requirement_ends_the_matter(listed, user, releases, pin, advice):
    listed(*releases.split())
    report = api.check(user(pin))
    assert (report.exit_code, written(report)) == (1, [advice])
    report = api.check(user(advice))
    assert (report.exit_code, report.requirements) == (0, [])


def test_what_pip_would_not_pick_is_skipped(listed, user, isolated_env):
    listed("1.0", "1.1!", "1.2rc1!")
    listed("0.9!", tag="cp38-cp38-win_amd64")
    links = [
        f'<a href="{each.name}"{" data-yanked" * ("-1.1-" in each.name)}>{each.name}</a>'
        for each in isolated_env.iterdir()
    ]
    write_files(isolated_env, {"index.html": "\n".join(links)})
    report = api.check(user("lib"))
    assert (report.exit_code, [each.version for each in report.results]) == (0, ["1.0"])
    assert [each.reason.split()[-1] for each in report.skipped[1:]] == ["yanked", "pre-release"]
    assert report.skipped[0].reason.startswith("no file for Python")
    assert api.check(user("lib==1.1")).exit_code == api.check(user("lib>1.1")).exit_code == 1


def test_a_newest_release_that_pip_would_build_does_not_pass(listed, user, isolated_env):
    listed("1.0")
    write_files(isolated_env, {"lib-0.9.tar.gz": "", "lib-1.1.tar.gz": ""})
    report = api.check(user("lib"))
    assert (report.exit_code, written(report)) == (2, ["lib<1.1"])


OLD = "cp39-cp39-" + sysconfig.get_platform().replace("-", "_").replace("linux", "manylinux2014")


def test_a_release_that_pip_would_build_is_judged_by_another_wheel(listed, user, isolated_env):
    listed("1.0", "1.1!", tag=OLD)
    listed("1.2!")
    write_files(isolated_env, {f"lib-{each}.tar.gz": "" for each in ("0.9", "1.0", "1.1")})
    report = api.check(user("lib"))
    assert (report.exit_code, written(report)) == (1, ["lib<1.1"])
    assert [(each.version, each.reason) for each in report.skipped] == [("0.9", "only an sdist")]
    report = api.check(user("lib<1.1"))
    assert (report.exit_code, [each.rule for each in report.findings]) == (0, ["built-by-pip"])
    [fit] = api.check(user("lib<1.1"), confirm=True).results
    assert fit.confirmed == "unknown" and "is not for Python" in fit.findings[0].cause
    listed("1.3")  # pip now builds none
    assert [each.version for each in api.check(user("lib")).results] == ["1.2", "1.3"]


def test_what_only_an_import_would_tell_names_the_python(offline, user, isolated_env):
    build_wheel(isolated_env, "lib", "1", {"lib.py": "def __getattr__(name): pass"}, tag=OLD)
    assert "; try --python 3.9" in abipin("check", user("lib"), expect=2).stdout
    write_files(isolated_env, {"lib-1.tar.gz": ""})
    assert "to ask; try --python 3.9" in abipin("check", user("lib"), expect=2).stdout


def test_a_pure_package_is_never_told_to_build(listed, user):
    listed("1.0", tag=OLD)
    listed("1.1!")
    ending = "--python 3.9, pin another release, or change its code to work with one of these.\n"
    assert abipin("check", user("lib"), expect=1).stdout.endswith(ending)
    for pin in ("lib==1.1", "lib>1.1"):
        assert "build" not in abipin("check", user(pin), "--against=pypi:lib==1.1", expect=1).stdout


def test_a_named_release_that_breaks_is_shut_out_if_another_is_left(listed, user):
    listed("1.0", "1.1!")
    fixes = [api.check(user(e), "pypi:lib==1.1").findings[0].fix for e in ("lib>=1", "lib>=1.1")]
    assert fixes[0] == "write lib>=1,!=1.1, and check what that admits"
    assert fixes[1].startswith("pin another release")


def test_a_cause_is_given_only_for_the_releases_that_it_is_true_of(listed, user, isolated_env):
    listed("1.0!")
    build_wheel(isolated_env, "lib", "1.1", HAS, tag=PURE)
    printed = abipin("check", user("lib", source="from lib import f, g"), expect=1).stdout
    for version, name in (("1.0", "f"), ("1.1", "g")):
        assert f"with {version}: ImportError: cannot import name '{name}'" in printed


def test_a_real_import_that_works_is_reported(listed, user, isolated_env):
    listed("1.0")
    for name in ("packaging", "setuptools"):  # which every such environment gets
        build_wheel(isolated_env, name, "1", {f"{name}.py": ""}, tag=PURE)
    printed = abipin("check", user("lib"), "--confirm", expect=0).stdout
    assert "With 1.0, a real import works." in printed


def test_diff_without_a_project_speaks_to_a_user(listed):
    listed("1.0", "1.1!")
    printed = abipin("diff", "pypi:lib==1.0", "pypi:lib==1.1", expect=1).stdout
    assert "adapt or exclude lib 1.1" in printed and "abipin.toml" not in printed


def test_one_broken_release_among_many_is_found(listed, user):
    listed(*(f"1.{n}{'!' * (n == 5)}" for n in range(16)))
    report = api.check(user("lib"))
    assert (report.exit_code, written(report), len(report.results)) == (1, ["lib!=1.5"], 16)


def test_one_requirement_serves_all_files_each_in_its_own_cell(listed, user):
    tags = [f"cp{each}-cp{each}-win_amd64" for each in ("312", "313")]
    listed("1.0!", "1.1", "1.2", tag=tags[0])
    listed("1.1", "1.2!", tag=tags[1])
    answer = abipin_json("check", *(user("lib", tag=each) for each in tags), expect=1)
    assert [len(each["results"]) for each in answer["files"]] == [3, 2]
    assert [(e["new"], e["files"]) for e in answer["requirements"]] == [("lib>=1.1,<1.2", [])]


def test_files_that_no_release_serves_together_get_their_own(listed, user):
    tags = [f"cp{each}-cp{each}-win_amd64" for each in ("312", "313")]
    listed("1.0!", "1.1", tag=tags[0])
    listed("1.0", "1.1!", tag=tags[1])
    files = [user("lib", tag=each) for each in tags]
    found = abipin_json("check", *files, expect=1)["requirements"]
    expected = [("lib>=1.1", [files[0].name]), ("lib<1.1", [files[1].name])]
    assert [(each["new"], each["files"]) for each in found] == expected


def test_a_metapackage_gets_a_cap_on_its_binaries(listed, user, isolated_env, tmp_path):
    listed("1.1.0", "1.1.1!")
    build_wheel(isolated_env, "meta", "1.0", HAS, tag=PURE)
    write_files(tmp_path, {"abipin.toml": SPLIT})
    advice = written(api.check(user("meta>=1,<2"), project=tmp_path))
    assert advice == ["meta>=1.1.0,<1.1.1", "lib>=1.1.0,<1.1.1"]
    assert api.check(user(*advice), project=tmp_path).exit_code == 0


def test_a_file_that_is_checked_with_it_counts_as_a_release(offline, user, tmp_path):
    provider = build_wheel(tmp_path / "dist", "lib", "2", HAS, tag=PURE)
    assert "no release that its pin admits" in abipin("check", user("lib==2"), expect=2).stdout
    abipin("check", user("lib==2"), provider, expect=0)


def test_what_it_takes_and_does_not_require(listed, user, isolated_env):
    listed("1.0!", "1.1")
    report = api.check(user())
    assert report.exit_code == 2 and "user needs lib (for user)" in report.findings[0].cause
    assert written(api.check(user(), providers="lib")) == ["lib>=1.1"]
    build_wheel(isolated_env, "other", "1", {"other.py": ""}, ["lib>=1.1"], PURE)
    assert api.check(user("other")).exit_code == 2  # since nothing at all is compared
    report = api.check(user("other", source="import other\nfrom lib import f"))
    assert (report.exit_code, [each.rule for each in report.findings]) == (0, ["not-required"])


def test_choosing_no_contract_leaves_none_out(listed, user):
    listed("1.0!")
    assert api.check(user("lib"), contracts=[]).exit_code == 1


def test_a_requirement_that_nothing_is_taken_from_is_passed_over(listed, user):
    listed("1.0")
    report = api.check(user("lib", "absent", source="from lib import f"))
    assert (report.exit_code, [each.name for each in report.providers]) == (0, ["lib"])
    assert report.passed_over == ("absent",)


def test_a_provider_that_it_has_nothing_to_do_with_is_refused(listed, user):
    listed("1.0")
    stranger = user(source="import json")
    for report in (api.check(stranger, "pypi:lib"), api.check(stranger, providers="lib")):
        assert report.exit_code == 2 and "neither requires lib" in report.findings[0].cause
    assert "does not go with" in error_line("check", stranger, "--against=a", "--provider=b")


def test_the_advice_keeps_a_floor_below_what_against_names(listed, user):
    listed("1.0", "1.1", "1.2!")
    assert api.check(user("lib>=1.0"), "pypi:lib>=1.1").findings[0].fix == "write lib>=1.0,<1.2"


def test_a_conda_package_is_judged_with_the_builds_that_it_admits(offline, tmp_path):
    channel, python = tmp_path / "channel", f"python_abi {host_python()}.*"
    for version, build, files in (("1.0", "a", HAS), ("1.0", "b", LACKS), ("1.1", "a", LACKS)):
        files = {name: text.encode() for name, text in files.items()}
        add_conda(channel, "lib", version, [python], files, build=build)
    index_channel(channel)
    depends, files = ["lib >=1 *_a", python, "__glibc"], {"user.py": b"from lib import f"}
    package = add_conda(tmp_path / "built", "user", "1", depends, files)
    answer = abipin_json("check", package, "--channel", channel, expect=1)
    assert [each["new"] for each in answer["requirements"]] == ["lib >=1,<1.1a0 *_a"]


def test_markdown_and_annotations_hold_the_requirement(listed, user):
    listed("1.0", "1.1!")
    wheel = user("lib")
    assert "```text\nlib<1.1\n```" in abipin("check", wheel, "--format=markdown", expect=1).stdout
    first, second, last = abipin("check", wheel, "--format=github", expect=1).stdout.splitlines()
    assert first.startswith("::error title=The requirement") and first.endswith(" lib<1.1")
    assert second.startswith(f"::error title={wheel.name}") and last.startswith("Fails")


def test_diff_takes_each_new_file_in_its_own_cell(listed, tmp_path):
    tags = [f"cp{each}-cp{each}-win_amd64" for each in ("312", "313")]
    for tag in tags:
        listed("1.0", tag=tag)
    new = [build_wheel(tmp_path / "dist", "lib", "1.1", HAS, tag=tag) for tag in tags]
    files = json.loads(abipin("diff", "pypi:lib==1.0", *new, "--json").stdout)["files"]
    assert [each["old"]["filename"] for each in files] == [f"lib-1.0-{tag}.whl" for tag in tags]
