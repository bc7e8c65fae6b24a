"""Reading and supplying the version of a source that uses versioneer, which reads no variable."""

import configparser
import json
import re
from pathlib import Path

from packaging.version import Version

from abipin.config.load import MAX_CONFIG_BYTES, read_pyproject
from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.versions import version_or_none

_KEYWORD = re.compile(r'^\s*git_refnames = "(.*)"', re.M)  # which `git archive` fills in
_FROZEN = re.compile(r"version_json = '''\r?\n(.*)'''  # END VERSION_JSON", re.S)  # in an sdist
_FROZEN_FILE = """\
import json

version_json = '''
{}
'''  # END VERSION_JSON


def get_versions():
    return json.loads(version_json)
"""


def stated_versions(folder: Path) -> list[Version]:
    """The versions that an archive's tags or an sdist give the project in `folder`."""
    if not (found := _version_file(folder)):
        return []
    file, prefix = found
    text = read_text(file, MAX_CONFIG_BYTES) if file.is_file() else ""
    if frozen := _FROZEN.search(text):
        names = re.findall(r'"version": "([^"+]+)"', frozen[1])
    else:
        refs = "".join(_KEYWORD.findall(text))
        names = re.findall(rf"tag: {re.escape(prefix)}([^,)\s]+)", refs)
    return [version for version in map(version_or_none, names) if version]


def supply_version(folder: Path, version: Version) -> None:
    """Freeze `version` into versioneer's file in `folder`, as versioneer does for an sdist."""
    if not (found := _version_file(folder)):
        return
    file = found[0]
    if not file.is_file():
        return
    text = read_text(file, MAX_CONFIG_BYTES)
    if _KEYWORD.search(text) or _FROZEN.search(text):
        stated = {"version": str(version), "dirty": False}
        unknown = dict.fromkeys(("date", "error", "full-revisionid"))
        file.unlink()  # it may be a link
        file.write_text(_FROZEN_FILE.format(json.dumps(stated | unknown)), encoding="utf-8")


def _version_file(folder: Path) -> tuple[Path, str] | None:
    """versioneer's file and its tag prefix, if the project has its settings."""
    settings = read_pyproject(folder).get("tool", {}).get("versioneer") or _in_setup_cfg(folder)
    name = settings.get("versionfile_source")
    if not isinstance(name, str):
        return None
    file = folder / name
    if not file.parent.resolve().is_relative_to(folder.resolve()):
        return None
    return file, str(settings.get("tag_prefix", "")).strip("'\"")


def _in_setup_cfg(folder: Path) -> dict[str, str]:
    file, parser = folder / "setup.cfg", configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(file, MAX_CONFIG_BYTES) if file.is_file() else "")
    except configparser.Error as error:
        cause = str(error).splitlines()[0]
        raise AbipinError(f"{file}: not a valid setup.cfg ({cause})", "fix it") from None
    return dict(parser["versioneer"]) if "versioneer" in parser else {}
