import shutil

import pytest
from packaging.version import Version

from abipin.errors import AbipinError, RefusedError
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from abipin.sources.indexes import wheels_on_page
from support import abipin, abipin_json, error_line
from support.packages import HOST
from support.publishing import make_conda, micromamba_installs, pip_installs, solved


def take(demo, version, reason="It crashes.", to=None, **options):
    request = WithdrawalRequest(Version(version), reason, **options)
    return withdraw(demo.destination(to), request, force=True).steps


def yanked(demo, name):
    files = wheels_on_page((demo.simple / name).as_uri(), name)
    return [file.version for file in files if file.yanked]


@pytest.mark.slow
def test_installers_pick_the_previous_release_unless_pinned(micromamba, demo, tmp_path):
    demo.release("1.0", "1.1")
    abipin("withdraw", "1.1", "--reason", "It crashes.", cwd=demo.root, expect=0)
    index = demo.simple.as_uri()
    assert set(pip_installs(index, "demo", tmp_path / "latest").values()) == {"1.0"}
    assert set(pip_installs(index, "demo==1.1", tmp_path / "pinned").values()) == {"1.1"}
    channel = shutil.copytree(demo.channel, tmp_path / "channel")  # micromamba fails on a space
    installed = micromamba_installs(micromamba, channel.as_uri(), "demo", tmp_path / "mamba")
    assert installed == {"demo": "1.0", "demo-bindings": "1.0"}


def test_both_packages_go_together_for_good_and_no_file_is_deleted(demo):
    demo.release("1.0", "1.1")
    files = set(demo.out.rglob("*"))
    take(demo, "1.1")
    assert set(demo.out.rglob("*")) == files
    demo.deploy(None)
    again = demo.release("1.1")
    assert {file.action for file in again.files} == {"withdrawn"} and not again.commands
    assert solved(demo.channel, "demo-bindings") == {"demo-bindings": "1.0"}
    assert not solved(demo.channel, "demo ==1.1")
    assert yanked(demo, "demo") == yanked(demo, "demo-bindings") == ["1.1"]


def test_undo_restores_the_release_and_keeps_the_patch(demo):
    demo.release("1.1")
    demo.add_user()
    demo.release("1.2")
    before = {path: path.read_bytes() for path in demo.out.rglob("*.*") if path.is_file()}
    take(demo, "1.2")
    assert solved(demo.channel, "demo")["demo"] == "1.1"
    take(demo, "1.2", undo=True)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("version", ["1.1", "1.1.1rc1"])
def test_an_undo_lasts_beside_a_channel_of_prereleases(demo, version):
    demo.release("1.1", "1.1.1rc1")
    channel = demo.channel / "label/rc" if "rc" in version else demo.channel
    take(demo, version)
    demo.deploy(None)
    take(demo, version, undo=True)
    assert not demo.deploy(None).changed
    assert solved(channel, "demo-bindings") == {"demo-bindings": version}


def test_a_capped_dependent_that_a_withdrawal_stranded_blocks_no_later_run(demo):
    demo.release("1.1")
    demo.add_user()
    demo.release("1.2")
    take(demo, "1.1")
    assert not demo.deploy(None).changed
    assert demo.release("1.2.1").published


def test_one_build(demo):
    demo.release("1.1")
    demo.stage("1.1", number=1)
    demo.deploy("1.1")
    take(demo, "1.1", build="1")
    assert not solved(demo.channel, "demo-bindings 1.1 h_1")
    assert solved(demo.channel, "demo 1.1 h_0") and not yanked(demo, "demo")
    take(demo, "1.1", build="demo-1.1-py3-none-any.whl")
    assert (yanked(demo, "demo"), yanked(demo, "demo-bindings")) == (["1.1"], [])
    take(demo, "1.1", undo=True)
    assert solved(demo.channel, "demo 1.1 h_1") and not yanked(demo, "demo")


def test_it_asks_before_it_strands_a_dependent(demo):
    make_conda(demo.channel, "needy", "1.0", ["demo >=1.1"])
    make_conda(demo.channel, "easy", "1.0", ["demo"])
    demo.release("1.0", "1.1")
    arguments = ("withdraw", "1.1", "--reason", "It crashes.")
    asked = abipin(*arguments, cwd=demo.root, expect=1).stderr
    assert "needy-1.0" in asked and "easy" not in asked and not yanked(demo, "demo")
    answered = abipin_json(*arguments, cwd=demo.root, input="y\n", expect=0)
    assert answered["stranded"] == [f"{HOST}/needy-1.0-h_0.conda"]
    assert demo.release("1.2").changed  # the loss was accepted, so it blocks no later release


def test_dependents_that_cannot_be_checked_stop_it_unless_told(demo):
    make_conda(demo.channel, "easy", "1.0", ["demo"])
    demo.release("1.1")
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace("channels = []", 'channels = ["./gone"]'))
    arguments = ("withdraw", "1.1", "--reason", "It crashes.")
    assert "cannot be checked" in error_line(*arguments, cwd=demo.root)
    assert "were not checked" in abipin(*arguments, "--yes", cwd=demo.root, expect=0).stdout
    assert yanked(demo, "demo") == ["1.1"]


def test_a_reason_stays_text(demo):
    demo.release("1.1")
    take(demo, "1.1", reason='"><script>é\n')
    page = (demo.simple / "demo/index.html").read_text()
    assert 'data-yanked="&quot;&gt;&lt;script&gt;é"' in page


def test_what_was_withdrawn_here_does_not_leave(demo):
    demo.configure('[destinations.site]\nfolder = "www"')
    demo.release("1.1")
    take(demo, "1.1")
    with pytest.raises(RefusedError, match="is withdrawn in"):
        demo.deploy("1.1", "site")


def test_requests_that_make_no_sense(demo):
    demo.release("1.1")
    assert "--reason" in error_line("withdraw", "1.1", cwd=demo.root)
    with pytest.raises(AbipinError, match=r"has no demo 1\.3"):
        take(demo, "1.3")
    with pytest.raises(AbipinError, match=r"has no demo 1\.1 build 7"):
        take(demo, "1.1", build="7")
    take(demo, "1.1")
    with pytest.raises(AbipinError, match="as a whole"):
        take(demo, "1.1", build="0", undo=True)
