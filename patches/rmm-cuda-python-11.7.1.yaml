# cuda-python 11.7.1 changed the signature of every function that it exports to Cython.
# What was built on one side of it fails to import on the other:
#   TypeError: C function cuda.ccudart.cudaStreamSynchronize has wrong signature
# numba uses cuda-python only from Python, and is not affected.

# rmm before 22.08 was built against earlier releases. tighten_depends cannot cap it: that
# skips pins such as ">=11.5,<12.0", and its "<11.7.1.0a0" would admit 11.7.1rc1.
# Only pins that start below 11.7.1 are capped: any other would be left with nothing.
if:
  name: rmm
  has_depends: cuda-python?( *)
  not_has_depends: cuda-python *[<!]*11.7.[01]*  # capped already, or without 11.7.0
  version_lt: "22.08"
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python >=11.[0-6]*
      new: ${old},<11.7.1a0
  - replace_depends:
      old: cuda-python >=11.7[,.][!1-9]*  # ">=11.7,<12" and ">=11.7.0", not ">=11.7.1"
      new: ${old},<11.7.1a0
  - replace_depends:
      old: cuda-python >=11.7
      new: ${old},<11.7.1a0
  - replace_depends:
      old: cuda-python
      new: cuda-python <11.7.1a0
---
# conda-forge's build 0 of 22.08.00 was built against 11.7.1, and is known by its pin. Its
# build 1, and build 0 from rmm's own recipe, say "<11.7.1", which is right for them.
if:
  name: rmm
  has_depends: cuda-python >=11.7,<12.0a0
  version: "22.08.00"
  build_number: 0
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python >=11.7,<12.0a0
      new: cuda-python >=11.7.1,<12.0a0
