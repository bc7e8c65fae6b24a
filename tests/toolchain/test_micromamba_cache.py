from abipin.toolchain.micromamba import Micromamba
from support.packages import write_files


def test_a_package_under_trial_is_forgotten_wherever_its_channel_was(tmp_path):
    kept = {"other-1-0.conda": "", "other-1-0/info/index.json": "{}"}
    own = {"toy-1-0.conda": "", "toy-1-0/info/index.json": "{}"}
    write_files(tmp_path, kept | own)
    write_files(tmp_path / "file/home/info/channel/linux-64", own)
    Micromamba(tmp_path, "linux-64", ["toy-1-0.conda"])._forget(tmp_path)
    left = (path for path in tmp_path.rglob("*-1-0*"))
    assert {path.name for path in left} == {"other-1-0.conda", "other-1-0"}
