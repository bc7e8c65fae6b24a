"""A project's GitHub workflows, which call abipin's own at a pinned commit."""

import importlib.metadata
import importlib.resources
import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from abipin.config.destinations import Tags
from abipin.errors import AbipinError
from abipin.net.urls import local_path
from abipin.process import run

WORKFLOW_NAMES = ("release", "patches", "watch")
UNKNOWN_REPOSITORY = "OWNER/REPOSITORY"
UNKNOWN_REF = "COMMIT"

_REPOSITORY = r"[A-Za-z0-9][\w-]*/[\w.-]+?"
_ON_GITHUB = re.compile(rf"(?:^|[/@])github\.com[:/]({_REPOSITORY})(?:\.git)?/?$", re.A)


@dataclass(frozen=True)
class Place:
    """Where a project is in its repository, and how its releases are tagged."""

    folder: str = "."
    tag_pattern: str = Tags().pattern
    name: str = ""  # tells its workflows from those of the project at the top


TOP = Place()


@dataclass(frozen=True)
class WorkflowHome:
    """The repository on GitHub that holds abipin, and the commit or tag to call."""

    repository: str = UNKNOWN_REPOSITORY
    ref: str = UNKNOWN_REF

    @classmethod
    def parse(cls, text: str) -> "WorkflowHome":
        """The repository and the revision in text such as owner/repo@ref."""
        match = re.fullmatch(rf"({_REPOSITORY})@(\w[\w./+-]*)", text, re.A)
        if not match:
            raise AbipinError(
                f"'{text}' is not a repository with a commit or tag",
                f"write it like {UNKNOWN_REPOSITORY}@{UNKNOWN_REF}",
            )
        return cls(match[1], match[2])

    @property
    def placeholders(self) -> list[str]:
        """The words that the user has to replace."""
        return [
            each
            for each in (UNKNOWN_REPOSITORY, UNKNOWN_REF)
            if each in (self.repository, self.ref)
        ]

    def to_do(self, command: str) -> list[str]:
        """What the user has to do before a workflow can call abipin. `command` wrote it."""
        if not self.placeholders:
            return []
        meanings = {
            UNKNOWN_REPOSITORY: "a public GitHub repository that holds abipin, such as your fork",
            UNKNOWN_REF: "a commit or tag of abipin that is pushed there",
        }
        words = ", and ".join(f"{each} with {meanings[each]}" for each in self.placeholders)
        return [
            f"In each `uses:` line, replace {words}. "
            f"This does it for you: {command} --uses {self.repository}@{UNKNOWN_REF}"
        ]

    def filled_in(self, workflow: bytes) -> bytes:
        """A workflow that was written with placeholders, as it would be with this home."""
        named = workflow.replace(UNKNOWN_REPOSITORY.encode(), self.repository.encode())
        return named.replace(f"@{UNKNOWN_REF}".encode(), f"@{self.ref}".encode())


def workflow_text(name: str, home: WorkflowHome | None, source: str, place: Place = TOP) -> str:
    """One workflow. Without a `home` it is for abipin's own repository."""
    repository, at = (home.repository, f"@{home.ref}") if home else (".", "")
    prefix, _, suffix = place.tag_pattern.partition("{version}")
    values = {"repository": repository, "at": at}
    # The repository's variable is about the source of the project at its top.
    values["source"] = f"'{source}'" if place.name else f"vars.ABIPIN_SOURCE || '{source}'"
    values |= {"prefix": prefix, "suffix": suffix, "project": place.folder}
    values["in"] = f"{place.folder}/".removeprefix("./")
    values["of"] = f" {place.name}" if place.name else ""
    return filled_template(name, values)


def filled_template(name: str, values: dict[str, str]) -> str:
    """A workflow's template, with these values for its <<keys>>."""
    template = importlib.resources.files(__package__) / "templates" / f"{name}.yml"
    return re.sub(r"<<(\w+)>>", lambda key: values[key[1]], template.read_text(encoding="utf-8"))


def installed_home() -> WorkflowHome:
    """Where this abipin came from, as far as its installer has recorded that (PEP 610)."""
    try:
        recorded = importlib.metadata.distribution("abipin").read_text("direct_url.json")
    except importlib.metadata.PackageNotFoundError:
        recorded = None
    origin = json.loads(recorded or "{}")
    if "vcs_info" in origin:
        return _home_at(origin["url"], origin["vcs_info"]["commit_id"])
    # Any other folder may have moved on since it was installed.
    if origin.get("dir_info", {}).get("editable") and (folder := local_path(origin["url"])):
        return _checkout_home(folder)
    return WorkflowHome()


def _checkout_home(folder: Path) -> WorkflowHome:
    def git(*arguments: str) -> str:
        done = run(["git", *arguments], cwd=folder)
        return done.stdout.strip() if done.ok else ""

    if not (shutil.which("git") and (folder / ".git").exists()):
        return WorkflowHome()
    is_pushed = git("branch", "--remotes", "--list", "origin/*", "--contains", "HEAD")
    commit = git("rev-parse", "HEAD") if is_pushed else UNKNOWN_REF
    return _home_at(git("config", "remote.origin.url"), commit)


def _home_at(url: str, commit: str) -> WorkflowHome:
    match = _ON_GITHUB.search(url)
    return WorkflowHome(match[1], commit) if match else WorkflowHome()
