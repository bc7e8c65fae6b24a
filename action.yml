name: abipin
description: Finds the binary breaks between Cython packages, with abipin diff, gate or check.
branding:
  icon: link
  color: green

inputs:
  command:
    description: >-
      diff, gate or check with its arguments, such as `check dist/*.whl`.
      Words are split at white space and patterns are expanded; quotes have no meaning.
    required: true

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      id: python
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install abipin, apart from the job's own Python
      id: install
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/abipin"
        scripts=$RUNNER_TEMP/abipin/bin
        [[ -d $scripts ]] || scripts=$RUNNER_TEMP/abipin/Scripts
        "$scripts/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Run abipin
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
      run: |
        abipin=$RUNNER_TEMP/abipin/bin/abipin
        [[ -f $abipin ]] || abipin=$RUNNER_TEMP/abipin/Scripts/abipin.exe
        # Unquoted, to split the words and expand patterns. The shell runs none of it.
        set -- $COMMAND
        case ${1:-} in
          check | diff | gate)
            "$abipin" "$@" --format markdown >>"$GITHUB_STEP_SUMMARY" 2>/dev/null || true
            "$abipin" "$@" --format github
            ;;
          *)
            echo "::error::abipin: the command must start with diff, gate or check"
            exit 2
            ;;
        esac
