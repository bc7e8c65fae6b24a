name: Draft a GitHub Release
description: >-
  Makes a draft GitHub Release of what reusable-release.yml has prepared. It runs after the publish
  action, in a job with `contents: write`. A release that is published already is left as it is.

inputs:
  commit:
    description: The commit to tag when the draft is published, if the version has no tag yet
    required: true

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        tag=$(jq -r .tag dist/draft.json)
        # Between these marks a rerun writes anew. What a person has written around them stays.
        start='<!-- abipin -->' end='<!-- /abipin -->'
        ours=$(printf '%s\n' "$start" "$(cat dist/draft/notes.md)" "$end")
        if ! found=$(gh release view "$tag" --json isDraft,body 2>dist/draft/error); then
          grep -q 'release not found' dist/draft/error || { cat dist/draft/error >&2; exit 1; }
          gh release create "$tag" dist/draft/assets/* --draft --target "$COMMIT" --notes-file - \
            --title "$(jq -r .title dist/draft.json)" \
            --prerelease="$(jq .prerelease dist/draft.json)" <<<"$ours"
        elif [[ $(jq .isDraft <<<"$found") == true ]]; then
          body=$(jq -r .body <<<"$found")
          [[ $body == *"$start"*"$end"* ]] || body+=$'\n\n'$start$end
          gh release edit "$tag" --notes-file - <<<"${body%%"$start"*}$ours${body#*"$end"}"
          gh release upload "$tag" dist/draft/assets/* --clobber
        else
          echo "$tag is published on GitHub already, and is left as it is."
        fi
      env:
        COMMIT: ${{ inputs.commit }}
        GH_REPO: ${{ github.repository }}
        GH_TOKEN: ${{ github.token }}
