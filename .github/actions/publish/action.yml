name: Publish with abipin
description: >-
  Publishes what reusable-release.yml has prepared, or only the patch. It runs after a checkout of
  the project and the setup action. Only its upload step is given the keys.

inputs:
  version:
    description: The version to publish. Without one, only the patch is deployed
    default: ""
  destination:
    description: A destination in abipin.toml
    default: production
  allow:
    description: Values for `abipin publish --allow`, with spaces or commas between them
    default: ""
  provenance:
    description: >-
      Whether to store GitHub's provenance attestations. A private repository needs Enterprise Cloud
      for them, so by default only a public one does
    default: ${{ github.event.repository.visibility == 'public' }}
  wait:
    description: How many seconds a channel may take to show the release, as one behind a CDN does
    default: "3600"
  twine-username:
    description: For an index, unless it is __token__
  twine-password:
    description: For an index. Without it, Trusted Publishing is used
  anaconda-api-key:
    description: For Anaconda
  prefix-api-key:
    description: For prefix
  quetz-api-key:
    description: For Quetz
  aws-access-key-id:
    description: For a bucket
  aws-secret-access-key:
    description: For a bucket
  aws-session-token:
    description: For a bucket, with temporary keys

runs:
  using: composite
  steps:
    - if: inputs.version != ''
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: release
        path: dist
    - name: Upload
      shell: bash
      run: |
        read -ra allowed <<<"${ALLOW//,/ }"
        abipin publish "${VERSION:---patches-only}" --to "$DESTINATION" "${allowed[@]/#/--allow=}"
      env:
        VERSION: ${{ inputs.version }}
        DESTINATION: ${{ inputs.destination }}
        ALLOW: ${{ inputs.allow }}
        TWINE_USERNAME: ${{ inputs.twine-username }}
        TWINE_PASSWORD: ${{ inputs.twine-password }}
        ANACONDA_API_KEY: ${{ inputs.anaconda-api-key }}
        PREFIX_API_KEY: ${{ inputs.prefix-api-key }}
        QUETZ_API_KEY: ${{ inputs.quetz-api-key }}
        AWS_ACCESS_KEY_ID: ${{ inputs.aws-access-key-id }}
        AWS_SECRET_ACCESS_KEY: ${{ inputs.aws-secret-access-key }}
        AWS_SESSION_TOKEN: ${{ inputs.aws-session-token }}
    - name: Keep the instructions for a channel that others patch
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: patches
        path: dist/destinations/*/patches
        if-no-files-found: ignore
        overwrite: true
    - id: sent
      name: List the files that this run has sent
      if: inputs.version != '' && inputs.provenance == 'true'
      shell: bash
      run: |
        jq -r '.files[] | select(.action == "publish") | "\(.sha256)  \(.file | sub(".*/"; ""))"' \
          dist/plan.json >dist/sent.sha256
        [[ ! -s dist/sent.sha256 ]] || echo "checksums=dist/sent.sha256" >>"$GITHUB_OUTPUT"
    - if: steps.sent.outputs.checksums != ''
      uses: actions/attest-build-provenance@0f67c3f4856b2e3261c31976d6725780e5e4c373 # v4.1.1
      with:
        subject-checksums: ${{ steps.sent.outputs.checksums }}
    - name: Confirm
      if: inputs.version != ''
      shell: bash
      run: abipin status "$VERSION" --to "$DESTINATION" --wait "$WAIT"
      env:
        WAIT: ${{ inputs.wait }}
        VERSION: ${{ inputs.version }}
        DESTINATION: ${{ inputs.destination }}
