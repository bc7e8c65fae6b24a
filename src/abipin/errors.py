"""Errors that end a command with a message and an exit code, and no traceback."""


class AbipinError(Exception):
    """abipin could not run, or could not tell.

    The message is one line: the file, the cause and the fix. `detail` is for the rare case that
    needs more, such as the end of a failed build's log.
    """

    exit_code = 2

    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(message)
        self.detail = detail


class NotFoundError(AbipinError):
    """The source answered, and does not have the thing."""


class NetworkError(AbipinError):
    """The source could not be asked, so whether it has the thing is not known."""


class UnsolvableError(AbipinError):
    """The indexes or channels answered, and have nothing that meets a requirement."""


class RefusedError(AbipinError):
    """abipin looked, and going on would break something."""

    exit_code = 1
