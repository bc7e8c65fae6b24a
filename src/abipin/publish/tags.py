"""The releases that git knows of."""

import os
import shutil

from packaging.version import Version

from abipin.config.model import Project
from abipin.errors import NetworkError
from abipin.process import run
from abipin.publish.hosted import require_online
from abipin.versions import version_or_none

GIT_TIMEOUT_SECONDS = 120


def release_tags(project: Project) -> dict[Version, str]:
    """By version, the tags that fit the pattern. None for a project outside a git checkout."""
    before, _, after = project.tags.pattern.partition("{version}")
    found = {}
    for tag in _all_tags(project):
        if tag.startswith(before) and tag.endswith(after):
            version = version_or_none(tag.removeprefix(before).removesuffix(after))
            if version is not None and project.line_name_or_none(version):
                found[version] = tag
    return found


def _all_tags(project: Project) -> list[str]:
    repository = project.tags.repository
    if repository is None:
        listed = run(["git", "tag", "--list"], cwd=project.root) if shutil.which("git") else None
        return listed.stdout.split() if listed and listed.ok else []
    if (project.root / repository).exists():
        repository = str(project.root / repository)
    else:
        require_online(repository)
    listed = run(
        ["git", "ls-remote", "--tags", "--refs", "--", repository],
        env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
        timeout=GIT_TIMEOUT_SECONDS,
    )
    if not listed.ok:
        raise NetworkError(f"cannot list the tags of {repository}; check tags.repository")
    return [line.partition("refs/tags/")[2] for line in listed.stdout.splitlines()]
