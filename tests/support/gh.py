"""A stand-in for GitHub's `gh release`. Each release is a folder in GH_RELEASES."""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path


def install(folder):
    """Put a `gh` in `folder`; returns the variables with which a script finds it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" "$@"\n')
    (folder / "gh").chmod(0o755)
    return {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", "GH_RELEASES": str(folder)}


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("group", choices=["release"])
    parser.add_argument("command", choices=["view", "create", "edit", "upload"])
    parser.add_argument("tag")
    parser.add_argument("assets", nargs="*", type=Path)
    for option in ("--json", "--target", "--title", "--prerelease"):
        parser.add_argument(option)
    parser.add_argument("--notes-file", type=argparse.FileType())
    parser.add_argument("--draft", action="store_true")
    parser.add_argument("--clobber", action="store_true")
    given = parser.parse_args()
    if not (os.environ.get("GH_TOKEN") and os.environ.get("GH_REPO")):
        sys.exit("To use GitHub CLI in a GitHub Actions workflow, set GH_TOKEN")
    folder = Path(os.environ["GH_RELEASES"], given.tag)
    record = folder / "release.json"
    if given.command == "create":
        (folder / "assets").mkdir(parents=True)
        release = {"isDraft": given.draft, "isPrerelease": given.prerelease == "true"}
        release |= {"name": given.title, "targetCommitish": given.target}
    elif record.exists():
        release = json.loads(record.read_text())
    else:
        sys.exit("release not found")
    if given.command == "view":
        print(json.dumps({key: release[key] for key in given.json.split(",")}))
    if given.notes_file:
        release["body"] = given.notes_file.read()
    for asset in given.assets:
        if (folder / "assets" / asset.name).exists() and not given.clobber:
            sys.exit(f"asset under the same name already exists: [{asset.name}]")
        shutil.copy(asset, folder / "assets")
    record.write_text(json.dumps(release))


if __name__ == "__main__":
    main()
