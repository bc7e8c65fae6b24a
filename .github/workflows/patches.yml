name: Patches

on:
  pull_request:
    paths: [patches/**, abipin.toml]
  push:
    branches: [main, master]
    paths: [patches/**, abipin.toml]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  check:
    name: Check
    uses: ./.github/workflows/reusable-patches.yml
    permissions:
      contents: read
    with:
      project: .
      destination: ${{ vars.ABIPIN_DESTINATION || 'production' }}
      allow: ${{ vars.ABIPIN_ALLOW }}

  deploy:
    name: Deploy
    if: github.event_name == 'push'
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: release
    env:
      ABIPIN_PROJECT: .
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: ./.github/actions/publish
        with:
          destination: ${{ vars.ABIPIN_DESTINATION || 'production' }}
          allow: ${{ vars.ABIPIN_ALLOW }}
          aws-access-key-id: ${{ secrets.AWS_ACCESS_KEY_ID }}
          aws-secret-access-key: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          aws-session-token: ${{ secrets.AWS_SESSION_TOKEN }}
