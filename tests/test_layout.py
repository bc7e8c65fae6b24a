"""Rules for the source as a whole, beside the layers that import-linter checks."""

import ast
import graphlib
import importlib.metadata
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support import ROOT

SOURCE = ROOT / "src"


@pytest.fixture(scope="module")
def modules():
    """The syntax tree of each module, by its name."""
    trees = {}
    for path in SOURCE.rglob("*.py"):
        name = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        trees[name.removesuffix(".__init__")] = ast.parse(path.read_text())
    return trees


def test_no_import_cycle_hides_inside_a_function(modules):
    def imported(tree):
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module in modules:
                names = (f"{node.module}.{each.name}" for each in node.names)
                yield from (name if name in modules else node.module for name in names)

    # The top package names the API for type checkers only.
    graph = {name: set(imported(tree)) - {"abipin"} for name, tree in modules.items()}
    assert list(graphlib.TopologicalSorter(graph).static_order())


def test_every_library_that_is_imported_is_a_declared_dependency(modules):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    texts = (*project["dependencies"], *extras["dask"], *extras["s3"], "botocore")
    declared = {canonicalize_name(Requirement(text).name) for text in texts}
    imported = {
        name.partition(".")[0]
        for tree in modules.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0)
        for name in ([node.module] if hasattr(node, "module") else [n.name for n in node.names])
    }
    providers = importlib.metadata.packages_distributions()
    for name in imported - sys.stdlib_module_names - {"abipin", "compression", "backports"}:
        assert declared & set(map(canonicalize_name, providers[name])), name


def test_only_the_command_line_and_the_api_load_a_project(modules):
    loaders = {
        name
        for name, tree in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Name) and node.id in ("load_project", "find_project")
    }
    assert {name.split(".")[1] for name in loaders} == {"cli", "api"}
