"""Compiles minimm against the layout in ABIPIN_LAYOUT, or else the newest that is installed."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

LAYOUTS = ("cuda.bindings.cyruntime", "cuda.ccudart")
CIMPORTED = (
    *("cudaError", "cudaError_t", "cudaMemcpyKind", "cudaStream_t", "cudaFree"),
    *("cudaGetDeviceCount", "cudaGetErrorString", "cudaMalloc", "cudaMemcpyAsync"),
    *("cudaStreamCreate", "cudaStreamDestroy", "cudaStreamSynchronize"),
)


def is_installed(layout):
    return any(Path(folder, layout.replace(".", "/") + ".pxd").exists() for folder in sys.path)


layout = os.environ.get("ABIPIN_LAYOUT") or next(filter(is_installed, LAYOUTS), LAYOUTS[0])
generated = Path("build", layout)
generated.mkdir(parents=True, exist_ok=True)
(generated / "runtime.pxi").write_text(f"from {layout} cimport {', '.join(CIMPORTED)}\n")

extension = Extension(
    "minimm.device_buffer",
    ["src/minimm/device_buffer.pyx"],
    include_dirs=["src/minimm"],
    language="c++",
)
setup(
    ext_modules=cythonize(
        extension, include_path=[str(generated)], build_dir=str(generated), language_level=3
    )
)
