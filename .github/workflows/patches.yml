name: Patches

on:
  pull_request:
    paths: [patches/**, abipin.toml]
  push:
    branches: [main]
    paths: [patches/**, abipin.toml]

permissions: {}

env:
  DESTINATION: ${{ vars.ABIPIN_DESTINATION || 'production' }}

defaults:
  run:
    shell: bash

concurrency:
  group: patches-${{ github.ref }}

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
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: abipin patch lint --strict
      - name: Show what the rules do to conda-forge
        run: abipin patch diff --channel conda-forge --format markdown >>"$GITHUB_STEP_SUMMARY"
      - name: Plan the destination's patch, and prove it with the solver
        run: abipin publish --patches-only --to "$DESTINATION" --dry-run

  deploy:
    name: Deploy
    if: github.event_name == 'push'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: abipin publish --patches-only --to "$DESTINATION"
        env:
          AWS_ACCESS_KEY_ID: ${{ secrets.AWS_ACCESS_KEY_ID }}
          AWS_SECRET_ACCESS_KEY: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
      - name: Keep the instructions for a channel that others patch
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: patches
          path: dist/destinations/*/patches
          if-no-files-found: ignore
