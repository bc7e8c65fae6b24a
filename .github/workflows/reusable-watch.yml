name: Watch the releases

on:
  workflow_call:
    inputs:
      project:
        description: The folder of abipin.toml, if the repository has several projects
        type: string
        default: ""
      destination:
        description: A destination in abipin.toml
        type: string
        default: production
      channel:
        description: The channel whose dependents are audited
        type: string
        default: conda-forge
      snapshots:
        description: URLs of published snapshots, with which the audit judges every platform
        type: string
        default: ""

permissions: {}

defaults:
  run:
    shell: bash
    working-directory: project

env:
  DESTINATION: ${{ inputs.destination }}
  ABIPIN_PROJECT: ${{ inputs.project }}
  ABIPIN_SNAPSHOTS: ${{ inputs.snapshots }}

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
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: abipin
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          persist-credentials: false
          fetch-depth: 0
      - uses: ./abipin/.github/actions/setup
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
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: abipin
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          persist-credentials: false
      - uses: ./abipin/.github/actions/setup
        id: setup
        with:
          cache: gate-${{ strategy.job-index }}
      - run: abipin gate "$REF" --format markdown >>"$GITHUB_STEP_SUMMARY"
        env:
          REF: ${{ matrix.ref }}
      - if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          key: ${{ steps.setup.outputs.cache-key }}
          path: ${{ steps.setup.outputs.cache-paths }}

  audit:
    name: Audit the dependents
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: abipin
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          path: project
          persist-credentials: false
      - uses: ./abipin/.github/actions/setup
        id: setup
        with:
          cache: dependents
      - run: abipin audit --channel "$CHANNEL" --html audit.html
        env:
          CHANNEL: ${{ inputs.channel }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: audit
          path: project/audit.html
          overwrite: true
      - if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          key: ${{ steps.setup.outputs.cache-key }}
          path: ${{ steps.setup.outputs.cache-paths }}
