"""Changes that no capsule and no declaration of the newer release shows."""

import datetime
from types import SimpleNamespace

import pytest

from abipin.contracts.cython import probe
from abipin.contracts.cython.diff import diff
from abipin.contracts.cython.model import Declaration, ExtensionType, Module, Modules, Pxd
from abipin.contracts.cython.sources import read_pxds
from abipin.packages.package import open_artifact
from support.packages import build_wheel

BOX = {"core": Pxd({"Box": Declaration("class")}, is_detailed=True)}


def breaks(old, new):
    return [(each.rule, each.symbol) for each in diff(old, new) if each.blocks]


def release(size, pxds):
    return Modules({"core": Module(True, types={"Box": ExtensionType(size)})}, pxds=pxds)


def test_a_class_that_grows_under_the_same_pxd():
    assert breaks(release(24, BOX), release(32, BOX)) == [("type-size-changed", "Box")]
    assert breaks(release(24, {}), release(32, {})) == []  # nothing was built against it


@pytest.mark.parametrize("pxd", [BOX["core"], Pxd(others={"g": Declaration("function")})])
def test_a_pxd_that_is_gone(pxd):
    assert breaks(release(24, {"core": pxd}), release(24, {})) == [("module-missing", None)]


@pytest.mark.parametrize(("capsule", "lost"), [("g", []), ("__pyx_fuse_0g", []), ("h", ["g"])])
def test_a_module_that_did_not_import_has_promised_what_it_declared(capsule, lost):
    pxds = {"core": Pxd(others={"g": Declaration("function", target="int")}, is_detailed=True)}
    old = Modules({"core": Module(True, error="ImportError: no libshapes")}, pxds=pxds)
    new = Modules({"core": Module(True, {capsule: "int (void)"})}, pxds=pxds)
    assert breaks(old, new) == [("function-removed", each) for each in lost]


def test_the_file_for_cython_3_is_read(offline, tmp_path):
    files = {"toy/__init__.pxd": "not Cython", "toy/__init__.cython-30.pxd": "ctypedef int N\n"}
    pxds = read_pxds(open_artifact(build_wheel(tmp_path, "toy", "1", files)))
    assert {name: [*each.declarations] for name, each in pxds.items()} == {"toy": ["N"]}


def test_an_export_whose_key_warns_of_its_use_keeps_its_name():
    class Deprecated:
        def __init__(self):
            self.message, self.content = "use another", "area"

        def __hash__(self):
            return hash(self.content)

        def __eq__(self, other):
            return other == self.content

    module = SimpleNamespace(__pyx_capi__={Deprecated(): datetime.datetime_CAPI})
    assert probe.describe(module)["capsules"] == {"area": "datetime.datetime_CAPI"}
