name: Patches<<of>>

on:
  pull_request:
    paths: [<<in>>patches/**, <<in>>abipin.toml]
  push:
    branches: [main, master]
    paths: [<<in>>patches/**, <<in>>abipin.toml]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  check:
    name: Check
    uses: <<repository>>/.github/workflows/reusable-patches.yml<<at>>
    permissions:
      contents: read
    with:
      project: <<project>>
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
      ABIPIN_PROJECT: <<project>>
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: <<repository>>/.github/actions/setup<<at>>
      - uses: <<repository>>/.github/actions/publish<<at>>
        with:
          destination: ${{ vars.ABIPIN_DESTINATION || 'production' }}
          allow: ${{ vars.ABIPIN_ALLOW }}
          aws-access-key-id: ${{ secrets.AWS_ACCESS_KEY_ID }}
          aws-secret-access-key: ${{ secrets.AWS_SECRET_ACCESS_KEY }}
          aws-session-token: ${{ secrets.AWS_SESSION_TOKEN }}
