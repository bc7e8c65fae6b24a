# abipin's own conda package, from this checkout: rattler-build build -r conda.recipe
schema_version: 1

context:
  version: "0.1.0"
  python_min: "3.11"

package:
  name: abipin
  version: ${{ version }}

source:
  path: ..

build:
  number: 0
  noarch: python
  script: python -m pip install --no-deps --no-build-isolation .
  python:
    entry_points:
      - abipin = abipin.cli:main

requirements:
  host:
    - python ${{ python_min }}.*
    - pip
    - hatchling >=1.27
  run:
    - python >=${{ python_min }}
    - backports.zstd >=1
    - capstone >=5,<6
    - cibuildwheel >=4.1,<5
    - click >=8.2,<9
    - conda-package-streaming >=0.13
    - cython >=3.1,<3.4
    - filelock >=3.15
    - id >=1.5
    - jinja2 >=3.1
    - msgspec >=0.19
    - packaging >=24.2
    - platformdirs >=4
    - py-rattler >=0.30,<0.31
    - py-rattler-build >=0.73,<0.74
    - pycxxfilt >=1.2
    - python-uv >=0.8  # `uv` is only the program
    - pyyaml >=6
    - requests >=2.32
    - rich >=13
    - tomlkit >=0.13
    - twine >=6.1
    - urllib3 >=2.3
    # One build for each system, as conda-forge does it for a noarch package.
    - if: linux
      then:
        - __linux
        - auditwheel >=6.8,<7
        - patchelf >=0.17
    - if: osx
      then: __osx
    - if: win
      then: __win

tests:
  - python:
      imports:
        - abipin.api
      python_version: ${{ python_min }}.*
      pip_check: false  # pip does not see conda's patchelf
  - script:
      - abipin --version
      - abipin matrix --line 12 --offline
      - abipin doctor --offline

about:
  summary: Release automation for Cython providers, with pins read off the binaries
  license: BSD-3-Clause
  license_file: LICENSE
