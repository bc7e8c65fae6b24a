# The regions between "abipin: begin" and "abipin: end" are generated, and are written anew for each
# version that abipin builds. Change them in abipin.toml and run `abipin bump`. The rest is yours.
# Set WHEEL_DIR to the folder of the wheels, or put them in wheels/ beside this file.
# abipin: begin release
{% set version = "11.8.7" %}
{% set build_number = 0 %}
# abipin: end release
# Installing by name, not by path, keeps the build folder out of direct_url.json.
{% set offline = "--no-deps --no-index --no-compile --find-links wheels" %}

package:
  name: cuda-python-split
  version: {{ version }}

source:
  # abipin: begin source
  path: {{ environ.get("WHEEL_DIR", "wheels") }}
  folder: wheels
  # abipin: end source

build:
  number: {{ build_number }}

outputs:
  # abipin: begin name
  - name: cuda-bindings
  # abipin: end name
    build:
      # The default string is the same for a free-threaded Python as for the other.
      string: py{{ CONDA_PY }}{{ "t" if (python | string).endswith("t") else "" }}_{{ build_number }}
      # abipin: begin script
      number: {{ build_number }}
      script:
        - python -m pip install {{ offline }} cuda-bindings=={{ version }}
        - python -m pip install {{ offline }} --target unpacked cuda-bindings=={{ version }}
      run_exports:
        - cuda-bindings >=11.8.7,<12.0a0
      # abipin: end script
      binary_relocation: false  # the binaries stay the ones that were gated
      missing_dso_whitelist:
        - "*"
    requirements:
      # abipin: begin requirements
      host:
        - python
        - pip
      run:
        - python
        - pywin32  # [win and x86_64]
        - cuda-version >=11,<12.0a0
        - cudatoolkit
      run_constrained:
        - cuda-python >=11.8.6
      # abipin: end requirements
    test:
      # abipin: begin tests
      imports:
        - cuda.cuda
        - cuda.cudart
        - cuda.nvrtc
        - cuda.bindings.driver
        - cuda.bindings.runtime
        - cuda.bindings.nvrtc
      requires:
        - cython
        - pip
      commands:
        - python -m pip check
        - echo cimport cuda.ccuda >> cimports.pyx
        - echo cimport cuda.ccudart >> cimports.pyx
        - echo cimport cuda.cnvrtc >> cimports.pyx
        - echo cimport cuda.bindings.cydriver >> cimports.pyx
        - echo cimport cuda.bindings.cyruntime >> cimports.pyx
        - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
        - cython -3 --cplus cimports.pyx
      # abipin: end tests
    # abipin: begin about
    about:
      summary: "Python bindings for CUDA"
      home: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - unpacked/cuda_bindings-11.8.7.dist-info/licenses/LICENSE
    # abipin: end about

  # abipin: begin metapackage
  - name: cuda-python
    build:
      noarch: python
      number: {{ build_number }}
      script:
        - python -m pip install {{ offline }} cuda-python=={{ version }}
        - python -m pip install {{ offline }} --target unpacked cuda-python=={{ version }}
      run_exports:
        - cuda-bindings >=11.8.7,<12.0a0
    requirements:
      host:
        - python
        - pip
      run:
        - python
        - cuda-bindings >=11.8.7,<11.9a0
        - cuda-version >=11.0,<12.0a0
    test:
      imports:
        - cuda.cuda
        - cuda.cudart
        - cuda.nvrtc
        - cuda.bindings.driver
        - cuda.bindings.runtime
        - cuda.bindings.nvrtc
      requires:
        - cython
        - pip
      commands:
        - python -m pip check
        - echo cimport cuda.ccuda >> cimports.pyx
        - echo cimport cuda.ccudart >> cimports.pyx
        - echo cimport cuda.cnvrtc >> cimports.pyx
        - echo cimport cuda.bindings.cydriver >> cimports.pyx
        - echo cimport cuda.bindings.cyruntime >> cimports.pyx
        - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
        - cython -3 --cplus cimports.pyx
    about:
      summary: "Python bindings for CUDA"
      home: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - unpacked/cuda_python-11.8.7.dist-info/licenses/LICENSE
  # abipin: end metapackage
