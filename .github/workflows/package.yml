name: Package abipin

# abipin's own releases. A tag such as v12.9.11 releases the provider instead.
on:
  push:
    tags: ["abipin-v[0-9]*"]

permissions: {}

concurrency:
  group: package-${{ github.ref }}

jobs:
  package:
    name: Build the wheel and the sdist
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: The tag names the version
        run: test "$(abipin --version)" = "abipin ${GITHUB_REF_NAME#abipin-v}"
      - run: uv build --out-dir dist/abipin
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: abipin
          path: dist/abipin
          if-no-files-found: error
