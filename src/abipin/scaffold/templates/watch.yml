name: Watch<<of>>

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
    uses: <<repository>>/.github/workflows/reusable-watch.yml<<at>>
    permissions:
      contents: read
    with:
      project: <<project>>
      destination: ${{ vars.ABIPIN_DESTINATION || 'production' }}
      snapshots: ${{ vars.ABIPIN_SNAPSHOTS }}
