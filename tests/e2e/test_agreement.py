"""check, audit, patch derive, pins --for and doctor give one answer on one channel.

Nothing is replaced: the packages are compiled, and the commands run as a user runs them.
"""

import venv
from dataclasses import dataclass

import pytest
import rattler
import yaml

from abipin.channel.index import index_channel
from abipin.packages import archives
from abipin.platforms import host_python
from abipin.sources.refs import Selection, resolve
from abipin.versions import release_version
from support import abipin, abipin_json, native
from support.cython import INCLUDE, extension_module
from support.packages import HOST, add_conda, conda_build_recipe

pytestmark = native.only_on_linux

SITE = f"lib/python{host_python()}/site-packages"
NUMPY_USER = """
#include <numpy/arrayobject.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "user"};
PyMODINIT_FUNC PyInit_user(void) { import_array(); return PyModule_Create(&definition); }
"""


@dataclass
class World:
    """A channel with the releases of one provider and the package `user`."""

    folder: object
    provider: str
    lines: str = ""  # the rest of its abipin.toml

    def __post_init__(self):
        self.channel, self.releases = self.folder / "channel", {}
        config = f'[provider]\nname = "{self.provider}"\nchannels = ["./channel"]\n{self.lines}'
        (self.folder / "abipin.toml").write_text(config)

    def add_user(self, files, pin, built_against):
        self.pin, host = pin, conda_build_recipe({self.provider: built_against})
        self.user = add_conda(self.channel, "user", "1", [pin], files, host)

    def admitted_by(self, *entries):
        specs = [rattler.VersionSpec(each.removeprefix(self.provider).strip()) for each in entries]
        return [v for v in self.releases if all(s.matches(rattler.Version(v)) for s in specs)]

    def by_doctor(self, version, *options):
        prefix = self.folder / f"env-{len(list(self.folder.glob('env-*')))}"
        venv.create(prefix, symlinks=True)
        for name, own, package, depends in (
            (self.provider, version, self.releases[version], []),
            ("user", "1", self.user, [self.pin]),
        ):
            members = (m for m in archives.members(package) if not m.name.startswith("info/"))
            files = {f"{SITE}/{m.site_path}" if m.site_path else m.name: m.read() for m in members}
            native.install(prefix, name, own, files, depends, url=package.as_uri())
        [pair] = abipin_json("doctor", prefix, *options)["pairs"]
        return pair["verdict"]

    def assert_all_say(self, verdicts, fitting, *doctors_options):
        index_channel(self.channel)
        verdicts = dict(zip(self.releases, verdicts.split(), strict=True))
        against, place = ("--against", f"conda:{self.provider}"), ("--channel", self.channel)
        checked = abipin_json("check", self.user, *against, expect=1)
        [audited] = abipin_json("audit", *place, expect=1)["dependents"]
        [by_ref] = abipin_json("audit", "conda:user=1", expect=1)["dependents"]
        for answer in (checked, audited, by_ref):
            assert {each["version"]: each["verdict"] for each in answer["results"]} == verdicts
            assert answer["range"]["conda"] == fitting
        assert {each: self.by_doctor(each, *doctors_options) for each in verdicts} == verdicts
        for releases in (against, place) if "[lines." in self.lines else (against,):
            pins = abipin_json("pins", "--for", self.user, *releases, expect=1)
            assert pins["run"] == [f"{self.provider} {fitting}"]
        [rule] = yaml.safe_load_all(abipin("patch", "derive", *place, expect=0).stdout)
        by_path = yaml.safe_load(abipin("patch", "derive", self.user, expect=0).stdout)
        assert by_path["then"] == rule["then"]
        patched = self.admitted_by(rule["then"][0]["replace_depends"]["new"])
        assert patched == self.admitted_by(fitting) == [v for v in verdicts if verdicts[v] == "ok"]


@pytest.fixture(scope="module")
def counters(tmp_path_factory):
    """Three builds of a provider, and a consumer of the first."""
    built = {}
    for name, fields, kind in (
        ("signature", "int a, b", "long"),
        ("fields", "int b, a", "int"),
        ("same", "int a, b", "int"),
    ):
        folder, function = tmp_path_factory.mktemp(name), f"cdef {kind} first(Pair* pair)"
        declared, source = (
            f"cdef struct Pair:\n    {fields}\n{function}\n",
            f"{function}:\n    return pair.a\n",
        )
        built[name] = extension_module(folder, "toy.api", source, declarations=declared)
    source = "from toy.api cimport Pair, first\ncdef Pair pair\npair.a = 1\nn = first(&pair)\n"
    return built, extension_module(folder, "user", source)


