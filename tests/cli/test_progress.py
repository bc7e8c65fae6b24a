import time

from abipin.cli import output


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
