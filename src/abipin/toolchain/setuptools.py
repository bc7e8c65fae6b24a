"""Making a setuptools build use the compiler that abipin found."""

import shlex
import sys

from abipin.toolchain.compilers import find_cxx


def compiler_variables() -> dict[str, str]:
    """On Linux a Python names the compiler that built it, which this machine may lack."""
    if sys.platform != "linux":
        return {}
    cxx = shlex.join(find_cxx())
    cc = cxx.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc")
    return {"CC": cc, "CXX": cxx, "LDSHARED": f"{cc} -shared", "LDCXXSHARED": f"{cxx} -shared"}
