"""The walks that leave code out: they take few steps, and never make up what they left out."""

import sys

import pytest

from abipin.binary.emulate import walk
from abipin.binary.emulate.code import Code
from abipin.binary.formats import open_image
from abipin.binary.image import Unreadable
from abipin.platforms import host_platform
from support.cython import compiled

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the binaries made here are ELF")

SOURCE = """
extern "C" {
void other(), after_much(const char *), after_loop(const char *), given_early(const char *);
#define TEN(x) x x x x x x x x x x
void much() { TEN(TEN(TEN(other();))) after_much("far"); other(); }
void loop() { for (volatile int i = 0; i < 50000; i = i + 1) {} after_loop("late"); other(); }
void early(const char *name) { other(); given_early(name); other(); }
}
"""


class Names:
    """Notes the string that each call of one function is given."""

    thorough = True

    def __init__(self, code, watched):
        self.walker, self.watched, self.found = walk.Walker(code), watched, []
        (self.site,) = code.uses(watched)

    def call(self, name):
        if name == self.watched:
            self.found.append(self.walker.memory.string(self.walker.argument(0)))

    def enters(self, function):
        return False

    def from_nearby(self):
        start = next(self.walker.code.starts_before(self.site))
        self.walker.walk_nearby(start, self, {self.site})
        return self.found


@pytest.fixture(scope="module")
def code(tmp_path_factory):
    source = tmp_path_factory.mktemp("shortcuts") / "calls.cpp"
    source.write_text(SOURCE)
    image = open_image(compiled(source, "-O1"), host_platform())
    return Code(image, ("after_much", "after_loop", "given_early"))


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(walk, "MAX_INSTRUCTIONS", 1000)


def test_a_walk_from_nearby_leaves_out_what_comes_before(code):
    assert Names(code, "after_much").from_nearby() == ["far"]


def test_a_value_from_skipped_code_is_refused(code):
    with pytest.raises(Unreadable, match="skipped"):
        Names(code, "given_early").from_nearby()


def test_a_loop_that_calls_nothing_is_cut_short(code):
    names = Names(code, "after_loop")
    names.walker.walk_function(code.function_at(names.site), names, {names.site})
    assert names.found == ["late"]
