name: Set up abipin
description: Installs this commit of abipin with pinned dependencies, and puts it on PATH.

inputs:
  cache:
    description: >-
      A name under which to restore downloads and snapshots. Leave it out in a job that holds keys.
    default: ""
  pythons:
    description: Those of the job's cells, with spaces. Only Windows on ARM installs them here
    default: ""

outputs:
  cache-key:
    description: For actions/cache/save, which unlike actions/cache can run after a failure
    value: ${{ steps.cache.outputs.key }}
  cache-paths:
    description: For the same
    value: ${{ steps.cache.outputs.paths }}

runs:
  using: composite
  steps:
    # Elsewhere a cell's Python comes from conda-forge, which has only the newest for this platform.
    - id: arm
      if: runner.os == 'Windows' && runner.arch == 'ARM64' && inputs.pythons != ''
      shell: bash
      run: |
        read -ra pythons <<<"$PYTHONS"
        printf '%s\n' 'pythons<<END' "${pythons[@]}" END >>"$GITHUB_OUTPUT"
      env:
        PYTHONS: ${{ inputs.pythons }}
    - if: steps.arm.outputs.pythons != ''
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ steps.arm.outputs.pythons }}
        architecture: arm64
        allow-prereleases: true
    # Some of abipin's requirements have no wheels for Windows on ARM, which runs x64 programs too.
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
        architecture: ${{ runner.os == 'Windows' && 'x64' || '' }}
    - id: install
      name: Install abipin
      shell: bash
      run: |
        install=(python -m pip install --quiet --disable-pip-version-check --no-deps)
        # An sdist's build requirements are not pinned, so only a runner of your own may take one.
        [[ $RUNNER_ENVIRONMENT == self-hosted && $RUNNER_OS-$RUNNER_ARCH != Linux-X64 ]] ||
          export PIP_ONLY_BINARY=:all:
        "${install[@]}" --require-hashes -r "$GITHUB_ACTION_PATH/requirements.txt"
        "${install[@]}" --no-build-isolation "$GITHUB_ACTION_PATH/../../.."
    # Ubuntu forbids the user namespace in which abipin takes the network from foreign code.
    - if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: sudo sysctl --ignore --write kernel.apparmor_restrict_unprivileged_userns=0
    # Not builds or trials: what a release ships is made and tried in its own run.
    - id: cache
      if: inputs.cache != ''
      shell: bash
      run: |
        root=$(python -Ic 'from abipin.cache import cache_root; print(cache_root().as_posix(), end="")')
        {
          echo "key=abipin-$NAME-$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT"
          printf '%s\n' 'paths<<END' "$root"/{downloads,snapshots,needs,readings} END
        } >>"$GITHUB_OUTPUT"
      env:
        NAME: ${{ inputs.cache }}
    - if: inputs.cache != ''
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.cache.outputs.key }}
        path: ${{ steps.cache.outputs.paths }}
        restore-keys: |
          abipin-${{ inputs.cache }}-
          abipin-gate-
    - id: prune
      if: inputs.cache != ''
      shell: bash
      run: abipin cache prune
