"""The names and numbers of NumPy's contract."""

MODULE = "numpy"
# The kinds of need. A module with the last takes no notice of NumPy 2's other layout.
ABI, API, OLD_LAYOUT = "abi", "api", "layout"
ABI_RULE, API_RULE = "numpy-abi", "numpy-api"
ABI_OF_NUMPY_2 = 0x2000000
