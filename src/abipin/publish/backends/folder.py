"""A destination in a folder: a conda channel, a simple index and their manifest."""

import html
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from abipin.artifacts.indexes import wheels_on_page
from abipin.artifacts.listing import ListedFile
from abipin.channel.index import index_channel, stored_instructions, unpatched_repodata
from abipin.channel.repodata import Instructions, Repodata
from abipin.files import copy_atomic, sha256_of, write_atomic
from abipin.manifest import Entry, Manifest, read_manifest, write_manifest
from abipin.publish.backends.base import OwnedChannel, Target, channel_listing
from abipin.publish.outdir import OutputDir, StagedFile

ABANDONED_AFTER_SECONDS = 3600


class FileManifestStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Manifest:
        return read_manifest(self._path)

    def update(self, change: Callable[[Manifest], Manifest]) -> Manifest:
        manifest = change(self.read())
        write_manifest(self._path, manifest)
        return manifest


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
    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
        return channel_listing(self.url, names, platforms)

    def refresh(self, manifest: Manifest) -> None:
        index_channel(self._folder)

    def unpatched(self, platforms: Sequence[str]) -> dict[str, Repodata]:
        return unpatched_repodata(self._folder)

    def locate(self, subdir: str, filename: str) -> Path:
        return self._folder / subdir / filename

    def instructions(self) -> dict[str, Instructions]:
        return stored_instructions(self._folder)

    def serve(self, instructions: Mapping[str, Instructions]) -> bool:
        return index_channel(self._folder, instructions)


class FolderIndex(FolderTarget):
    """PEP 503 pages with PEP 592's yanks, each beside its wheels."""

    def __init__(self, root: OutputDir) -> None:
        super().__init__(root, root.simple)

    def listing(self, names: Sequence[str], platforms: Sequence[str]) -> list[ListedFile]:
        paged = (name for name in names if (self._folder / name / "index.html").is_file())
        return [file for name in paged for file in wheels_on_page(f"{self.url}/{name}/", name)]

    def refresh(self, manifest: Manifest) -> None:
        wheels = [
            entry
            for entry in manifest.entries
            if entry.kind == "wheel" and self._root.published_path(entry).is_file()
        ]
        names = sorted({entry.name for entry in wheels})
        for name in names:
            links = (_wheel_link(entry, manifest) for entry in wheels if entry.name == name)
            write_atomic(self._folder / name / "index.html", _page(f"Links for {name}", links))
        links = (_link(name, {"href": f"{quote(name)}/"}) for name in names)
        write_atomic(self._folder / "index.html", _page("Simple index", links))


def _wheel_link(entry: Entry, manifest: Manifest) -> str:
    attributes = {"href": f"{quote(entry.filename)}#sha256={entry.sha256}"}
    if entry.requires_python:
        attributes["data-requires-python"] = entry.requires_python
    if withdrawal := manifest.withdrawal_of(entry):
        attributes["data-yanked"] = withdrawal.reason
    return _link(entry.filename, attributes)


def _link(text: str, attributes: Mapping[str, str]) -> str:
    written = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<a {written}>{html.escape(text)}</a><br>"


def _page(title: str, links: Iterable[str]) -> str:
    lines = [
        "<!DOCTYPE html>",
        '<html lang="en">',
        '<head><meta charset="utf-8"><meta name="pypi:repository-version" content="1.0">',
        f"<title>{html.escape(title)}</title></head>",
        "<body>",
        *links,
        "</body>",
        "</html>\n",
    ]
    return "\n".join(lines)
