# The region is generated from abipin.toml by `abipin bump`. The rest is yours.
# abipin: begin pythons
python:
  - 3.10.* *_cpython
  - 3.11.* *_cpython
  - 3.12.* *_cpython
  - 3.13.* *_cp313
  - 3.14.* *_cp314
  - 3.14.* *_cp314t
# abipin: end pythons
c_stdlib:
  - sysroot  # [linux]
  - macosx_deployment_target  # [osx]
  - vs  # [win]
c_stdlib_version:  # [unix]
  - "2.28"  # [linux]
  - "11.0"  # [osx]
c_compiler:  # [win]
  - vs2022  # [win]
cxx_compiler:  # [win]
  - vs2022  # [win]
