"""Where things are inside an output folder."""

from pathlib import Path

from abipin.manifest import MANIFEST_FILE, Entry


def staging_folder(out: Path) -> Path:
    return out / "staging"


def channel_folder(out: Path) -> Path:
    return out / "channel"


def simple_folder(out: Path) -> Path:
    return out / "index" / "simple"


def manifest_file(out: Path) -> Path:
    return out / MANIFEST_FILE


def published_path(out: Path, entry: Entry) -> Path:
    if entry.kind == "conda":
        return channel_folder(out) / entry.key
    return simple_folder(out) / entry.name / entry.filename
