name: Set up abipin
description: Installs the abipin of this checkout, and puts it on PATH.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
    - run: python -m pip install --quiet --editable ".[s3]"
      shell: bash
