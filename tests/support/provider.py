"""A small Cython provider, laid out like cuda-python's tarball, with a project and a consumer.

`write_source` and `write_project` give all that `abipin release --from SOURCE` needs.
"""

import shutil
import tarfile
import tempfile
import textwrap
from pathlib import Path

from support.packages import LICENSE, write_files

NAME = "abipin-tiny"
BINARIES = "abipin-tiny-bindings"
MODULE = "tiny.bindings.cyruntime"

CONFIG = f"""\
[provider]
name = "{NAME}"
binaries = "{BINARIES}"

[build]
sdist = false
folders = {{ {BINARIES} = "tiny_bindings", {NAME} = "tiny_python" }}

[lines.1]
split_at = "1.0.0"
pythons = ["3.11", "3.12", "3.13"]
"""


def _pyproject(name, version, build_requires, rest=""):
    return textwrap.dedent(f"""\
        [build-system]
        requires = {[*build_requires, "setuptools>=77"]}
        build-backend = "setuptools.build_meta"

        [project]
        name = "{name}"
        version = "{version}"
    """) + textwrap.dedent(rest)


def _setup(module, language="c"):
    source = module.replace(".", "/") + ".pyx"
    return f"""\
        from Cython.Build import cythonize
        from setuptools import Extension, setup

        extension = Extension(
            "{module}", ["{source}"], language="{language}", extra_compile_args=["-O0", "-g0"]
        )
        setup(ext_modules=cythonize(extension, language_level=3))
    """


def write_source(parent, version, *, copy_type="int", unused_type="int", settings=""):
    """The source tree of one version. The consumer calls `tiny_copy`, and not `tiny_unused`.

    `settings` is added to the pyproject.toml of the binaries.
    """
    functions = (
        f"cdef {copy_type} tiny_copy({copy_type} value) noexcept nogil",
        f"cdef {unused_type} tiny_unused({unused_type} value) noexcept nogil",
    )
    module = f"tiny_bindings/{MODULE.replace('.', '/')}"
    bindings = """\
        license = "MIT"

        [tool.setuptools]
        packages = ["tiny", "tiny.bindings"]
        package-data = { "*" = ["*.pxd"] }
        include-package-data = false
    """
    metapackage = f"""\
        license = "MIT"
        dependencies = ["{BINARIES}~={version}"]

        [tool.setuptools]
        packages = []
    """
    files = {
        **dict.fromkeys(("LICENSE", "tiny_bindings/LICENSE", "tiny_python/LICENSE"), LICENSE),
        "tiny_bindings/pyproject.toml": _pyproject(
            BINARIES, version, ["cython>=3"], bindings + settings
        ),
        "tiny_bindings/setup.py": _setup(MODULE),
        "tiny_bindings/tiny/__init__.py": "",
        "tiny_bindings/tiny/bindings/__init__.py": "",
        f"{module}.pxd": "".join(f"{each}\n" for each in functions),
        f"{module}.pyx": "".join(f"{each}:\n    return value\n" for each in functions),
        "tiny_python/pyproject.toml": _pyproject(NAME, version, [], metapackage),
    }
    return write_files(
        parent / f"{NAME}-v{version}", {name: textwrap.dedent(text) for name, text in files.items()}
    )


def write_library(folder, version="1.0.0", **changes):
    """The same code as one package at the top of its repository, as most libraries are."""
    with tempfile.TemporaryDirectory() as scratch:
        bindings = write_source(Path(scratch), version, **changes) / "tiny_bindings"
        shutil.copytree(bindings, folder, dirs_exist_ok=True)
    pyproject = folder / "pyproject.toml"
    pyproject.write_text(pyproject.read_text().replace(BINARIES, NAME))
    return folder


def write_tarball(source):
    tarball = source.with_name(f"{source.name}.tar.gz")
    with tarfile.open(tarball, "w:gz") as archive:
        archive.add(source, source.name)
    return tarball


def write_consumer(folder, function="tiny_copy"):
    """A project whose module `tiny_user` has `call(value)`, which goes through `function`."""
    rest = f"""\
        dependencies = ["{NAME}"]

        [tool.setuptools]
        py-modules = []

        [tool.abipin]
        layouts = ["{MODULE}"]
    """
    files = {
        "pyproject.toml": _pyproject("tiny-user", "1.0", [NAME, "cython>=3"], rest),
        "setup.py": _setup("tiny_user", "c++"),
        "tiny_user.pyx": f"""\
            from {MODULE} cimport {function}

            def call(value):
                return {function}(value)
        """,
    }
    return write_files(folder, {name: textwrap.dedent(text) for name, text in files.items()})


def write_project(folder, extra="", *, consumer=True):
    """abipin.toml, with `extra` at its end, and by default consumers/. It has no recipe/."""
    write_files(folder, {"abipin.toml": f"{CONFIG}\n{textwrap.dedent(extra)}"})
    if consumer:
        write_consumer(folder / "consumers/tiny_user")
    return folder


def declared(version, kind="boundary", symbols=()):
    """A [[breaks]] entry for `write_project`."""
    listed = f"symbols = {list(symbols)}\n" if symbols else ""
    return f'[[breaks]]\nversion = "{version}"\nkind = "{kind}"\nreason = "A test."\n{listed}'
