"""Where generated instructions go."""

from collections.abc import Sequence
from pathlib import Path

from abipin.channel.repodata import INSTRUCTIONS_FILE, Instructions, encode, read_instructions
from abipin.errors import AbipinError
from abipin.files import write_atomic


def instruction_paths(
    output: Path | None, subdirs: Sequence[str], repodata: Path | None
) -> dict[str, Path]:
    """By subdir, the file to write. `repodata` is the one that was read, if no channel was."""
    if repodata is not None:
        path = output or Path()
        path = path / INSTRUCTIONS_FILE if path.is_dir() else path
        if path.exists() and path.samefile(repodata):
            raise AbipinError(f"{path}: is the repodata itself", "give another --output")
        return {subdirs[0]: path}
    folder = output or Path(Path(INSTRUCTIONS_FILE).stem)
    if folder.suffix != ".json":
        return {subdir: folder / subdir / INSTRUCTIONS_FILE for subdir in subdirs}
    if len(subdirs) > 1:
        raise AbipinError(f"{folder}: one file holds one subdir", "give --subdir, or name a folder")
    return {subdirs[0]: folder}


def write_instructions(path: Path, instructions: Instructions) -> bool:
    """Write the file, and say whether it changed. In a channel, withdrawals are kept."""
    is_in_channel = path.name == INSTRUCTIONS_FILE and path.with_name("repodata.json").exists()
    if is_in_channel and path.is_file():
        from abipin.channel.index import kept_instructions  # slow to import

        stored = kept_instructions(path.parent, {})
        instructions = instructions | {key: stored[key] for key in ("remove", "revoke")}
    return write_atomic(path, encode(instructions))


def read_outputs(path: Path, subdirs: Sequence[str], *, others: bool) -> dict[str, Instructions]:
    """What `patch generate` wrote: one file, or a folder. `others` adds its other subdirs."""
    if not path.is_dir():
        if len(subdirs) > 1:
            raise AbipinError(
                f"{path}: one file holds one subdir", "give --subdir, or name a folder"
            )
        return {subdirs[0]: read_instructions(path)}
    present = [each.name for each in sorted(path.iterdir())] if others else []
    files = {subdir: path / subdir / INSTRUCTIONS_FILE for subdir in (*subdirs, *present)}
    found = {subdir: read_instructions(file) for subdir, file in files.items() if file.exists()}
    if not found:
        raise AbipinError(f"{path}: holds no SUBDIR/{INSTRUCTIONS_FILE}", "check the path")
    return found
