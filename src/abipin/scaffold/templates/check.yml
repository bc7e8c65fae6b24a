name: Pins of <<name>>

on:
  pull_request:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  built:
    name: The wheel of this commit
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0 # for a version that comes from a tag
          submodules: recursive
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.13"
      - name: Build the wheel
        run: |
          python -m pip wheel --no-deps --wheel-dir dist <<source>>
      - name: Check it against the releases that its pins admit
        uses: <<uses>>
        with:
          command: check dist/*.whl<<options>>

  published:
    name: The published release
    if: github.event_name != 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - name: Check it against the releases that its pins admit today
        uses: <<uses>>
        with:
          command: check pypi:<<name>><<options>>
