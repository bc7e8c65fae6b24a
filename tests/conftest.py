import pytest

from abipin.errors import AbipinError


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Show the end of a failed program's log with the failed test."""
    try:
        return (yield)
    except AbipinError as error:
        error.add_note(error.detail)
        raise
