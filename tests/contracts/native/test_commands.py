"""The native contract in each command."""

import ctypes.util
import json
import shlex
import shutil
from pathlib import Path

import pytest

from support import abipin, abipin_json, error_line, servers
from support.native import (
    c_module,
    conda_package,
    defining,
    install,
    library,
    only_on_linux,
    really_loads,
)
from support.packages import HOST, build_wheel, distribution, empty_environment, write_files

pytestmark = [only_on_linux, pytest.mark.portable]


def rules(findings):
    return [(each["rule"], each["symbol"] or each["module"]) for each in findings]


def audit_options(kiln):
    return "--provider", "kiln", "--channel", kiln.channel


def test_check_gives_holes_and_a_cap(kiln):
    against = ("--against", "conda:kiln", "--channel", kiln.channel)
    report = abipin_json("check", kiln.package, *against, expect=1)
    assert [each["verdict"] for each in report["results"]] == ["ok"] * 4 + ["fails"] * 2
    assert report["range"]["conda"] == ">=1.0,<1.4a0"
    printed = abipin("check", kiln.package, *against, expect=1).stdout
    assert "conda     kiln >=1.0,<1.4a0" in printed and "PEP 440" not in printed
    assert "only the builds above were read" in printed.partition("Declared")[0]


def test_with_only_cython_nothing_is_compared_and_nothing_advised(kiln):
    exact = kiln.add("exact", kiln.potter, "kiln ==1.0")
    command = ("check", exact, "--against", kiln.packages["1.4", "0"], "--contract", "cython")
    report = abipin_json(*command, expect=0)
    [result] = report["results"]
    assert (result["verdict"], sum(result["checked"].values())) == ("ok", 0)
    assert (report["range"], report["findings"]) == (None, [])
    assert "nothing was compared" in abipin(*command).stdout
    assert "did you mean 'native'" in error_line("needs", exact, "--contract", "nativ")


def test_that_it_loads_is_no_reason_to_widen_a_pin(kiln):
    pinned = kiln.add("pinned", kiln.potter, "kiln >=1.1,<1.2")
    against = ("--against", "conda:kiln<1.4", "--channel", kiln.channel)
    report = abipin_json("check", pinned, *against, expect=0)
    assert (report["range"]["conda"], report["findings"]) == (">=1.1,<1.2a0", [])
    assert rules(report["results"][-1]["findings"]) == [("not-compared", None)]


def test_diff_says_whether_the_old_run_exports_were_a_broken_promise(kiln):
    def changes(version, **options):
        pair = kiln.packages["1.0", "0"], kiln.packages[version, "0"]
        return rules(abipin_json("diff", *pair, **options)["findings"])

    assert changes("1.1", expect=0) == []
    assert changes("1.4", expect=1) == [("promise-broken", "kiln"), ("symbol-missing", "kiln_cool")]
    assert changes("2.0", expect=1) == [
        ("library-missing", "libkiln.so.1"),
        ("added", "libkiln.so.2"),
    ]


def test_diff_reports_a_lost_version_once(offline, tmp_path):
    source = defining("fire", "cool")
    old, new = (
        conda_package(
            tmp_path,
            "kiln",
            str(n),
            {"lib/libkiln.so": library("libkiln.so", source, versions=script)},
        )
        for n, script in enumerate(("V1 { fire; cool; };", "V2 { fire; cool; };"))
    )
    found = abipin_json("diff", old, new, expect=1)["findings"]
    assert rules(found) == [("symbol-version-missing", "V1")]


def test_the_gate_refuses_a_lost_symbol_until_the_break_is_declared(kiln, tmp_path):
    command = ("gate", kiln.packages["1.4", "0"])
    config = '[provider]\nname = "kiln"\n\n[lines.1]\n'
    write_files(tmp_path, {"abipin.toml": config})
    refused = abipin_json(*command, expect=1)
    assert refused["baseline"] == "1.3"
    assert rules(refused["findings"]) == [
        ("promise-broken", "kiln"),
        ("symbol-missing", "kiln_cool"),
    ]
    abipin(*command, "--contract", "cython", expect=2)
    entry = refused["advice"].replace("SAY WHY", "Meant.")
    write_files(tmp_path, {"abipin.toml": f"{config}\n{entry}\n"})
    abipin(*command, expect=0)


