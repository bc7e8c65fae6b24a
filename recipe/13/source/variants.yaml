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
  - if: linux
    then: sysroot
  - if: osx
    then: macosx_deployment_target
  - if: win
    then: vs
c_stdlib_version:
  - if: linux
    then: "2.28"
  - if: osx
    then: "11.0"
c_compiler:
  - if: win
    then: vs2022
cxx_compiler:
  - if: win
    then: vs2022
