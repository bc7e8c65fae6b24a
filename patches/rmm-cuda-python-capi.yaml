# In cuda-python 11.8.4 and 12.6.1, cuda.ccudart exports no functions to Cython:
#   AttributeError: module 'cuda.ccudart' has no attribute '__pyx_capi__'
# 11.8.5 and 12.6.2 export them again, so these are holes and not caps. Both bad releases hold
# their own binaries, so the pin stays on cuda-python and not on cuda-bindings.
# rmm cimports cuda.ccudart up to 24.12. Before 22.08 it is capped below 11.7.1 already.

# Pins that cover the 11 line.
if:
  name: rmm
  has_depends: cuda-python >=11*,<1[2-9]*
  not_has_depends: cuda-python *!=11.8.4*
  version_ge: "22.08"
  version_lt: "25.02"
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python >=11*
      new: ${old},!=11.8.4
---
# Pins that start in the 12 line.
if:
  name: rmm
  has_depends: cuda-python >=12*
  not_has_depends: cuda-python *!=12.6.1*
  version_ge: "22.08"
  version_lt: "25.02"
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python >=12*
      new: ${old},!=12.6.1
---
# Pins that reach across the 12 line.
if:
  name: rmm
  has_depends: cuda-python *<1[3-9]*
  not_has_depends: cuda-python *!=12.6.1*
  version_ge: "22.08"
  version_lt: "25.02"
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python *<1[3-9]*
      new: ${old},!=12.6.1
---
# Pins with neither a cap nor a hole.
if:
  name: rmm
  has_depends: cuda-python?( *)
  not_has_depends: cuda-python *[<!]*
  version_ge: "22.08"
  version_lt: "25.02"
  timestamp_lt: 1798156800000  # 2026-12-25
then:
  - replace_depends:
      old: cuda-python >*
      new: ${old},!=11.8.4,!=12.6.1
  - replace_depends:
      old: cuda-python
      new: cuda-python !=11.8.4,!=12.6.1
