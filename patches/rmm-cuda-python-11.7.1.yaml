# cuda-python 11.7.1 changed the signature of every function that it exports to Cython.
# What was built on one side of it fails to import on the other:
#   TypeError: C function cuda.ccudart.cudaStreamSynchronize has wrong signature
# numba uses cuda-python only from Python, and is not affected.

# rmm before 22.08 was built against earlier releases. tighten_depends cannot cap it: that
# skips pins such as ">=11.5,<12.0", and its "<11.7.1.0a0" would admit 11.7.1rc1.
if:
  name: rmm
  has_depends: cuda-python?( *)
  not_has_depends: cuda-python *<11.7.1*
  version_lt: "22.08"
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python *
      new: ${old},<11.7.1a0
  - replace_depends:
      old: cuda-python
      new: cuda-python <11.7.1a0
---
# Build 0 of 22.08.00 was built against 11.7.1. The later build 1 was built against 11.7.0,
# and already says "<11.7.1".
if:
  name: rmm
  has_depends: cuda-python?( *)
  not_has_depends: cuda-python >=11.7.1*
  version: "22.08.00"
  build_number: 0
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python?( *)
      new: cuda-python >=11.7.1,<12.0a0
