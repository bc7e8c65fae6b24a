"""Each public module is tried as a first import, though the packages above it load only once."""

import os

import pytest

from abipin.contracts.cython.capture import Importer
from abipin.packages.modules import python_modules
from abipin.platforms import host_platform, host_python
from abipin.toolchain.environments import throwaway_environment
from abipin.toolchain.runners import runner_for
from support.packages import write_files


@pytest.fixture
def capture(tmp_path):
    """Imports these files' modules. Gives their errors, and how often `toy` itself was loaded."""

    def run(files):
        counter = tmp_path / "loads"
        start = f"with open({str(counter)!r}, 'a') as file: file.write('x')\n"
        files = files | {"toy/__init__.py": start + files.get("toy/__init__.py", "")}
        names = python_modules(files)
        with throwaway_environment(host_python()) as environment:
            write_files(environment.site_packages, files)
            importer = Importer(runner_for(host_platform()), environment.python, (), names, 30)
            modules = importer.capture((), names)
        assert set(modules) == set(names)
        errors = {name: each.error for name, each in modules.items() if each.error}
        return errors, len(counter.read_text())

    return run


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_sound_package_is_loaded_once(capture):
    files = dict.fromkeys(("toy/a.py", "toy/sub/__init__.py", "toy/sub/b.py"), "")
    assert capture(files) == ({}, 1)


def test_a_module_does_not_profit_from_an_earlier_one(capture):
    errors, _ = capture({"toy/a.py": "", "toy/b.py": "import toy; toy.a", "toy/c.py": ""})
    assert errors == {"toy.b": "AttributeError: module 'toy' has no attribute 'a'"}


def test_looking_at_a_package_does_not_help_its_modules(capture):
    lazy = "def __getattr__(name):\n    import toy.a\n    raise AttributeError(name)"
    needy = "import sys; sys.modules['toy.a']"
    errors, _ = capture({"toy/__init__.py": lazy, "toy/a.py": "", "toy/b.py": needy})
    assert errors == {"toy.b": "KeyError: 'toy.a'"}


def test_a_crash_is_of_its_module_and_those_below(capture):
    files = {"toy/a/__init__.py": "import os; os._exit(3)", "toy/a/b.py": "", "toy/ab.py": ""}
    errors, _ = capture(files)
    assert errors == dict.fromkeys(("toy.a", "toy.a.b"), "the importing process exited with 3")


def test_a_module_that_fails_only_in_a_fork_is_sound(capture):
    files = {
        "toy/__init__.py": "import os; PID = os.getpid()",
        "toy/a.py": "import os, toy; assert toy.PID == os.getpid()",
    }
    assert capture(files)[0] == {}