def test_a_saved_snapshot_speaks_for_the_libraries_and_an_older_one_says_that_it_cannot(
    kiln, tmp_path
):
    saved = tmp_path / "kiln.json"
    printed = abipin("inspect", kiln.packages["2.0", "0"], "--output", saved, expect=0).stdout
    assert "\nlibkiln.so" in printed and "Module" not in printed
    abipin("check", kiln.package, "--against", saved, expect=1)
    saved.write_text(json.dumps(json.loads(saved.read_text()) | {"contracts": {}}))
    [result] = abipin_json("check", kiln.package, "--against", saved, expect=2)["results"]
    assert rules(result["findings"]) == [("not-checked", None)]


def test_an_audit_judges_each_build_and_the_solver_proves_the_derived_rule(kiln, tmp_path):
    [potter] = abipin_json("audit", *audit_options(kiln), expect=1)["dependents"]
    assert [(each["version"], each["build"], each["verdict"]) for each in potter["builds"]] == [
        ("1.2", "0", "fails"), ("1.2", "1", "fails"), ("1.2", "2", "ok"),
    ]  # fmt: skip
    assert [each["new"] for each in potter["edits"]] == ["kiln >=1.0,!=1.2,<1.4a0"]
    derived = abipin(
        "patch", "derive", *audit_options(kiln), "--output", "rules/kiln.yaml", expect=0
    )
    assert "no unpatched repodata" not in derived.stderr
    comments = " ".join(Path("rules/kiln.yaml").read_text().replace("#", "").split())
    assert "A pin cannot shut out single builds, so it shuts out all of 1.2." in comments
    [proof] = abipin_json("patch", "verify", "--rules", "rules", *audit_options(kiln), expect=0)[
        "findings"
    ]
    assert proof["cause"].endswith("not with kiln 1.2 0, kiln 1.2 1, kiln 1.4, kiln 2.0")
    rule = tmp_path / "rules/kiln.yaml"
    rule.write_text(rule.read_text().replace("!=1.2,", ""))
    failed = abipin_json("patch", "verify", "--rules", "rules", *audit_options(kiln), expect=1)
    assert [each["new"] for each in failed["findings"]] == ["kiln 1.2 0", "kiln 1.2 1"]


def test_verify_says_what_it_did_not_look_at(kiln, tmp_path):
    options = ("--channel", kiln.channel, "--provider", "kiln")
    abipin("patch", "derive", *options, "--output", "rules/kiln.yaml", expect=0)
    warning = "name the library that the patch is about with --provider"
    assert warning not in abipin("patch", "verify", "--rules", "rules", *options, expect=0).stderr
    assert warning in abipin("patch", "verify", "--rules", "rules", *options[:2], expect=0).stderr
    abipin("patch", "generate", "--rules", "rules", *options[:2], "--output", "out", expect=0)
    shutil.copytree(tmp_path / "out" / HOST, tmp_path / "out/osx-arm64")
    found = abipin_json("patch", "verify", "--instructions", "out", *options)["findings"]
    ignored = [each["module"] for each in found if each["rule"] == "patch-ignored"]
    assert [each.partition("/")[0] for each in ignored] == ["osx-arm64"]


def test_where_only_some_builds_of_one_version_fit_it_is_pinned_to_one(kiln):
    kiln.add("narrow", kiln.potter, "kiln 1.2.*")
    options = (*audit_options(kiln), "--package", "narrow")
    [narrow] = abipin_json("audit", *options, expect=1)["dependents"]
    assert [each["new"] for each in narrow["edits"]] == ["kiln ==1.2 2"]
    abipin("patch", "verify", *options, expect=0)


def test_an_audit_gives_a_floor(kiln):
    kiln.add(
        "glazer", kiln.consumer("kiln_glaze", version="1.1"), "kiln <1.2", host={"kiln": "1.1"}
    )
    options = (*audit_options(kiln), "--package", "glazer")
    [glazer] = abipin_json("audit", *options, expect=1)["dependents"]
    assert [each["new"] for each in glazer["edits"]] == ["kiln >=1.1,<1.2"]


