"""abipin itself on Windows' Python, under Wine."""

import json
import shutil
import tomllib

import pytest

from abipin.process import run
from abipin.toolchain.environments import throwaway_environment
from abipin.toolchain.pythons import foreign_python
from abipin.toolchain.runners import windows_path
from support import ROOT
from support.cython import translate
from support.emulators import emulator, lacking
from support.packages import build_wheel

pytestmark = [pytest.mark.long]

# Later ones ask Windows for the processor in a way that Wine 8 lacks.
PYTHON = "3.11"
MINGW = "x86_64-w64-mingw32-g++"
# Wine 8 lacks this library, whose one function gives uv and rattler their random numbers.
BCRYPTPRIMITIVES = """
extern "C" unsigned char SystemFunction036(void*, unsigned long);
extern "C" __declspec(dllexport) int ProcessPrng(void* data, unsigned long long size) {
    return SystemFunction036(data, size);
}
"""


def linked(source, *options):
    output = source.with_suffix(".dll")
    run([MINGW, "-w", "-shared", "-static", "-o", output, source, *options]).require("compiling")
    return output.read_bytes()


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs a Windows Python that has abipin and pytest."""
    wine = emulator("win-64")
    if not shutil.which(MINGW):
        lacking("MinGW is not installed; run `sudo apt-get install g++-mingw-w64-x86-64`")
    folder = tmp_path_factory.mktemp("windows")
    (folder / "prng.cpp").write_text(BCRYPTPRIMITIVES)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    with throwaway_environment(PYTHON, "win-64") as environment:
        environment.install([*project["dependencies"], "pytest"])
        (environment.site_packages / "abipin.pth").write_text(windows_path(ROOT / "src"))
        library = linked(folder / "prng.cpp", "-ladvapi32")
        for programs in (environment.python.parent, environment.site_packages / "bin"):
            (programs / "bcryptprimitives.dll").write_bytes(library)
        env = {"ABIPIN_CACHE_DIR": windows_path(folder / "cache"), "PIP_NO_INDEX": "1"}
        env["PYTHONPYCACHEPREFIX"] = windows_path(folder / "pycache")
        yield lambda *words: wine.run([environment.python, *words], timeout=300, env=env)


def test_what_differs_on_windows(python):
    tests = windows_path(ROOT / "tests/test_hosts.py")
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", tests)
    assert done.ok and " passed" in done.stdout and "skipped" not in done.stdout, done.stdout


def test_a_break_is_found_and_a_consumer_is_checked(python, tmp_path):
    base = foreign_python(PYTHON, "win-64")
    options = ("-DMS_WIN64", f"-I{base / 'include'}", base / "python311.dll")

    def wheel(name, version, module, source, files, requires=()):
        binary = linked(translate(tmp_path / "build", module, source, files), *options)
        files = {**files, f"{module.replace('.', '/')}.cp311-win_amd64.pyd": binary}
        tag = "cp311-cp311-win_amd64"
        return windows_path(build_wheel(tmp_path / "轮子", name, version, files, requires, tag))

    def provider(version, kind):
        declared = f"cdef {kind} twice({kind} value)"
        files = {"toy/__init__.py": "", "toy/api.pxd": f"{declared}\n"}
        return wheel("toy", version, "toy.api", f"{declared}:\n    return 2 * value\n", files)

    def abipin(*words):
        done = python("-m", "abipin", *words, "--json")
        assert done.returncode == 1, done.log_tail()
        return json.loads(done.stdout)

    new, old = provider("1.1", "long"), provider("1.0", "int")
    user = wheel("user", "1", "user", "from toy.api cimport twice\nn = twice(2)\n", {}, ["toy"])
    [finding] = abipin("diff", old, new)["findings"]
    assert (finding["rule"], finding["new"]) == ("signature-changed", "long (long)")
    results = abipin("check", user, "--against", old, "--against", new)["results"]
    assert {each["version"]: each["verdict"] for each in results} == {"1.0": "ok", "1.1": "fails"}
