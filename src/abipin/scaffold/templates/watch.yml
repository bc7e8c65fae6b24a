name: Watch

on:
  schedule:
    - cron: "23 5 * * *"
  workflow_dispatch:

permissions: {}

concurrency:
  group: watch

jobs:
  watch:
    name: Watch
    uses: <<repository>>/.github/workflows/reusable-watch.yml<<at>>
    permissions:
      contents: read
    with:
      destination: ${{ vars.ABIPIN_DESTINATION || 'production' }}
      snapshots: ${{ vars.ABIPIN_SNAPSHOTS }}