def test_on_cython_with_an_abi3_release_that_breaks(offline, counters, tmp_path):
    world, (builds, user) = World(tmp_path, "toy", "[lines]\n"), counters
    world.releases = {
        "1.0": add_conda(world.channel, "toy", "1.0", files=builds["same"]),
        "1.1": add_conda(
            world.channel,
            "toy",
            "1.1",
            ["cpython >=3.10", "_python_abi3_support 1.*"],
            builds["signature"],
            python="3.10",
        ),
        "1.2": add_conda(world.channel, "toy", "1.2", files=builds["same"]),
    }
    world.add_user(user, "toy >=1.0,<2", "1.0")
    world.assert_all_say("ok fails ok", ">=1.0,<2.0a0,!=1.1")


def test_on_a_type_that_changed_with_no_break_declared(offline, counters, tmp_path):
    world, (builds, user) = World(tmp_path, "toy", "[lines.1]\n"), counters
    for version, build in (("1.0", "same"), ("1.1", "same"), ("1.2", "fields")):
        world.releases[version] = add_conda(world.channel, "toy", version, files=builds[build])
    world.add_user(user, "toy >=1.0,<2", "1.0")
    world.assert_all_say("ok ok risky", ">=1.0,<1.2a0", "--confirm")


def test_on_what_is_declared(offline, counters, tmp_path):
    declared = '[lines.1.broken]\n"1.1" = "It hangs."\n[[breaks]]\nversion = "1.3"\n'
    declared += 'kind = "narrow"\nsymbols = ["toy.api.Pair"]\nreason = "Its meaning changed."\n'
    world, (builds, user) = World(tmp_path, "toy", declared), counters
    for version in ("1.0", "1.1", "1.2", "1.3"):
        world.releases[version] = add_conda(world.channel, "toy", version, files=builds["same"])
    world.add_user(user, "toy >=1.0,<2", "1.0")
    world.assert_all_say("ok fails ok risky", ">=1.0,<1.3a0,!=1.1")


@pytest.mark.parametrize(
    ("versions", "fitting"),
    [
        (("1!161.30", "1!161.40", "1!164.10"), ">=1!161.30,<1!162.0a0"),
        (("1.1.1c", "1.1.1k", "1.1.1w"), ">=1.1.1c,<1.1.1w"),
        (("9c", "9e", "10e"), ">=9c,<10a"),
    ],
)
def test_on_a_library_with_condas_own_versions(offline, tmp_path, versions, fitting):
    world = World(tmp_path, "kiln", "[lines]\n")
    whole, lacking = (
        native.library("libkiln.so.1", native.defining(*names))
        for names in (("kiln_fire", "kiln_cool"), ("kiln_fire",))
    )
    for version, library in zip(versions, (whole, whole, lacking), strict=True):
        files = {"lib/libkiln.so.1": library}
        world.releases[version] = native.conda_package(world.channel, "kiln", version, files)
    program = native.program(native.calling("kiln_cool"), libraries={"libkiln.so.1": whole})
    world.pin = f"kiln >={versions[0]}"
    world.user = native.conda_package(
        world.channel, "user", "1", {"bin/user": program}, [world.pin], host={"kiln": versions[0]}
    )
    world.assert_all_say("ok ok fails", fitting)
    World(tmp_path, "kiln", f"[lines.{release_version(versions[0]).major}]\n")
    # In the provider's own channel, where only the releases of a line are judged.
    breaks_in_line = release_version(versions[0]).major == release_version(versions[2]).major
    pins = abipin_json("pins", "--for", world.user, expect=int(breaks_in_line))
    assert pins["run"] == [f"kiln {fitting}"] and bool(pins["dependencies"]) == ("!" in fitting)


@pytest.mark.slow
def test_on_numpys_c_api(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world = World(tmp_path, "numpy", "[lines]\n")
    for version in ("1.26.4", "2.0.2"):
        wheel = resolve(f"pypi:numpy=={version}", Selection("3.11", HOST))
        headers = dict(wheel.read_files(lambda path: "/include/numpy/" in path))
        files = headers | {"numpy/__init__.py": b""}
        world.releases[version] = add_conda(world.channel, "numpy", version, files=files)
    archives.unpack_site(world.releases["1.26.4"], tmp_path / "built")
    includes = (f"-I{INCLUDE}", f"-I{tmp_path}/built/numpy/core/include")
    world.add_user(
        {"user.so": native.library(None, NUMPY_USER, *includes)}, "numpy >=1.26", "1.26.4"
    )
    world.assert_all_say("ok fails", ">=1.26.4,<2.0a0")
