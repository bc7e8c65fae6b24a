"""What only some modules of several consumers take from one provider."""

from abipin.config.load import load_project
from abipin.doctor.diagnose import diagnose
from abipin.doctor.environment import read_environment
from support.packages import distribution, empty_environment, write_files


def test_only_the_consumer_that_lacks_a_name_gets_a_note(tmp_path):
    site = empty_environment(tmp_path)
    write_files(site, distribution("wick", "1", {"wick/__init__.py": b"flame = 1"}))
    for name, taken in (("lamp", b"flame"), ("torch", b"smoke")):
        files = {f"{name}/__init__.py": b"", f"{name}/part.py": b"from wick import " + taken}
        write_files(site, distribution(name, "1", files, ["wick"]))
    found = diagnose(load_project(), read_environment(tmp_path))
    notes = [(each.symbol, each.cause.split()[0]) for each in found.notes]
    assert (found.exit_code, notes) == (0, [("smoke", "torch")])
