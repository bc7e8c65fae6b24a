name: Release cuda-core

on:
  push:
    tags: ["cuda-core-v[0-9]*"]
  workflow_dispatch:
    inputs:
      version:
        description: The version to release
        required: true
      source:
        description: index, upstream or a path in the repository, if not the usual source
      destination:
        description: A destination in abipin.toml, if not the usual one
      allow:
        description: Refusals to waive, such as warnings or unpatched
      native:
        description: Build wheels on the runner itself, without cibuildwheel
        type: boolean
        default: false
      dry_run:
        description: Stop before anything is published
        type: boolean
        default: true

permissions: {}

# 1.2 by hand and the tag cuda-core-v1.2 take turns.
concurrency:
  group: release-${{ !startsWith(inputs.version || github.ref_name, 'cuda-core-v') && 'cuda-core-v' || '' }}${{ inputs.version || github.ref_name }}

jobs:
  prepare:
    name: Prepare
    uses: ./.github/workflows/reusable-release.yml
    permissions:
      contents: read
    with:
      version: ${{ inputs.version || github.ref_name }}
      project: projects/cuda-core
      tag: "cuda-core-v{version}"
      source: ${{ inputs.source || 'index' }}
      destination: ${{ inputs.destination || vars.ABIPIN_DESTINATION || 'production' }}
      allow: ${{ inputs.allow || vars.ABIPIN_ALLOW }}
      native: ${{ inputs.native || vars.ABIPIN_NATIVE == 'true' }}

  # PyPI's trusted publisher is this file, so the job cannot move to a reusable workflow.
  publish:
    name: Publish
    if: ${{ !inputs.dry_run }}
    needs: prepare
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    environment: release
    env:
      ABIPIN_PROJECT: projects/cuda-core
    permissions:
      contents: write # for the draft GitHub Release
      id-token: write # for Trusted Publishing, and to sign the attestations
      attestations: write # to store them
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/publish
        with:
          version: ${{ needs.prepare.outputs.version }}
          destination: ${{ inputs.destination || vars.ABIPIN_DESTINATION || 'production' }}
          allow: ${{ inputs.allow || vars.ABIPIN_ALLOW }}
          twine-username: ${{ secrets.TWINE_USERNAME }}
          twine-password: ${{ secrets.TWINE_PASSWORD }}
          anaconda-api-key: ${{ secrets.ANACONDA_API_KEY }}
          prefix-api-key: ${{ secrets.PREFIX_API_KEY }}
          quetz-api-key: ${{ secrets.QUETZ_API_KEY }}
          aws-access-key-id: ${{ secrets.AWS_ACCESS_KEY_ID }}
          aws-secret-access-key: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          aws-session-token: ${{ secrets.AWS_SESSION_TOKEN }}
      - uses: ./.github/actions/draft
        with:
          commit: ${{ needs.prepare.outputs.commit }}
