"""What tests of every area share."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from abipin import cli

ROOT = Path(__file__).resolve().parents[2]
STAGE_LINE = re.compile(r"\[ *\d+ s\] ")


def not_on_windows(reason):
    """The mark of a test that needs a POSIX system."""
    return pytest.mark.skipif(sys.platform == "win32", reason=reason)


def shared(relative):
    """A path in the reference data beside the checkout; skips the test where it is absent."""
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"the reference data ../shared/{relative} is not beside this checkout")
    return path


def abipin(*arguments, cwd=None, env=None, expect=None, input=""):
    """Run the real command. It may never crash."""
    done = subprocess.run(
        [sys.executable, "-m", "abipin", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        input=input,
        capture_output=True,
        encoding="utf-8",
    )
    assert not re.search(r"^Traceback", done.stderr.partition("abipin: ")[0], re.M), done.stderr
    assert "an unexpected error stopped it" not in done.stderr, done.stderr
    if expect is not None:
        assert done.returncode == expect, done.stdout + done.stderr
    return done


def abipin_json(*arguments, **options):
    return json.loads(abipin(*arguments, "--json", **options).stdout)


def error_line(*arguments, **options):
    """The message of a command that must exit 2 with exactly one line."""
    lines = abipin(*arguments, expect=2, **options).stderr.splitlines()
    lines = [line for line in lines if not STAGE_LINE.match(line)]  # a busy machine makes it long
    assert len(lines) == 1, lines
    return lines[0]


def only_recorded_keys(found, recorded):
    """`found` without the fields that were added since `recorded` was written."""
    if isinstance(found, dict) and isinstance(recorded, dict):
        return {k: only_recorded_keys(found[k], recorded[k]) for k in recorded if k in found}
    if isinstance(found, list) and isinstance(recorded, list) and len(found) == len(recorded):
        return list(map(only_recorded_keys, found, recorded))
    return found


def commands(group=cli.abipin, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")
        else:
            yield prefix + name, command
