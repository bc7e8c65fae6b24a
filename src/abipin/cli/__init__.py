"""The command line: parse, call, print. Each command is a module here that defines `command`."""

import contextlib
import functools
import gc
import importlib
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NoReturn

import click

from abipin import __version__
from abipin.cli.options import offline_option, project_option
from abipin.cli.output import closing_notes, print_error, print_json, warn
from abipin.cli.repeats import refuse_repeats
from abipin.errors import AbipinError
from abipin.progress import AbipinWarning

# With their summaries, so that --help does not have to import them.
COMMANDS = {
    "release": "Gate, build, try, patch and publish one version.",
    "inspect": "Show what a provider offers to its consumers.",
    "diff": "Compare two releases' binary interfaces and public names.",
    "gate": "Run every gate on one release.",
    "needs": "Show what a consumer takes from whom.",
    "check": "Say which provider releases a built consumer fits.",
    "audit": "Check every dependent in a channel.",
    "doctor": "Find the installed packages whose binaries do not fit.",
    "patch": "Write, check and prove repodata patches.",
    "bump": "Record a version's source, and regenerate recipe/.",
    "feedstock": "Compare a feedstock's run_exports with the promise.",
    "matrix": "List the build matrix.",
    "build": "Build, gate, try and stage cells of a release.",
    "cibuildwheel": "Print the settings that cibuildwheel gets.",
    "publish": "Publish what was built and gated.",
    "draft": "Write the notes and the assets of a GitHub Release.",
    "status": "Compare the git tag, the index and the channel.",
    "withdraw": "Yank a release and remove it from the repodata.",
    "repair": "Fix the pins after a break that was found late.",
    "pins": "Print the pins that a downstream package needs.",
    "init": "Write a new project.",
    "cache": "Show what the cache holds, or prune it.",
}
PIPE_CLOSED = 141
INTERRUPTED = 130


@contextlib.contextmanager
def _exit_on_closed_pipe() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Click would exit with 1, which means that something breaks
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise click.exceptions.Exit(PIPE_CLOSED) from None


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:  # as it is for shell completion
            refuse_repeats(ctx, args)
        with _exit_on_closed_pipe():  # --help and --version print here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_on_closed_pipe():
            return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            from difflib import get_close_matches

            if not ctx.resilient_parsing and (close := get_close_matches(cmd_name, COMMANDS, 1)):
                ctx.fail(f"No such command '{cmd_name}'. Did you mean '{close[0]}'?")
            return None
        command: click.Command = importlib.import_module(f"abipin.cli.{cmd_name}").command
        return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="abipin %(version)s")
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
    from abipin.pruning import cache_within_limit

    gc.freeze()  # the command is imported by now, and the collector need not look at that again
    context = click.get_current_context()
    if context.invoked_subcommand != "cache":  # which removes nothing unless it is asked to
        context.with_resource(cache_within_limit())


def main() -> NoReturn:
    """Run the command line, and exit with the command's code."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.set_threshold(100_000)  # records hold no cycles, and looking would take a fifth of the time
    _write_utf8()
    _show_cautions()
    try:
        code = _run()
        for note in closing_notes:
            click.echo(f"abipin: note: {note}", err=True)
    except BrokenPipeError:  # of stderr, as after `2>&1 | head`
        os._exit(PIPE_CLOSED)
    if "rattler" not in sys.modules:
        gc.freeze()  # or shutting down would first look for cycles in all that was imported
        sys.exit(code)
    # py-rattler's threads can crash an interpreter that is shutting down, and change the exit code.
    for stream in filter(None, (sys.stdout, sys.stderr)):  # one that is closed is None
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(code)


def _write_utf8() -> None:
    """Windows gives a pipe its code page, which lacks most characters, and JSON is UTF-8."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")


def _show_cautions() -> None:
    """Print each of the library's warnings once, as a line of abipin's own."""
    show_other, warn_once = warnings.showwarning, functools.cache(warn)

    def show(message: Warning | str, *where: Any, **options: Any) -> None:
        if isinstance(message, AbipinWarning):
            warn_once(str(message))
        else:
            show_other(message, *where, **options)

    warnings.showwarning = show
    warnings.simplefilter("always", AbipinWarning)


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
    except UnicodeEncodeError as error:
        around = error.object[max(0, error.start - 60) : error.end + 20]
        fix = "rename that folder or file, or use a UTF-8 locale"
        return _fail(AbipinError(f"{around!a} is not a name that UTF-8 can hold", fix))
    except OSError as error:
        from abipin.cache import cache_root

        where = f"{error.filename}: " if error.filename else ""
        fix = "check the path, its permissions and the free space"
        if str(error.filename).startswith(str(cache_root())):
            fix += ", or name another cache folder in ABIPIN_CACHE_DIR"
        return _fail(AbipinError(f"{where}{error.strerror or error}", fix))
    except (click.Abort, KeyboardInterrupt):
        from abipin.process import kill_children

        kill_children()
        click.echo("abipin: interrupted; run the command again to go on", err=True)
        return INTERRUPTED
    except Exception as error:  # Python would exit with 1, which means that something breaks
        if os.environ.get("ABIPIN_TRACEBACK"):
            raise
        cause = f"an unexpected error stopped it ({type(error).__name__}: {error})"
        return _fail(AbipinError(cause, "report this, with the output of ABIPIN_TRACEBACK=1"))


def _fail(error: AbipinError) -> int:
    if os.environ.get("ABIPIN_TRACEBACK"):
        raise error
    message = print_error(error)
    # From the words themselves, since the error may be that they could not be parsed.
    if re.search(r"\0(--json|--format[=\0]json)\0", "\0".join([*sys.argv, ""])):
        from abipin.cli.outputs import ErrorJson

        print_json(ErrorJson, error=message)
    return error.exit_code