def test_a_dependency_that_is_linked_and_not_declared_is_added(kiln):
    kiln.add("sly", kiln.potter)
    audit = abipin_json("audit", *audit_options(kiln), expect=1)
    assert [each["name"] for each in audit["dependents"]] == ["potter", "sly"]
    assert audit["findings"][-1]["rule"] == "dependency-missing"
    options = (*audit_options(kiln), "--package", "sly")
    text = abipin("patch", "derive", *options, "--output", "rules/sly.yaml", expect=0)
    assert "add_depends: kiln >=1.0,!=1.2,<1.4a0" in Path("rules/sly.yaml").read_text(), text
    abipin("patch", "verify", "--rules", "rules", *options, expect=0)


def test_a_pin_that_the_channel_loosened_is_derived_from_what_is_served(kiln):
    kiln.add("tight", kiln.potter, "kiln ==1.0")
    served = kiln.channel / HOST / "repodata.json"
    served.write_text(served.read_text().replace("kiln ==1.0", "kiln >=1.3"))
    options = ("patch", "derive", *audit_options(kiln), "--package", "tight")
    done = abipin(*options, expect=0)
    assert "new: kiln >=1.3,<1.4a0" in done.stdout and "loosens 1 pin" in done.stderr
    for path in kiln.channel.glob("*/repodata_from_packages*"):
        path.unlink()
    assert f"no unpatched repodata for {HOST}" in abipin(*options, expect=0).stderr


def test_a_version_with_a_letter_is_judged_like_any_other(kiln):
    conda_package(kiln.channel, "kiln", "1.1.1w", kiln.files["1.4", "0"])
    kiln.add("early", kiln.potter, "kiln <1.2")
    audit = abipin_json("audit", *audit_options(kiln), "--package", "early", expect=1)
    assert audit["findings"][0]["new"] == "kiln <1.1.1w"


def test_an_audit_says_what_it_will_download(kiln):
    with servers.file_server(kiln.channel) as url:
        done = abipin("audit", "--provider", "kiln", "--channel", url, "--platform", HOST, expect=1)
    assert "downloads 1 dependent (0.0 MB) and up to 8 files of kiln" in done.stderr


def test_it_says_which_downloads_do_not_require_the_provider(kiln):
    kiln.add("stranger", {"share/stranger": b""})
    with servers.file_server(kiln.channel) as url:
        options = ("--channel", url, "--platform", HOST, "--package", "*")
        done = abipin("audit", "--provider", "kiln", *options, expect=1)
    assert "of them only to look for an undeclared link, and up to" in done.stderr


def conda_prefix(kiln, folder, release, potter=None):
    install(folder, "clay", "3", kiln.clay)
    install(folder, "potter", "1", potter or kiln.potter, ["kiln >=1.0", "clay"])
    if release:
        install(folder, "kiln", release, kiln.files[release, "0"], channel=kiln.channel)
    return folder


@pytest.mark.parametrize("confirm", [(), ("--confirm",)])
@pytest.mark.parametrize(
    ("release", "finding", "command"),
    [
        ("1.4", ("symbol-missing", "kiln_cool"), "kiln==1.3"),
        ("2.0", ("library-missing", "libkiln.so.1"), "kiln==1.3"),
        (None, ("library-missing", "libkiln.so.1"), None),
    ],
)
def test_doctor_names_the_pair_in_a_prefix_without_python(
    kiln, tmp_path, release, finding, command, confirm
):
    prefix = conda_prefix(kiln, tmp_path / "env", release)
    assert not really_loads(prefix / "bin/potter")
    write_files(prefix, {"conda-meta/history": "# cmd: /opt/conda/bin/micromamba create potter\n"})
    report = abipin_json("doctor", prefix, *confirm, expect=1)
    [pair] = [each for each in report["pairs"] if each["verdict"] == "fails"]
    assert (pair["consumer"], pair["version"]) == ("potter", release)
    assert rules(pair["findings"]) == [finding]
    assert pair["confirmed"] == ("fails" if confirm else None)
    commands = [shlex.split(each["command"]) for each in report["remedies"]]
    expected = [("micromamba", command)] if command else []  # no package names a channel
    assert [(words[0], words[-1]) for words in commands] == expected
    if not confirm:
        may_be_hidden = "If this machine has that library" in abipin("doctor", prefix).stdout
        assert may_be_hidden == (finding[0] == "library-missing")


