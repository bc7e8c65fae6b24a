# The regions between "abipin: begin" and "abipin: end" are generated, and are written anew for each
# version that abipin builds. Change them in abipin.toml and run `abipin bump`. The rest is yours.
# To build a local checkout, set SOURCE_DIR to it.
schema_version: 1

context:
  # abipin: begin release
  version: "11.8.7"
  build_number: 0
  major: ${{ (version | split("."))[0] }}
  minor: ${{ ((version ~ ".0") | split("."))[1] }}
  python_min: "3.9"
  # abipin: end release
  # Installing by name, not by path, keeps the build folder out of direct_url.json.
  offline: --no-deps --no-index --no-compile --find-links wheels

recipe:
  name: cuda-python
  version: ${{ version }}

source:
  # abipin: begin source
  - if: env.exists("SOURCE_DIR")
    then:
      path: ${{ env.get("SOURCE_DIR") }}
    else:
      url: "https://github.com/NVIDIA/cuda-python/releases/download/v${{ version }}/cuda-python-v${{ version }}.tar.gz"
      sha256: "613ec6d0cde3db4d48074010ed6015ff60462f14c5fa7d8fe82fe7a7ecd5d1ac"
  # abipin: end source

build:
  number: ${{ build_number }}

outputs:
  - package:
      # abipin: begin name
      name: cuda-bindings
      # abipin: end name
    build:
      # abipin: begin script
      number: ${{ build_number }}
      skip:
        - not (linux and x86_64 or linux and aarch64 or win and x86_64)
        - match(python, "<" ~ python_min)
      script:
        env:
          SETUPTOOLS_SCM_PRETEND_VERSION: ${{ version }}
        content:
          - if: linux and x86_64
            then:
              - export CUDA_HOME="$PREFIX/targets/x86_64-linux"
              - export CUDA_PATH="$PREFIX/targets/x86_64-linux"
          - if: linux and aarch64
            then:
              - export CUDA_HOME="$PREFIX/targets/sbsa-linux"
              - export CUDA_PATH="$PREFIX/targets/sbsa-linux"
          - if: win and x86_64
            then:
              - set "CUDA_HOME=%PREFIX%\Library"
              - set "CUDA_PATH=%PREFIX%\Library"
              - set "LIB=%PREFIX%\Library\lib\x64;%LIB%"
          - if: unix
            then: export PARALLEL_LEVEL="$CPU_COUNT"
            else: set "PARALLEL_LEVEL=%CPU_COUNT%"
          - python -m pip wheel --no-deps --no-build-isolation --wheel-dir wheels ./cuda_bindings
          - python -m pip install ${{ offline }} cuda-bindings==${{ version }}
      # abipin: end script
      dynamic_linking:
        binary_relocation: true
    requirements:
      # abipin: begin requirements
      build:
        - ${{ compiler("c") }}
        - ${{ compiler("cxx") }}
        - ${{ stdlib("c") }}
        - if: build_platform != target_platform
          then:
            - python
            - cross-python_${{ target_platform }}
            - cython
        - cuda-version ${{ major }}.${{ minor }}.*
        - if: linux and x86_64
          then: nvcc_linux-64 ${{ major }}.${{ minor }}.*
        - if: linux and aarch64
          then: nvcc_linux-aarch64 ${{ major }}.${{ minor }}.*
        - if: win
          then: nvcc_win-64 ${{ major }}.${{ minor }}.*
      host:
        - python
        - pip
        - cuda-version ${{ major }}.${{ minor }}.*
        - cython
        - pyclibrary
        - setuptools
      run:
        - ${{ pin_compatible("python", lower_bound="x.x", upper_bound="x.x") }}
        - if: win and x86_64
          then: pywin32
        - cuda-version >=11,<12.0a0
        - cudatoolkit
      run_constraints:
        - cuda-python >=11.8.6
      run_exports:
        - cuda-bindings >=${{ version }},<12.0a0
      ignore_run_exports:
        from_package:
          - if: linux and x86_64
            then: nvcc_linux-64
          - if: linux and aarch64
            then: nvcc_linux-aarch64
          - if: win
            then: nvcc_win-64
      # abipin: end requirements
    tests:
      # abipin: begin tests
      - python:
          imports:
            - cuda.cuda
            - cuda.cudart
            - cuda.nvrtc
            - cuda.bindings.driver
            - cuda.bindings.runtime
            - cuda.bindings.nvrtc
      - requirements:
          run:
            - cxx-compiler
            - cuda-version ${{ major }}.${{ minor }}.*
            - if: linux and x86_64
              then: nvcc_linux-64 ${{ major }}.${{ minor }}.*
            - if: linux and aarch64
              then: nvcc_linux-aarch64 ${{ major }}.${{ minor }}.*
            - if: win
              then: nvcc_win-64 ${{ major }}.${{ minor }}.*
            - cython
            - pyclibrary
            - setuptools
        script:
          - echo cimport cuda.ccuda >> cimports.pyx
          - echo cimport cuda.ccudart >> cimports.pyx
          - echo cimport cuda.cnvrtc >> cimports.pyx
          - echo cimport cuda.bindings.cydriver >> cimports.pyx
          - echo cimport cuda.bindings.cyruntime >> cimports.pyx
          - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
          - if: linux and x86_64
            then: export CPATH="$CONDA_PREFIX/targets/x86_64-linux/include"
          - if: linux and aarch64
            then: export CPATH="$CONDA_PREFIX/targets/sbsa-linux/include"
          - if: win and x86_64
            then: set "INCLUDE=%CONDA_PREFIX%\Library\include;%INCLUDE%"
          - cythonize -3 --cplus --inplace cimports.pyx
          - python -c "import cimports"
      # abipin: end tests
    # abipin: begin about
    about:
      summary: "Python bindings for CUDA"
      homepage: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - LICENSE
    # abipin: end about

  # abipin: begin metapackage
  - package:
      name: cuda-python
    build:
      noarch: python
      number: ${{ build_number }}
      skip:
        - not (linux and x86_64)
      script:
        env:
          SETUPTOOLS_SCM_PRETEND_VERSION: ${{ version }}
        content:
          - if: unix
            then: export PARALLEL_LEVEL="$CPU_COUNT"
            else: set "PARALLEL_LEVEL=%CPU_COUNT%"
          - python -m pip wheel --no-deps --no-build-isolation --wheel-dir wheels ./cuda_python
          - python -m pip install ${{ offline }} cuda-python==${{ version }}
    requirements:
      host:
        - python ${{ python_min }}.*
        - pip
        - setuptools
      run:
        - python >=${{ python_min }}
        - cuda-bindings >=${{ version }},<11.9a0
        - cuda-version >=11.0,<12.0a0
      run_exports:
        - cuda-bindings >=${{ version }},<12.0a0
    tests:
      - python:
          imports:
            - cuda.cuda
            - cuda.cudart
            - cuda.nvrtc
            - cuda.bindings.driver
            - cuda.bindings.runtime
            - cuda.bindings.nvrtc
          python_version: ${{ python_min }}.*
      - requirements:
          run:
            - cython
        script:
          - echo cimport cuda.ccuda >> cimports.pyx
          - echo cimport cuda.ccudart >> cimports.pyx
          - echo cimport cuda.cnvrtc >> cimports.pyx
          - echo cimport cuda.bindings.cydriver >> cimports.pyx
          - echo cimport cuda.bindings.cyruntime >> cimports.pyx
          - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
          - cython -3 --cplus cimports.pyx
    about:
      summary: "Python bindings for CUDA"
      homepage: "https://nvidia.github.io/cuda-python/"
      license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
      license_file:
        - LICENSE
  # abipin: end metapackage

# abipin: begin feedstock
about:
  summary: "Python bindings for CUDA"
  homepage: "https://nvidia.github.io/cuda-python/"
  license: "LicenseRef-NVIDIA-SOFTWARE-LICENSE"
  license_file:
    - LICENSE

extra:
  recipe-maintainers:
    - "conda-forge/cuda-python"
# abipin: end feedstock
