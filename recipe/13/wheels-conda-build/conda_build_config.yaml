# The region is generated from abipin.toml by `abipin bump`. The rest is yours.
# abipin: begin pythons
python:
  - 3.11.* *_cpython
  - 3.12.* *_cpython
  - 3.13.* *_cp313
  - 3.14.* *_cp314
  - 3.14.* *_cp314t
  - 3.15.* *_cp315
  - 3.15.* *_cp315t
# abipin: end pythons
