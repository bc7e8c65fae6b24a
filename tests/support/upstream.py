"""Small stand-ins for each shape that cuda-python's source has had.

Each has upstream's folders, backends and variables, and one C module in place of the bindings. Its
build fails unless it is given what upstream's needs.
"""

import textwrap

from packaging.version import Version

from support.packages import LICENSE, write_files

# It calls nothing in the C library, like 11.7.1's cuda.ccuda.
MODULE = """\
    #include <Python.h>
    #include <cuda.h>
    _Static_assert(CUDA_VERSION / 1000 == LINE, "these are another line's headers");
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, "probe"};
    PyMODINIT_FUNC PyInit_probe(void) { return PyModuleDef_Init(&module); }
"""
EXTENSION = """\
    import os, setuptools
    assert int(os.environ["{jobs}"]) == os.cpu_count()
    probe = setuptools.Extension(
        "cuda.probe", ["probe.c"], define_macros=[("LINE", "{line}")],
        include_dirs=[os.environ["CUDA_HOME"] + "/include"],
    )
"""
BEFORE_CYTHON_3 = """\
    import Cython
    assert Cython.__version__.startswith("0.29") and int(setuptools.__version__[:2]) < 70
"""
METAPACKAGE = """\
    import os
    from setuptools import setup
    from setuptools_scm import get_version
    version = get_version(root="..", relative_to=__file__)
    requires = [f"cuda-bindings~={version}"]
    if os.environ.get("CUDA_PYTHON_BUILD_MAJOR", "13") == "13":
        requires += ["cuda-core~=1.3.0", "cuda-pathfinder~=1.1"]
    setup(version=version, install_requires=requires, packages=[])
"""
STATIC_METAPACKAGE = """\
    import runpy
    from setuptools import setup
    version = runpy.run_path("../cuda_bindings/cuda/_version.py")["__version__"]
    setup(version=version, install_requires=[f"cuda-bindings~={version}"], packages=[])
"""
VERSIONEER = {
    "VCS": "git",
    "style": "pep440",
    "versionfile_source": "cuda/_version.py",
    "versionfile_build": "cuda/_version.py",
    "tag_prefix": "v",
}


def write_with_setup_py(folder, version, versioneer="", refs="$Format:%d$"):
    """11.6 to 12.2.1. `versioneer` is the text of the copy that it carries."""
    release = Version(version)
    imports = BEFORE_CYTHON_3 + ("    import pyclibrary\n" if release >= Version("11.8") else "")
    named = 'name="cuda-python", install_requires=["cython"], '
    settings = "".join(f"{key} = {value}\n" for key, value in VERSIONEER.items())
    files = _versioneer_project(release, imports, named, refs)
    files |= {"setup.cfg": f"[versioneer]\n{settings}", "requirements.txt": "cython\npyclibrary\n"}
    write_files(folder, {"versioneer.py": versioneer})
    return _write(folder, files)


def write_with_versioneer(folder, version, place):
    """11.8.3 to 12.6.2: one package, with a pyproject.toml, in the folder `place`."""
    settings = "".join(f'{key} = "{value}"\n' for key, value in VERSIONEER.items())
    requires = ["setuptools", "versioneer[toml]==0.29", "cython", "pyclibrary"]
    files = _versioneer_project(Version(version), "    import Cython, pyclibrary\n")
    files["pyproject.toml"] = _pyproject("cuda-python", requires, f"[tool.versioneer]\n{settings}")
    _write(folder / place, files)
    return _write(folder, {"LICENSE": LICENSE})


def write_split(folder, version):
    """11.8.6 to 13.4: the binaries and a metapackage, with the version in a file."""
    line = Version(version).major
    rest = '[tool.setuptools.dynamic]\nversion = { attr = "cuda._version.__version__" }\n'
    jobs = "PARALLEL_LEVEL" if line == 11 else "CUDA_PYTHON_PARALLEL_LEVEL"
    bindings = _package(line, jobs, 'setuptools.setup(packages=["cuda"], ext_modules=[probe])') | {
        "cuda/_version.py": f'__version__ = "{version}"\n',
        "pyproject.toml": _pyproject("cuda-bindings", ["setuptools", "cython", "pyclibrary"], rest),
    }
    _write(folder / "cuda_bindings", bindings)
    _write_metapackage(folder, STATIC_METAPACKAGE)
    return _write(folder, {"LICENSE": LICENSE})


def write_two_lines(folder, folder_of_13="cuda_bindings_13"):
    """12.9.11 and 13.5: both lines in one tree, each with a backend of its own."""
    for line, place in ((12, "cuda_bindings_12"), (13, folder_of_13)):
        needs = "cuda-pathfinder" if line == 13 else "cython"
        rest = f"""\
            requires-python = ">=3.11"
            dependencies = ["cuda-pathfinder{">=1.4.2" if line == 13 else "~=1.1"}"]
            [tool.setuptools_scm]
            root = ".."
            version_file = "cuda/_version.py"
            [tool.cibuildwheel]
            skip = "*-musllinux_*"
        """
        pyproject = _pyproject(
            "cuda-bindings", ["setuptools>=80", "setuptools-scm>=8", needs], rest
        )
        backend = 'build-backend = "build_hooks"\nbackend-path = ["."]'
        setup = 'setuptools.setup(packages=["cuda"], ext_modules=[probe])'
        files = _package(line, "CUDA_PYTHON_PARALLEL_LEVEL", setup) | {
            "pyproject.toml": pyproject.replace('build-backend = "setuptools.build_meta"', backend),
            "build_hooks.py": "import importlib.metadata\nfrom setuptools.build_meta import *\n"
            f"importlib.metadata.version({needs!r})\n",
        }
        del files["cuda/__init__.py"]  # a namespace, which it shares with cuda-pathfinder
        _write(folder / place, files | {"cuda/probe.pxd": "", "LICENSE": f"Of line {line}.\n"})
    _write_metapackage(folder, METAPACKAGE)
    return folder


def _package(line, jobs, setup, imports=""):
    text = textwrap.dedent(EXTENSION.format(jobs=jobs, line=line) + imports)
    return {
        "setup.py": f"{text}{setup}\n",
        "probe.c": MODULE,
        "cuda/__init__.py": "",
        "LICENSE": LICENSE,
    }


def _versioneer_project(release, imports, named="", refs="$Format:%d$"):
    setup = (
        f"import versioneer\nsetuptools.setup({named}version=versioneer.get_version(), "
        'cmdclass=versioneer.get_cmdclass(), packages=["cuda"], ext_modules=[probe])'
    )
    keywords = f'def get_keywords():\n    git_refnames = "{refs}"\n    git_full = "0"\n'
    return _package(release.major, "PARALLEL_LEVEL", setup, imports) | {
        "cuda/_version.py": keywords
    }


def _write_metapackage(folder, setup):
    pyproject = _pyproject("cuda-python", ["setuptools", "setuptools-scm>=8"])
    pyproject = pyproject.replace('["version"]', '["version", "dependencies"]')
    files = {"pyproject.toml": pyproject, "setup.py": setup, "LICENSE": LICENSE}
    _write(folder / "cuda_python", files)


def _pyproject(name, requires, rest=""):
    return (
        f'[build-system]\nrequires = {requires}\nbuild-backend = "setuptools.build_meta"\n'
        f'[project]\nname = "{name}"\ndynamic = ["version"]\n{textwrap.dedent(rest)}'
    )


def _write(folder, files):
    return write_files(folder, {name: textwrap.dedent(text) for name, text in files.items()})
