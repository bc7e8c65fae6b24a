"""Source without its functions' bodies gives the tree that the whole gives, or else none."""

import ast

import pytest

from abipin.contracts.python.parsing import outlined
from abipin.contracts.python.public.source import ModuleReader


def emptied(text):
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [ast.Pass()]
    return ast.dump(tree)


@pytest.mark.parametrize(
    "text",
    [
        "def f():\n    import a\n\n# comment\n    import b\nimport c",
        'def f():\n    """Doc\nimport a\n    \\""" ""\n"""\n    x = "#"  # it\'s\nimport c\n',
        "x = '''\ndef f():\n    y\n'''\nimport c\n",
        "@a.b\nasync def f(x: a.T = {1: ':'},  # (\n      y=lambda: 1,\n) -> a.U[1:]:  # c\n  x\nz",
        "class A:\n\tdef f(s=a.b):\n\t\tx\n\ty = a.b\n\tdef g(s: T()):\n\t\tx\nz = 1\n",
        "if a:\n    def f():\n        x = 1 + \\\n2\nelse:\n    import c\n",
        "def f():\r\n    x\r\nimport c\r\ndef g():\r    x\rimport d\r",
        "def f(): pass\nclass A:\n    import c\n",
    ],
)
def test_only_bodies_are_left_out(text):
    assert ast.dump(outlined(text)) == emptied(text)


@pytest.mark.parametrize(
    "text",
    ["def f():\n    x = (\n1)\nimport c\n", "def f():\n    x = '\nimport c\n", 'x = """\n' * 3],
)
def test_misleading_source_has_no_outline(text):
    assert outlined(text) is None


@pytest.mark.parametrize("table", ["[1, -2.5e3, 'a']", "{'a': (0x1F,\n 2), # b\n}", "(\n 1, 2)"])
def test_a_table_of_constants_is_left_out(table):
    assert ast.unparse(outlined(f"import a\nx = {table}\nimport b")) == "import a\nx = []\nimport b"


@pytest.mark.parametrize(
    "text", ["__all__ = ['a']", "x = [1, a.b]", "x = ('1.0')", "x = [f'{a.b}']", "x = [1] + a.b"]
)
def test_what_an_import_depends_on_is_kept(text):
    assert ast.dump(outlined(text)) == emptied(text)


def test_parameters_that_take_nothing_from_a_module_are_left_out():
    tree = outlined("def f(x: T, y=1) -> U[V]:\n    x\nimport b")
    assert ast.dump(tree) == emptied("def f(): x\nimport b")


def test_a_warning_about_the_source_is_not_shown(recwarn):
    assert outlined("import a\nx = '\\d'\ny = 1if x else 2\n")
    assert not recwarn


def test_a_star_is_no_public_name():
    tree = ast.parse("from .about import *\nfrom .core import Pool")
    assert ModuleReader(tree, "toy", "toy").scope(is_open=False).public == ("Pool",)