def test_doctor_passes_a_sound_prefix_and_notes_what_only_a_plug_in_lacks(kiln, tmp_path):
    absent = {"libgone.so.5": library("libgone.so.5", defining("gone"))}
    plug_in = {"lib/potter/extra.so": library(None, defining("extra"), libraries=absent)}
    prefix = conda_prefix(kiln, tmp_path / "env", "1.1", kiln.potter | plug_in)
    report = abipin_json("doctor", prefix, "--confirm", expect=0)
    assert [(each["provider"], each["confirmed"]) for each in report["pairs"]] == [
        ("clay", "ok"),
        ("kiln", "ok"),
    ]
    assert rules(report["notes"]) == [("library-missing", "libgone.so.5")]


def test_doctor_says_where_only_the_systems_library_lets_it_load(offline, tmp_path):
    if not ctypes.util.find_library("zstd"):
        pytest.skip("this machine has no libzstd")
    zstd = {"libzstd.so.1": library("libzstd.so.1", defining("ZSTD_versionNumber"))}
    files = {"lib/libpot.so": library("libpot.so", defining("pot"), libraries=zstd)}
    install(tmp_path / "env", "pot", "1", files, ["zstd"])
    abipin("doctor", tmp_path / "env", expect=1)
    [note] = abipin_json("doctor", tmp_path / "env", "--confirm", expect=0)["notes"]
    assert note["cause"] == "pot 1 loads only because this machine has libzstd.so.1"


def test_doctor_mends_wheels_and_doubts_a_library_that_the_system_may_have(
    offline, isolated_env, tmp_path
):
    whole, lacking = (
        library("libkiln.so", defining(*names)) for names in (["fire", "cool"], ["fire"])
    )
    build_wheel(isolated_env, "kiln", "1.0", {"kiln/libkiln.so": whole})

    def environment(name, rpath, requires):
        site = empty_environment(tmp_path / name)
        module = library(
            None, c_module("ext", "cool"), rpath=rpath, libraries={"libkiln.so": whole}
        )
        return write_files(site, distribution("potter", "1", {"potter/ext.so": module}, requires))

    site = environment("lost", "$ORIGIN/../kiln", ["kiln"])
    write_files(site, distribution("kiln", "1.1", {"kiln/libkiln.so": lacking}))
    report = abipin_json("doctor", tmp_path / "lost", expect=1)
    assert rules(report["findings"]) == [("symbol-missing", "cool")]
    assert (
        report["remedies"][0]["command"].endswith("kiln==1.0") and report["remedies"][0]["checked"]
    )

    environment("system", "$ORIGIN", [])
    assert "no installed package provides" in abipin("doctor", tmp_path / "system", expect=2).stdout
    abipin("doctor", tmp_path / "system", "--confirm", expect=1)


def test_a_wheel_in_a_folder_that_links_to_the_provider_has_to_require_it(offline, tmp_path):
    binary, folder = library("libkiln.so", defining("fire")), tmp_path / "folder"
    module = library(None, c_module("ext", "fire"), libraries={"libkiln.so": binary})
    build_wheel(folder, "kiln", "1.0", {"kiln/libkiln.so": binary})
    build_wheel(folder, "sly", "1", {"sly/ext.so": module})
    build_wheel(folder, "stranger", "1", {"stranger.py": ""})
    audit = abipin_json("audit", "--provider", "kiln", "--channel", folder, expect=1)
    assert [(each["rule"], each["new"]) for each in audit["findings"]] == [
        ("dependency-missing", "kiln>=1.0,<2")
    ]
    assert [each["name"] for each in audit["dependents"]] == ["sly"]


def test_a_cap_leaves_out_the_releases_of_a_breaking_major_that_were_not_given(kiln):
    later = conda_package(kiln.channel, "kiln", "2.0.2", kiln.files["2.0", "0"])
    against = ("--against", kiln.packages["1.0", "0"], "--against", later)
    [potter] = abipin_json("audit", *audit_options(kiln), *against, expect=1)["dependents"]
    assert [each["new"] for each in potter["edits"]] == ["kiln >=1.0,<2.0a0"]
