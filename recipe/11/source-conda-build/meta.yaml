# The regions between "abipin: begin" and "abipin: end" are generated, and are written anew for each
# version that abipin builds. Change them in abipin.toml and run `abipin bump`. The rest is yours.
# To build a local checkout, set SOURCE_DIR to it.
# abipin: begin release
{% set version = "11.8.7" %}
{% set build_number = 0 %}
{% set major, minor = (version ~ ".0").split(".")[:2] %}
{% set python_min = "3.9" %}
# abipin: end release
# Installing by name, not by path, keeps the build folder out of direct_url.json.
{% set offline = "--no-deps --no-index --no-compile --find-links wheels" %}

package:
  name: cuda-python-split
  version: {{ version }}

source:
  # abipin: begin source
  {% if environ.get("SOURCE_DIR") %}
  path: {{ environ["SOURCE_DIR"] }}
  {% else %}
  url: "https://github.com/NVIDIA/cuda-python/releases/download/v{{ version }}/cuda-python-v{{ version }}.tar.gz"
  sha256: "613ec6d0cde3db4d48074010ed6015ff60462f14c5fa7d8fe82fe7a7ecd5d1ac"
  {% endif %}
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
      skip: true  # [py < 39 or not (linux and x86_64 or linux and aarch64 or win and x86_64)]
      script_env:
        - SETUPTOOLS_SCM_PRETEND_VERSION={{ version }}
      script:
        - export CUDA_HOME="$PREFIX/targets/x86_64-linux"  # [linux and x86_64]
        - export CUDA_PATH="$PREFIX/targets/x86_64-linux"  # [linux and x86_64]
        - export CUDA_HOME="$PREFIX/targets/sbsa-linux"  # [linux and aarch64]
        - export CUDA_PATH="$PREFIX/targets/sbsa-linux"  # [linux and aarch64]
        - set "CUDA_HOME=%PREFIX%\Library"  # [win and x86_64]
        - set "CUDA_PATH=%PREFIX%\Library"  # [win and x86_64]
        - set "LIB=%PREFIX%\Library\lib\x64;%LIB%"  # [win and x86_64]
        - export PARALLEL_LEVEL="$CPU_COUNT"  # [unix]
        - set "PARALLEL_LEVEL=%CPU_COUNT%"  # [win]
        - python -m pip wheel --no-deps --no-build-isolation --wheel-dir wheels ./cuda_bindings
        - python -m pip install {{ offline }} cuda-bindings=={{ version }}
      run_exports:
        - cuda-bindings >={{ version }},<12.0a0
      ignore_run_exports_from:
        - nvcc_linux-64  # [linux and x86_64]
        - nvcc_linux-aarch64  # [linux and aarch64]
        - nvcc_win-64  # [win]
      # abipin: end script
    requirements:
      # abipin: begin requirements
      build:
        - {{ compiler("c") }}
        - {{ compiler("cxx") }}
        - {{ stdlib("c") }}
        - python  # [build_platform != target_platform]
        - cross-python_{{ target_platform }}  # [build_platform != target_platform]
        - cython  # [build_platform != target_platform]
        - cuda-version {{ major }}.{{ minor }}.*
        - nvcc_linux-64 {{ major }}.{{ minor }}.*  # [linux and x86_64]
        - nvcc_linux-aarch64 {{ major }}.{{ minor }}.*  # [linux and aarch64]
        - nvcc_win-64 {{ major }}.{{ minor }}.*  # [win]
      host:
        - python
        - pip
        - cuda-version {{ major }}.{{ minor }}.*
        - cython
        - pyclibrary
        - setuptools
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
        - cxx-compiler
        - cuda-version {{ major }}.{{ minor }}.*
        - nvcc_linux-64 {{ major }}.{{ minor }}.*  # [linux and x86_64]
        - nvcc_linux-aarch64 {{ major }}.{{ minor }}.*  # [linux and aarch64]
        - nvcc_win-64 {{ major }}.{{ minor }}.*  # [win]
        - cython
        - pyclibrary
        - setuptools
        - pip
      commands:
        - python -m pip check
        - echo cimport cuda.ccuda >> cimports.pyx
        - echo cimport cuda.ccudart >> cimports.pyx
        - echo cimport cuda.cnvrtc >> cimports.pyx
        - echo cimport cuda.bindings.cydriver >> cimports.pyx
        - echo cimport cuda.bindings.cyruntime >> cimports.pyx
        - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
        - export CPATH="$CONDA_PREFIX/targets/x86_64-linux/include"  # [linux and x86_64]
        - export CPATH="$CONDA_PREFIX/targets/sbsa-linux/include"  # [linux and aarch64]
        - set "INCLUDE=%CONDA_PREFIX%\Library\include;%INCLUDE%"  # [win and x86_64]
        - cythonize -3 --cplus --inplace cimports.pyx
        - python -c "import cimports"
      # abipin: end tests
    # abipin: begin about
    about:
      summary: "Python bindings for CUDA"
      home: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - LICENSE
    # abipin: end about

  # abipin: begin metapackage
  - name: cuda-python
    build:
      noarch: python
      number: {{ build_number }}
      skip: true  # [not (linux and x86_64)]
      script_env:
        - SETUPTOOLS_SCM_PRETEND_VERSION={{ version }}
      script:
        - export PARALLEL_LEVEL="$CPU_COUNT"  # [unix]
        - set "PARALLEL_LEVEL=%CPU_COUNT%"  # [win]
        - python -m pip wheel --no-deps --no-build-isolation --wheel-dir wheels ./cuda_python
        - python -m pip install {{ offline }} cuda-python=={{ version }}
      run_exports:
        - cuda-bindings >={{ version }},<12.0a0
    requirements:
      host:
        - python {{ python_min }}
        - pip
        - setuptools
      run:
        - python >={{ python_min }}
        - cuda-bindings >={{ version }},<11.9a0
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
        - python {{ python_min }}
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
        - LICENSE
  # abipin: end metapackage

# abipin: begin feedstock
about:
  summary: "Python bindings for CUDA"
  home: "https://nvidia.github.io/cuda-python/"
  license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
  license_file:
    - LICENSE

extra:
  recipe-maintainers:
    - "conda-forge/cuda-python"
# abipin: end feedstock
