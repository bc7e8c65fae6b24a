name: Prepare a release

# All of a release that needs no key. The caller publishes the artifact `release` in a job of its
# own, since PyPI does not trust a job that is defined in a reusable workflow.
on:
  workflow_call:
    inputs:
      version:
        description: The version, or its tag
        type: string
        required: true
      project:
        description: The folder of abipin.toml, if the repository has several projects
        type: string
        default: ""
      tag:
        description: The project's tags.pattern
        type: string
        default: v{version}
      source:
        description: index, upstream, or a path in the repository at the version's tag
        type: string
        default: .
      destination:
        description: A destination in abipin.toml
        type: string
        default: production
      allow:
        description: Values for `abipin publish --allow`, with spaces or commas between them
        type: string
        default: ""
      native:
        description: Build wheels on the runner itself, without cibuildwheel
        type: boolean
        default: false
    outputs:
      version:
        description: The version, without what its tag adds
        value: ${{ jobs.plan.outputs.version }}
      commit:
        description: The commit of the version's tag, or else the one that the workflow runs on
        value: ${{ jobs.plan.outputs.commit }}

permissions: {}

defaults:
  run:
    shell: bash
    working-directory: project

env:
  DESTINATION: ${{ inputs.destination }}
  ABIPIN_PROJECT: ${{ inputs.project }}

jobs:
  plan:
    name: List the cells
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    outputs:
      version: ${{ steps.release.outputs.version }}
      commit: ${{ steps.release.outputs.commit }}
      from: ${{ steps.release.outputs.from }}
      cells: ${{ steps.list.outputs.cells }}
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
          fetch-depth: 0
      - uses: ./abipin/.github/actions/setup
      # A tagged version is built from its tag, also when a later run by hand adds a cell to it.
      - id: release
        name: Find the source
        run: |
          [[ $SOURCE == index || $SOURCE == upstream ]] || SOURCE=../source/$SOURCE
          before=${TAG%%'{version}'*} after=${TAG##*'{version}'}
          version=${VERSION#"$before"} && version=${version#v} && version=${version%"$after"}
          tag=refs/tags/$before$version$after
          {
            echo "version=$version"
            echo "commit=$(git rev-parse --quiet --verify "$tag^{commit}" || git rev-parse HEAD)"
            echo "from=$SOURCE"
          } >>"$GITHUB_OUTPUT"
        env:
          VERSION: ${{ inputs.version }}
          SOURCE: ${{ inputs.source }}
          TAG: ${{ inputs.tag }}
      - if: startsWith(steps.release.outputs.from, '../source/')
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ steps.release.outputs.commit }}
          path: source
          submodules: recursive
          persist-credentials: false
      # One job makes both kinds, so that the conda package holds the wheel's binaries.
      - id: list
        run: |
          cells=$(abipin matrix "$VERSION" --from "$FROM" --jobs --json)
          printf 'cells<<END\n%s\nEND\n' "$cells" >>"$GITHUB_OUTPUT"
        env:
          VERSION: ${{ steps.release.outputs.version }}
          FROM: ${{ steps.release.outputs.from }}

  build:
    name: Build, gate and try ${{ matrix.platform }} ${{ matrix.pythons }}
    needs: plan
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 200
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.cells).include }}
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
          cache: ${{ matrix.identifier }}
          pythons: ${{ matrix.pythons }}
      - if: startsWith(needs.plan.outputs.from, '../source/')
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          path: source
          submodules: recursive
          persist-credentials: false
      # With exec, the signal at the time limit reaches abipin, which then writes its log.
      - run: |
          read -ra pythons <<<"$CELL_PYTHONS"
          exec abipin build "$VERSION" --from "$FROM" --to "$DESTINATION" ${NATIVE:+--native} \
            --platform "$CELL_PLATFORM" "${pythons[@]/#/--python=}" ${NO_SDIST:+--no-sdist} \
            --summary "$GITHUB_STEP_SUMMARY"
        timeout-minutes: 180 # less than the job's, which leaves time to keep the logs
        env:
          VERSION: ${{ needs.plan.outputs.version }}
          FROM: ${{ needs.plan.outputs.from }}
          NATIVE: ${{ inputs.native || '' }}
          CELL_PLATFORM: ${{ matrix.platform }}
          CELL_PYTHONS: ${{ matrix.pythons }}
          NO_SDIST: ${{ !matrix.sdist || '' }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: cell-${{ matrix.identifier }}
          path: project/dist/staging
          if-no-files-found: error
          overwrite: true
      - name: Keep the logs
        if: failure() || cancelled()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: logs-${{ matrix.identifier }}
          path: project/dist/logs
          if-no-files-found: ignore
          overwrite: true
      - if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          key: ${{ steps.setup.outputs.cache-key }}
          path: ${{ steps.setup.outputs.cache-paths }}

  gather:
    name: Gather, patch and verify
    needs: [plan, build]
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
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: cell-*
          path: project/dist/staging
      - if: startsWith(needs.plan.outputs.from, '../source/')
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ needs.plan.outputs.commit }}
          path: source
          fetch-depth: 0 # the archive's version keywords are filled in from the tags
          submodules: recursive
          persist-credentials: false
      - name: Show the plan, and keep it for the attestations and the GitHub Release
        run: |
          read -ra allowed <<<"${ALLOW//,/ }"
          release=("$VERSION" --to "$DESTINATION" "${allowed[@]/#/--allow=}")
          abipin publish "${release[@]}" --dry-run
          abipin publish "${release[@]}" --dry-run --json >dist/plan.json
          abipin draft "${release[@]}" --from "$FROM" --json >dist/draft.json
          cat dist/draft/notes.md >>"$GITHUB_STEP_SUMMARY"
        env:
          FROM: ${{ needs.plan.outputs.from }}
          ALLOW: ${{ inputs.allow }}
          VERSION: ${{ needs.plan.outputs.version }}
      # Also after a refusal: dist/destinations then holds the caps that the release waits for.
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: release
          path: project/dist
          overwrite: true
      - if: ${{ !cancelled() && steps.setup.outcome == 'success' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          key: ${{ steps.setup.outputs.cache-key }}
          path: ${{ steps.setup.outputs.cache-paths }}
