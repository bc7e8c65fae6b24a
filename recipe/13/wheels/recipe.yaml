# The regions between "abipin: begin" and "abipin: end" are generated, and are written anew for each
# version that abipin builds. Change them in abipin.toml and run `abipin bump`. The rest is yours.
# Set WHEEL_DIR to the folder of the wheels, or put them in wheels/ beside this file.
schema_version: 1

context:
  # abipin: begin release
  version: "13.5.1"
  build_number: 0
  # abipin: end release
  # Installing by name, not by path, keeps the build folder out of direct_url.json.
  offline: --no-deps --no-index --no-compile --find-links wheels

recipe:
  name: cuda-python
  version: ${{ version }}

source:
  # abipin: begin source
  - path: ${{ env.get("WHEEL_DIR", default="wheels") }}
    target_directory: wheels
    use_gitignore: false
  # abipin: end source

outputs:
  - package:
      # abipin: begin name
      name: cuda-bindings
      # abipin: end name
    build:
      # abipin: begin script
      number: ${{ build_number }}
      script:
        content:
          - python -m pip install ${{ offline }} cuda-bindings==${{ version }}
          - python -m pip install ${{ offline }} --target unpacked cuda-bindings==${{ version }}
      # abipin: end script
      dynamic_linking:
        binary_relocation: false  # the binaries stay the ones that were gated
    requirements:
      # abipin: begin requirements
      host:
        - python
        - pip
      run:
        - ${{ pin_compatible("python", lower_bound="x.x", upper_bound="x.x") }}
        - cuda-pathfinder >=1.4.2
        - cuda-version >=13,<14.0a0
        - cuda-nvrtc >=13,<14.0a0
        - cuda-nvvm-impl >=13,<14.0a0
        - libnvjitlink >=13.0,<14.0a0
        - libnvfatbin >=13.0,<14.0a0
        - if: linux and aarch64
          then: libcudla >=13.0,<14.0a0
        - if: linux
          then: libcufile >=1,<2.0a0
      run_constraints:
        - cuda-python >=13.0.0
        - cuda-cudart >=13,<14.0a0
      run_exports:
        - cuda-bindings >=13.5.1,<14.0a0
      # abipin: end requirements
    tests:
      # abipin: begin tests
      - python:
          imports:
            - cuda.bindings.driver
            - cuda.bindings.runtime
            - cuda.bindings.nvrtc
            - cuda.bindings.nvjitlink
            - cuda.bindings.nvvm
            - cuda.bindings.nvfatbin
      - requirements:
          run:
            - cython
        script:
          - echo cimport cuda.bindings.cydriver >> cimports.pyx
          - echo cimport cuda.bindings.cyruntime >> cimports.pyx
          - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
          - cython -3 --cplus cimports.pyx
      # abipin: end tests
    # abipin: begin about
    about:
      summary: "Python bindings for CUDA"
      homepage: "https://nvidia.github.io/cuda-python/"
      license: "Apache-2.0"
      license_file:
        - unpacked/cuda_bindings-13.5.1.dist-info/licenses/LICENSE
    # abipin: end about

  # abipin: begin metapackage
  - package:
      name: cuda-python
    build:
      noarch: python
      number: ${{ build_number }}
      script:
        content:
          - python -m pip install ${{ offline }} cuda-python==${{ version }}
          - python -m pip install ${{ offline }} --target unpacked cuda-python==${{ version }}
    requirements:
      host:
        - python
        - pip
      run:
        - python >=3.11
        - cuda-bindings >=13.5.1,<13.6a0
        - cuda-core >=1.3.0,<1.4a0
        - cuda-pathfinder >=1.1,<2.0a0
        - cuda-version >=13.0,<14.0a0
      run_exports:
        - cuda-bindings >=13.5.1,<14.0a0
    tests:
      - python:
          imports:
            - cuda.bindings.driver
            - cuda.bindings.runtime
            - cuda.bindings.nvrtc
            - cuda.bindings.nvjitlink
            - cuda.bindings.nvvm
            - cuda.bindings.nvfatbin
      - requirements:
          run:
            - cython
        script:
          - echo cimport cuda.bindings.cydriver >> cimports.pyx
          - echo cimport cuda.bindings.cyruntime >> cimports.pyx
          - echo cimport cuda.bindings.cynvrtc >> cimports.pyx
          - cython -3 --cplus cimports.pyx
    about:
      summary: "Python bindings for CUDA"
      homepage: "https://nvidia.github.io/cuda-python/"
      license: "Apache-2.0"
      license_file:
        - unpacked/cuda_python-13.5.1.dist-info/licenses/LICENSE
  # abipin: end metapackage
