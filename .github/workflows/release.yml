name: Release

on:
  push:
    tags: ["v[0-9]*"]
  workflow_dispatch:
    inputs:
      version:
        description: The version to release
        required: true
      source:
        description: upstream (its tarball), index (its official wheels), or a path
        default: upstream
      destination:
        description: A destination in abipin.toml, if not the usual one
      native:
        description: Build wheels on the runner itself, without cibuildwheel
        type: boolean
        default: false
      dry_run:
        description: Stop before anything is published
        type: boolean
        default: true

permissions: {}

env:
  VERSION: ${{ inputs.version || github.ref_name }}
  SOURCE: ${{ inputs.source || 'upstream' }}
  DESTINATION: ${{ inputs.destination || vars.ABIPIN_DESTINATION || 'production' }}
  NATIVE: ${{ inputs.native || '' }}

defaults:
  run:
    shell: bash

concurrency:
  group: release-${{ inputs.version || github.ref_name }}

jobs:
  matrix:
    name: List the cells
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    outputs:
      cells: ${{ steps.list.outputs.cells }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # One job a cell makes both kinds, so that the conda package holds the wheel's binaries.
      - id: list
        run: |
          {
            echo "cells<<END"
            abipin matrix "$VERSION" --from "$SOURCE" --kind wheel --json
            echo END
          } >>"$GITHUB_OUTPUT"

  build:
    name: Build, gate and try ${{ matrix.platform }} ${{ matrix.python }}
    needs: matrix
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.matrix.outputs.cells).include }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: >-
          abipin build "$VERSION" --from "$SOURCE" --to "$DESTINATION" ${NATIVE:+--native}
          --platform "$CELL_PLATFORM" --python "$CELL_PYTHON" --summary "$GITHUB_STEP_SUMMARY"
        env:
          CELL_PLATFORM: ${{ matrix.platform }}
          CELL_PYTHON: ${{ matrix.python }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: cell-${{ matrix.identifier }}
          path: dist/staging
          if-no-files-found: error

  gather:
    name: Gather, patch and verify
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: cell-*
          path: dist/staging
      - run: abipin publish "$VERSION" --to "$DESTINATION" --dry-run
      # Also after a refusal: dist/destinations then holds the caps that the release waits for.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: release
          path: dist
          overwrite: true

  publish:
    name: Publish
    if: ${{ !inputs.dry_run }}
    needs: gather
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    environment: release
    permissions:
      contents: read
      id-token: write # for Trusted Publishing, and to sign the attestations
      attestations: write # to store them
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: dist
      - uses: actions/attest-build-provenance@0f67c3f4856b2e3261c31976d6725780e5e4c373 # v4.1.1
        with:
          subject-path: |
            dist/staging/**/*.whl
            dist/staging/**/*.conda
      - run: abipin publish "$VERSION" --to "$DESTINATION"
        env:
          # Unset for PyPI, where twine then uses Trusted Publishing.
          TWINE_USERNAME: ${{ secrets.TWINE_USERNAME }}
          TWINE_PASSWORD: ${{ secrets.TWINE_PASSWORD }}
          ANACONDA_API_KEY: ${{ secrets.ANACONDA_API_KEY }}
          PREFIX_API_KEY: ${{ secrets.PREFIX_API_KEY }}
          QUETZ_API_KEY: ${{ secrets.QUETZ_API_KEY }}
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}

  status:
    name: Confirm
    needs: publish
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: release
          path: dist
      - run: abipin status "$VERSION" --to "$DESTINATION"
