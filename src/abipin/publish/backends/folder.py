"""A destination in a folder: a conda channel, a simple index and their manifest."""

import html
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote, unquote

from abipin.channel.index import (
    index_channel,
    served_repodata,
    stored_instructions,
    unpatched_repodata,
)
from abipin.channel.repodata import Instructions, Repodata
from abipin.files import copy_atomic, sha256_of, write_atomic
from abipin.manifest import Entry, Manifest, Withdrawal, read_manifest, write_manifest
from abipin.manifest.served import ManifestContext
from abipin.packages.package import Package
from abipin.publish.backends.base import OwnedChannel, Target, channel_listing
from abipin.publish.outdir import OutputDir, StagedFile
from abipin.sources.indexes import files_on_page, version_of_file
from abipin.sources.pages import anchors_in, linked_filename

ABANDONED_AFTER_SECONDS = 3600


class FileManifestStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self, context: ManifestContext) -> Manifest:
        """The manifest in the folder; an empty one where there is none yet."""
        return read_manifest(self._path, context)

    def write(self, manifest: Manifest) -> None:
        """Replace the manifest in the folder."""
        write_manifest(self._path, manifest)


class FolderTarget(Target):
    def __init__(self, root: OutputDir, folder: Path) -> None:
        self._root = root
        self._folder = folder
        self.url = folder.resolve().as_uri()

    def hashes(self, entries: Sequence[Entry]) -> dict[str, str]:
        present = (entry for entry in entries if self._root.published_path(entry).exists())
        return {entry.key: self.read_back(entry) for entry in present}

    def store(self, file: StagedFile) -> None:
        path = self._root.published_path(file.entry)
        copy_atomic(file.path, path)
        for partial in path.parent.glob(".*.partial"):  # what killed runs left
            if time.time() - partial.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                partial.unlink()

    def is_damaged(self, entry: Entry) -> bool:
        return not StagedFile(entry, self._root.published_path(entry)).is_intact

    def read_back(self, entry: Entry) -> str:
        return sha256_of(self._root.published_path(entry))


class FolderChannel(FolderTarget, OwnedChannel):
    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        return channel_listing(self.url, names, platforms)

    def refresh(self, manifest: Manifest, restored: Withdrawal | None = None) -> None:
        index_channel(self._folder)

    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return unpatched_repodata(self._folder, self.only_listed)

    def locate(self, subdir: str, filename: str) -> Path:
        return self._folder / subdir / filename

    def live(self) -> dict[str, Repodata]:
        return served_repodata(self._folder)

    def instructions(self) -> dict[str, Instructions]:
        return stored_instructions(self._folder, self.only_listed)

    def put(self, path: str, text: bytes) -> None:
        write_atomic(self._folder / path, text)

    def serve(self, instructions: Mapping[str, Instructions]) -> bool:
        return index_channel(self._folder, instructions, self.only_listed)


class FolderIndex(FolderTarget):
    """PEP 503 pages with PEP 592's yanks, each beside its wheels and sdists."""

    def __init__(self, root: OutputDir, names: Sequence[str]) -> None:
        super().__init__(root, root.simple)
        self._names = names  # the provider's packages

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[Package]:
        paged = (name for name in names if (self._folder / name / "index.html").is_file())
        return [file for name in paged for file in files_on_page(f"{self.url}/{name}/", name)]

    def refresh(self, manifest: Manifest, restored: Withdrawal | None = None) -> None:
        """Add to the pages and set their yanks. A link that is there already is never dropped."""
        wheels = [
            entry
            for entry in manifest.entries
            if entry.kind != "conda" and self._root.published_path(entry).is_file()
        ]
        names = sorted({entry.name for entry in wheels})
        for name in {*names, *(each for each in self._names if (self._folder / each).is_dir())}:
            self._refresh_page(
                name, [each for each in wheels if each.name == name], manifest, restored
            )
        page = self._folder / "index.html"
        projects = {
            unquote(each["href"]).rstrip("/").rpartition("/")[2]: each for each in _anchors(page)
        }
        unlisted = [] if page.exists() else [p.name for p in self._folder.glob("*") if p.is_dir()]
        projects = {name: {"href": f"{quote(name)}/"} for name in (*names, *unlisted)} | projects
        write_atomic(page, _page("Simple index", projects))

    def _refresh_page(
        self, name: str, entries: Sequence[Entry], manifest: Manifest, restored: Withdrawal | None
    ) -> None:
        page = self._folder / name / "index.html"
        links = {linked_filename(each["href"]): each for each in _anchors(page)}
        # Without a page, a web server lists the folder itself.
        loose = [] if page.exists() else [path.name for path in page.parent.glob("[!.]*")]
        ours = {entry.filename: _wheel_link(entry) for entry in entries}
        links = {filename: {"href": quote(filename)} for filename in loose} | links | ours
        for filename, link in links.items():
            version = version_of_file(filename, name) or ""
            file = Package("wheel", name, version, filename)
            if withdrawal := manifest.withdrawal_of(file):
                link["data-yanked"] = withdrawal.reason
            elif restored and restored.covers(file):
                link.pop("data-yanked", None)
        write_atomic(page, _page(f"Links for {name}", links))


def _anchors(page: Path) -> list[dict[str, str]]:
    return anchors_in(page.read_bytes()) if page.is_file() else []


def _wheel_link(entry: Entry) -> dict[str, str]:
    attributes = {"href": f"{quote(entry.filename)}#sha256={entry.sha256}"}
    if entry.requires_python:
        attributes["data-requires-python"] = entry.requires_python
    return attributes


def _link(text: str, attributes: Mapping[str, str]) -> str:
    written = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<a {written}>{html.escape(text)}</a><br>"


def _page(title: str, links: Mapping[str, Mapping[str, str]]) -> str:
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en">',
        '<head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">',
        f"<title>{html.escape(title)}</title></head>",
        "<body>",
        *(_link(text, links[text]) for text in sorted(links)),
        "</body>",
        "</html>\n",
    ]
    return "\n".join(lines)
