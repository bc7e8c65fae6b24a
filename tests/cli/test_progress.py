import re
import sys
import time

from abipin.cli import output
from abipin.platforms import Cell

CONTROL = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


def test_a_terminal_shows_each_cell_in_a_grid(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with output.progress() as show:
        for python in ("3.11", "3.12"):
            for platform in ("linux-64", "win-64"):
                show("Waiting", cell=Cell(platform, python))
        show("Gating [it]", cell=Cell("win-64", "3.12"))
    *_, header, first, second = filter(
        str.strip, CONTROL.sub("", capsys.readouterr().err).splitlines()
    )
    assert header.split() == ["Python", "linux-64", "win-64"]
    assert first.split() == ["3.11", "Waiting", "Waiting"]
    assert second.split() == ["3.12", "Waiting", "Gating", "[it]"]


def test_off_a_terminal_only_a_long_run_logs_its_stages(monkeypatch, capsys):
    with output.progress() as show:
        show("Gating", stage=True)
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(output, "QUIET_SECONDS", 0.05)
    with output.progress() as show:
        show("Gating", stage=True)
        show("reading a module")
        logged = ""
        while not logged:
            time.sleep(0.05)
            logged = capsys.readouterr().err
        show("Building", stage=True)
    lines = (logged + capsys.readouterr().err).splitlines()
    assert [line.partition(" s] ")[2] for line in lines] == ["Gating", "Building"]
