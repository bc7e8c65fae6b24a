"""The command line. Each command is a module here that defines `command`.

Those modules import the library inside their functions, which keeps `--help` quick.
"""

import contextlib
import importlib
import os
import signal
import sys
from difflib import get_close_matches
from typing import NoReturn

import click

from abipin.cli.options import offline_option, project_option
from abipin.cli.output import print_error, print_json
from abipin.errors import AbipinError

COMMANDS = (
    *("release", "inspect", "diff", "gate", "needs", "check", "audit", "doctor", "patch"),
    *("bump", "matrix", "build", "publish", "status", "withdraw", "repair", "pins"),
    *("init", "cache"),
)
INTERRUPTED = 130


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, COMMANDS, 1)):
                ctx.fail(f"No such command '{cmd_name}'. Did you mean '{close[0]}'?")
            return None
        command: click.Command = importlib.import_module(f"abipin.cli.{cmd_name}").command
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="abipin", message="abipin %(version)s")
@project_option
@offline_option
def abipin() -> None:
    """Release a Cython provider without breaking what was built against it.

    A REF is a path (wheel, conda package or snapshot), pypi:NAME==VERSION, or
    conda:NAME=VERSION[=BUILD]. Exit codes: 0 clean, 1 something breaks, 2 could not run or
    could not tell.

    \b
    Example:
      abipin diff pypi:scikit-learn==1.2.2 pypi:scikit-learn==1.3.0 --private
    """


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    code = _run()
    if "rattler" not in sys.modules:
        sys.exit(code)
    # py-rattler's threads can crash an interpreter that is shutting down, and change the exit code.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(code)


def _run() -> int:
    try:
        return int(abipin.main(prog_name="abipin", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        cause = " ".join(error.format_message().split())
        hint = f" See '{context.command_path} --help'." if context else ""
        return _fail(AbipinError(f"{cause}{'' if cause.endswith(('.', '?')) else '.'}{hint}"))
    except AbipinError as error:
        return _fail(error)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _fail(AbipinError(f"{where}{error.strerror or error}; mend that and run it again"))
    except (click.Abort, KeyboardInterrupt):
        from abipin.process import kill_children

        kill_children()
        click.echo("abipin: interrupted; run the command again to go on", err=True)
        return INTERRUPTED


def _fail(error: AbipinError) -> int:
    if os.environ.get("ABIPIN_TRACEBACK"):
        raise error
    message = print_error(error)
    if "--json" in sys.argv:
        print_json({"error": message})
    return error.exit_code
