# The compiler is the machine's. The pin on abipin-circles comes from its run_exports.
package:
  name: garden
  version: "1.0"

source:
  path: .

build:
  script: python -m pip install --no-deps --no-build-isolation .

requirements:
  host: [python, pip, cython, setuptools, abipin-circles]
  run: [python]
