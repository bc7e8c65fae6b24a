name: Watch

on:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:

permissions: {}

env:
  DESTINATION: ${{ vars.ABIPIN_DESTINATION || 'production' }}

defaults:
  run:
    shell: bash

concurrency:
  group: watch

jobs:
  status:
    name: Tags, index and channel
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      refs: ${{ steps.latest.outputs.refs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/setup
      - name: Find each line's latest release on the index
        id: latest
        run: |
          abipin status --to "$DESTINATION" --json >status.json || test $? = 1
          jq -r '[.cells[] | select(.index == "published" and .platform != "noarch")
            | "pypi:\(.package)==\(.version)"] | "refs=\(unique)"' status.json >>"$GITHUB_OUTPUT"
      - run: abipin status --to "$DESTINATION"

  gate:
    name: Gate ${{ matrix.ref }}
    needs: status
    # Also when a release lags: the gates may tell why it should.
    if: ${{ !cancelled() && startsWith(needs.status.outputs.refs, '["') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        ref: ${{ fromJSON(needs.status.outputs.refs) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: abipin gate "$REF" --format markdown >>"$GITHUB_STEP_SUMMARY"
        env:
          REF: ${{ matrix.ref }}

  audit:
    name: Audit the dependents
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: abipin audit --channel conda-forge --html audit.html
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: audit
          path: audit.html
