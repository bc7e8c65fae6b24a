import subprocess

import pytest
from packaging.version import Version

from abipin.errors import RefusedError
from abipin.platforms import Cell
from abipin.publish.status import release_status
from abipin.publish.withdraw import WithdrawalRequest, withdraw
from support import abipin
from support.packages import HOST


def states(demo, version=None, to=None):
    rows = release_status(demo.destination(to), version and Version(version))
    return {(str(row.version), row.tag, row.index, row.channel, row.ok) for row in rows}


def tag(folder, *names):
    git = ["git", "-C", folder, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    for name in names:
        subprocess.run([*git, "tag", name], check=True)


def test_a_project_without_tags_is_judged_by_its_files(demo):
    demo.release("1.0", "1.1")
    assert states(demo) == {("1.1", None, "published", "published", True)}


def test_a_fix_that_is_tagged_and_not_published_lags(demo):
    demo.release("1.0", "1.1")
    tag(demo.root, "v1.1", "v1.1.1", "v1.2rc1", "v9.0", "other")
    assert states(demo, "1.1") == {("1.1", "v1.1", "published", "published", True)}
    assert states(demo, "1.0") == {("1.0", "missing", "published", "published", False)}
    table = abipin("status", cwd=demo.root, expect=1).stdout.splitlines()
    assert table[3].split() == [
        "1.1.1",
        "demo",
        "noarch",
        "-",
        "v1.1.1",
        "missing",
        "missing",
        "-",
        "<-",
    ]


def test_tags_can_be_in_another_repository(demo, tmp_path):
    tag(tmp_path, "demo-1.1")
    demo.configure("[tags]\npattern = 'demo-{version}'\nrepository = '..'")
    demo.release("1.1")
    assert states(demo) == {("1.1", "demo-1.1", "published", "published", True)}


def test_a_changed_file_differs(demo):
    demo.release("1.1")
    next(demo.channel.glob("noarch/*.conda")).write_bytes(b"other")
    assert ("1.1", None, "published", "differs", False) in states(demo)


def test_a_rebuild_that_is_only_staged_lags(demo):
    demo.release("1.1")
    demo.stage("1.1", number=1)
    assert states(demo) == {("1.1", None, "published", "missing", False)}


def test_a_withdrawal_on_both_sides_agrees(demo):
    demo.release("1.1")
    withdraw(demo.destination(), WithdrawalRequest(Version("1.1"), "It crashes."), force=True)
    assert states(demo) == {("1.1", None, "withdrawn", "withdrawn", True)}


def test_a_named_destination_is_held_to_the_whole_matrix(demo):
    config = demo.root / "abipin.toml"
    config.write_text(config.read_text().replace('platforms = ["', 'platforms = ["osx-64", "'))
    demo.configure('[destinations.site]\nfolder = "www"')
    demo.release("1.1")
    demo.deploy("1.1", "site", allow=["incomplete"])
    assert all(ok for *_, ok in states(demo))
    assert ("1.1", None, "missing", "missing", False) in states(demo, to="site")


@pytest.mark.portable
def test_a_cell_that_lacks_the_current_build_lags(demo):
    demo.release("1.1")
    assert abipin("status", cwd=demo.root, expect=0).stdout.splitlines()[2].split()[-1] == "0"
    demo.configure('[releases."1.1"]\nbuild_number = 1')
    assert "missing  0, not 1" in abipin("status", cwd=demo.root, expect=1).stdout
    demo.stage("1.1", number=1)
    demo.deploy("1.1")
    assert {row.build for row in release_status(demo.destination(), None)} == {1}
    shown = abipin("withdraw", "1.1", "--build", "1", "--reason", "x", "--dry-run", cwd=demo.root)
    assert "No other build" not in shown.stdout
    withdraw(demo.destination(), WithdrawalRequest(Version("1.1"), "It crashes.", "0"), force=True)
    shown = abipin("withdraw", "1.1", "--build", "1", "--reason", "x", "--dry-run", cwd=demo.root)
    assert f"No other build is left for demo-bindings {HOST}." in shown.stdout


def test_publish_and_status_go_by_the_matrix_that_the_files_were_built_with(demo):
    config = demo.root / "abipin.toml"
    platforms = f'platforms = ["{HOST}", "win-arm64"]\npythons = ["3.11"]'
    config.write_text(config.read_text().replace(f'platforms = ["{HOST}"]', platforms))
    demo.configure("[destinations.site]\nfolder = 'site'")
    demo.stage("1.0")
    with pytest.raises(RefusedError, match="lacks demo-bindings win-arm64"):
        demo.deploy("1.0", "site")
    demo.stage("1.0", matrix=[Cell(HOST, "3.11"), Cell("noarch", "")])
    demo.deploy("1.0", "site")
    assert states(demo, "1.0", "site") == {("1.0", None, "published", "published", True)}
