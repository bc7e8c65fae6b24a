"""Errors that end a command with a message and an exit code, and no traceback."""

from abipin.text import without_logins


class AbipinError(Exception):
    """abipin could not run, or could not tell.

    `cause` names the file and what is wrong with it, and `fix` says what to do. Together they make
    one line. `detail` is for the rare case that needs more, such as the end of a build's log.
    """

    exit_code = 2

    def __init__(self, cause: str, fix: str = "", *, detail: str = "") -> None:
        # Here, so that no message, finding or page that is made of an error can show a login.
        cause, fix, detail = map(without_logins, (cause, fix, detail))
        super().__init__(cause, fix)
        self.cause, self.fix, self.detail = cause, fix, detail

    def __str__(self) -> str:
        return f"{self.cause}; {self.fix}" if self.fix else self.cause


class NotFoundError(AbipinError):
    """The source answered, and does not have the thing."""


class NetworkError(AbipinError):
    """The source could not be asked, so whether it has the thing is not known."""


class UnsolvableError(AbipinError):
    """The indexes or channels answered, and have nothing that meets a requirement."""


class EmulatorError(AbipinError):
    """Another platform's program could not be run here, which says nothing of the program."""


class RefusedError(AbipinError):
    """abipin looked, and going on would break something."""

    exit_code = 1


class FileError(AbipinError):
    """A fault in a user's file, at a line where that is known."""

    def __init__(self, source: object, line: int | None, problem: str, fix: str = "") -> None:
        super().__init__(f"{source}:{line}: {problem}" if line else f"{source}: {problem}", fix)
        self.args = (source, line, problem, fix)  # for pickling
        self.source, self.line, self.problem = str(source), line or 1, problem
