# The regions between "abipin: begin" and "abipin: end" are generated, and are written anew for each
# version that abipin builds. Change them in abipin.toml and run `abipin bump`. The rest is yours.
# To build a local checkout, set SOURCE_DIR to it.
# abipin: begin release
{% set version = "13.3.1" %}
{% set build_number = 0 %}
{% set major, minor = (version ~ ".0").split(".")[:2] %}
{% set python_min = "3.10" %}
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
  sha256: "5d21c94fb373c9dc5c71f922a4356bb0e292b85c1a3c04930a37834f5201a00d"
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
      skip: true  # [py < 310 or not (linux and x86_64 or linux and aarch64 or win and x86_64 or win and arm64)]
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
        - set "CUDA_HOME=%PREFIX%\Library"  # [win and arm64]
        - set "CUDA_PATH=%PREFIX%\Library"  # [win and arm64]
        - set "LIB=%PREFIX%\Library\lib\arm64;%LIB%"  # [win and arm64]
        - export CUDA_PYTHON_PARALLEL_LEVEL="$CPU_COUNT"  # [unix]
        - set "CUDA_PYTHON_PARALLEL_LEVEL=%CPU_COUNT%"  # [win]
        - export CUDA_PYTHON_BUILD_MAJOR="{{ major }}"  # [unix]
        - set "CUDA_PYTHON_BUILD_MAJOR={{ major }}"  # [win]
        - python -m pip wheel --no-deps --no-build-isolation --wheel-dir wheels ./cuda_bindings
        - python -m pip install {{ offline }} cuda-bindings=={{ version }}
      run_exports:
        - cuda-bindings >={{ version }},<14.0a0
      ignore_run_exports_from:
        - cuda-nvvm-impl
        - cuda-cudart-dev
        - cuda-cudart-static
        - cuda-nvrtc-dev
        - libcufile-dev  # [linux]
      # abipin: end script
    requirements:
      # abipin: begin requirements
      build:
        - {{ compiler("c") }}
        - {{ compiler("cxx") }}
        - {{ stdlib("c") }}
        - python  # [build_platform != target_platform]
        - cross-python_{{ target_platform }}  # [build_platform != target_platform]
        - cython >=3.2,<3.3a0  # [build_platform != target_platform]
      host:
        - python
        - pip
        - cuda-version {{ major }}.{{ minor }}.*
        - cuda-crt-dev_linux-64  # [linux and x86_64]
        - cuda-crt-dev_linux-aarch64  # [linux and aarch64]
        - cuda-crt-dev_win-64  # [win and x86_64]
        - cuda-crt-dev_win-arm64  # [win and arm64]
        - cuda-cudart
        - cuda-cudart-dev
        - cuda-cudart-static
        - cuda-nvvm-impl
        - cuda-nvrtc
        - cuda-nvrtc-dev
        - cuda-profiler-api
        - libcufile  # [linux]
        - libcufile-dev  # [linux]
        - cuda-pathfinder >=1.5.5,<2.0a0
        - pyclibrary
        - setuptools
        - setuptools-scm >=8
        - cython >=3.2,<3.3a0
      run:
        - python
        - cuda-pathfinder >=1.4.2
        - cuda-version >=13,<14.0a0
        - cuda-nvrtc >=13,<14.0a0
        - cuda-nvvm-impl >=13,<14.0a0
        - libnvjitlink >=13.0,<14.0a0
        - libnvfatbin >=13.0,<14.0a0
        - libcudla >=13.0,<14.0a0  # [linux and aarch64]
        - libcufile >=1,<2.0a0  # [linux]
      run_constrained:
        - cuda-python >=13.0.0
        - cuda-cudart >=13,<14.0a0
      # abipin: end requirements
    test:
      # abipin: begin tests
      imports:
        - cuda.bindings.driver
        - cuda.bindings.runtime
        - cuda.bindings.nvrtc
        - cuda.bindings.nvjitlink
        - cuda.bindings.nvvm
        - cuda.bindings.nvfatbin
      requires:
        - cxx-compiler
        - cuda-version {{ major }}.{{ minor }}.*
        - cuda-crt-dev_linux-64  # [linux and x86_64]
        - cuda-crt-dev_linux-aarch64  # [linux and aarch64]
        - cuda-crt-dev_win-64  # [win and x86_64]
        - cuda-crt-dev_win-arm64  # [win and arm64]
        - cuda-cudart
        - cuda-cudart-dev
        - cuda-cudart-static
        - cuda-nvvm-impl
        - cuda-nvrtc
        - cuda-nvrtc-dev
        - cuda-profiler-api
        - libcufile  # [linux]
        - libcufile-dev  # [linux]
        - cuda-pathfinder >=1.5.5,<2.0a0
        - cython
        - pyclibrary
        - setuptools
        - setuptools-scm >=8
        - pip
      commands:
        - python -m pip check
        - echo cimport cuda.bindings.cydriver >> cimports.pyx
        - echo cimport cuda.bindings.cyruntime >> cimports.pyx
        - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
        - export CPATH="$CONDA_PREFIX/targets/x86_64-linux/include"  # [linux and x86_64]
        - export CPATH="$CONDA_PREFIX/targets/sbsa-linux/include"  # [linux and aarch64]
        - set "INCLUDE=%CONDA_PREFIX%\Library\include;%INCLUDE%"  # [win and x86_64]
        - set "INCLUDE=%CONDA_PREFIX%\Library\include;%INCLUDE%"  # [win and arm64]
        - cythonize -3 --cplus --inplace cimports.pyx
        - python -c "import cimports"
      # abipin: end tests
    # abipin: begin about
    about:
      summary: "Python bindings for CUDA"
      home: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - cuda_bindings/LICENSE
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
        - export CUDA_PYTHON_PARALLEL_LEVEL="$CPU_COUNT"  # [unix]
        - set "CUDA_PYTHON_PARALLEL_LEVEL=%CPU_COUNT%"  # [win]
        - export CUDA_PYTHON_BUILD_MAJOR="{{ major }}"  # [unix]
        - set "CUDA_PYTHON_BUILD_MAJOR={{ major }}"  # [win]
        - python -m pip wheel --no-deps --no-build-isolation --wheel-dir wheels ./cuda_python
        - python -m pip install {{ offline }} cuda-python=={{ version }}
      run_exports:
        - cuda-bindings >={{ version }},<14.0a0
    requirements:
      host:
        - python {{ python_min }}
        - pip
        - setuptools
        - setuptools-scm >=8
      run:
        - python >={{ python_min }}
        - cuda-bindings >={{ version }},<13.4a0
        - cuda-core >=1.0.0,<1.1a0
        - cuda-pathfinder >=1.1,<2.0a0
        - cuda-version >=13.0,<14.0a0
    test:
      imports:
        - cuda.bindings.driver
        - cuda.bindings.runtime
        - cuda.bindings.nvrtc
        - cuda.bindings.nvjitlink
        - cuda.bindings.nvvm
        - cuda.bindings.nvfatbin
      requires:
        - cython
        - pip
        - python {{ python_min }}
      commands:
        - python -m pip check
        - echo cimport cuda.bindings.cydriver >> cimports.pyx
        - echo cimport cuda.bindings.cyruntime >> cimports.pyx
        - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
        - cython -3 --cplus cimports.pyx
    about:
      summary: "Python bindings for CUDA"
      home: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - cuda_python/LICENSE
  # abipin: end metapackage

# abipin: begin feedstock
about:
  summary: "Python bindings for CUDA"
  home: "https://nvidia.github.io/cuda-python/"
  license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
  license_file:
    - cuda_bindings/LICENSE

extra:
  recipe-maintainers:
    - "conda-forge/cuda-python"
# abipin: end feedstock
