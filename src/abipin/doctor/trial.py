"""The environment that changes would give, made of links in a scratch folder."""

import os
import shutil
from collections.abc import Collection, Sequence
from pathlib import Path

from abipin.doctor.changes import Change
from abipin.doctor.environment import (
    NOT_ITS_OWN,
    SITE_FOLDERS,
    InstalledEnvironment,
    read_environment,
)
from abipin.doctor.staging import new_venv
from abipin.packages.installed import InstalledPackage


def changed_copy(
    environment: InstalledEnvironment, changes: Sequence[Change], prefix: Path
) -> InstalledEnvironment:
    """A copy of the environment with the changes made. Nothing may write to its files.

    As with a real installer, a package that goes takes with it the files that it shares.
    """
    gone = {str(place) for each in changes if each.old for place in _places(each.old).values()}
    if (environment.prefix / "conda-meta").is_dir():
        site = prefix / environment.site.relative_to(environment.prefix)
        trees = {environment.prefix: prefix}
        gone.update(str(environment.prefix / name) for name in NOT_ITS_OWN)
    else:
        site = new_venv(environment, prefix)
        trees = {each.site: site for each in environment.packages if each.site.name in SITE_FOLDERS}
    # The first to take a path keeps it, so the new packages go first.
    for new in filter(None, (each.new for each in changes)):
        for path, place in _places(new).items():
            _link(str(place), prefix / path[1:] if path.startswith("/") else site / path)
    for source, target in trees.items():
        _link_tree(str(source), target, gone)
    for package in environment.packages:
        for path in package.other_files if package.kind == "wheel" else ():
            if str(package.place_of(path)) not in gone:
                _link(str(package.place_of(path)), prefix / path[1:])
    return read_environment(prefix)


def _places(package: InstalledPackage) -> dict[str, Path]:
    """Where each of its files is, by its path. conda's record of it is one of them."""
    paths = [*package.site_files, *package.other_files]
    if package.record_name:
        paths.append(f"/conda-meta/{package.record_name}")
    return {path: package.place_of(path) for path in paths}


def _link_tree(source: str, target: Path, but: Collection[str]) -> None:
    with os.scandir(source) as entries:
        for entry in entries:
            if entry.path in but or entry.name == "__pycache__":
                continue
            if not entry.is_dir(follow_symlinks=False):
                _link(entry.path, target / entry.name)
            elif not (target / entry.name).is_symlink():
                _link_tree(entry.path, target / entry.name, but)


def _link(source: str, target: Path) -> None:
    if os.path.lexists(target) or not os.path.lexists(source):
        return
    if not target.parent.is_dir():
        target.parent.mkdir(parents=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):  # on another file system, or another user's
        shutil.copy2(source, target, follow_symlinks=False)
