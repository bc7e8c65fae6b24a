name: Check the patches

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
      allow:
        description: Values for `abipin publish --allow`, with spaces or commas between them
        type: string
        default: ""
      channel:
        description: The channel on which to show the rules' effect
        type: string
        default: conda-forge

permissions: {}

defaults:
  run:
    shell: bash
    working-directory: project

env:
  ABIPIN_PROJECT: ${{ inputs.project }}

jobs:
  check:
    name: Lint, diff and verify
    runs-on: ubuntu-24.04
    timeout-minutes: 60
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
      - name: Lint the rules, and show what they do to the channel
        run: |
          compgen -G "${ABIPIN_PROJECT:-.}/patches/*" >/dev/null || exit 0
          abipin patch lint --strict
          abipin patch diff --channel "$CHANNEL" --format markdown >>"$GITHUB_STEP_SUMMARY"
        env:
          CHANNEL: ${{ inputs.channel }}
      - name: Plan the destination's patch, and prove it with the solver
        run: |
          read -ra allowed <<<"${ALLOW//,/ }"
          abipin publish --patches-only --to "$DESTINATION" --dry-run "${allowed[@]/#/--allow=}"
        env:
          ALLOW: ${{ inputs.allow }}
          DESTINATION: ${{ inputs.destination }}
      - if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          key: ${{ steps.setup.outputs.cache-key }}
          path: ${{ steps.setup.outputs.cache-paths }}
