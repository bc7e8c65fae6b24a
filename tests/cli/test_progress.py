import re
import sys
import time

from abipin.cli import output
from abipin.platforms import Cell
from abipin.progress import on_behalf_of, progress

CONTROL = re.compile(r"\x1b\[[\d;?]*[a-zA-Z]")


def test_a_terminal_shows_each_cell_in_a_grid(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with output.showing_progress():
        for python in ("3.11", "3.12"):
            for platform in ("linux-64", "win-64"):
                with on_behalf_of(Cell(platform, python)):
                    progress("Waiting")
        with on_behalf_of(Cell("win-64", "3.12")):
            progress("Gating [it]")
    *_, header, first, second = filter(
        str.strip, CONTROL.sub("", capsys.readouterr().err).splitlines()
    )
    assert header.split() == ["Python", "linux-64", "win-64"]
    assert first.split() == ["3.11", "Waiting", "Waiting"]
    assert second.split() == ["3.12", "Waiting", "Gating", "[it]"]


def test_off_a_terminal_only_a_long_run_logs_its_stages(monkeypatch, capsys):
    with output.showing_progress():
        progress("Gating", stage=True)
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(output, "QUIET_SECONDS", 0.05)
    with output.showing_progress():
        progress("Gating", stage=True)
        progress("reading a module")
        logged = ""
        while not logged:
            time.sleep(0.05)
            logged = capsys.readouterr().err
        progress("Building", stage=True)
    lines = (logged + capsys.readouterr().err).splitlines()
    assert [line.partition(" s] ")[2] for line in lines] == ["Gating", "Building"]
