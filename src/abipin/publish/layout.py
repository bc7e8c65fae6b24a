"""Where things are inside an output folder."""

from pathlib import Path

from abipin.config.destinations import DEFAULT_LABEL
from abipin.manifest import MANIFEST_FILE, Entry
from abipin.versions import version_or_none


def staging_folder(out: Path) -> Path:
    return out / "staging"


def channel_folder(out: Path) -> Path:
    return out / "channel"


def label_folder(out: Path) -> Path:
    """The channel of pre-releases. conda, unlike pip, would pick them for anyone."""
    return channel_folder(out) / "label" / DEFAULT_LABEL


def simple_folder(out: Path) -> Path:
    return out / "index" / "simple"


def manifest_file(out: Path) -> Path:
    return out / MANIFEST_FILE


def records_folder(out: Path, destination: str) -> Path:
    """What is kept here about a destination elsewhere."""
    return out / "destinations" / destination


def published_path(out: Path, entry: Entry) -> Path:
    if entry.kind == "conda":
        return (label_folder if is_prerelease(entry.version) else channel_folder)(out) / entry.key
    return simple_folder(out) / entry.name / entry.filename


def is_prerelease(version: object) -> bool:
    parsed = version_or_none(str(version))
    return parsed is not None and parsed.is_prerelease
