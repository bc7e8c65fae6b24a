name: Watch

on:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: ${{ github.workflow }}

jobs:
  watch:
    name: Watch
    uses: ./.github/workflows/reusable-watch.yml
    permissions:
      contents: read
    with:
      project: .
      destination: ${{ vars.ABIPIN_DESTINATION || 'production' }}
      snapshots: ${{ vars.ABIPIN_SNAPSHOTS }}
