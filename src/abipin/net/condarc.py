"""The user's conda settings, found and merged as conda does it."""

import functools
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from abipin.errors import FileError
from abipin.files import read_text
from abipin.net.once import environment_key

MAX_SETTINGS_BYTES = 1 << 20
_NAMES = (".condarc", "condarc", "condarc.d")
_ALIASES = {"verify_ssl": "ssl_verify", "client_cert": "client_ssl_cert"}
_ALIASES |= {"client_cert_key": "client_ssl_cert_key"}
_FINAL = re.compile(r"^(\w+):.*#!final\b", re.M)  # a key that no later file may change
_FROM_VARIABLES = ("channel_alias", "ssl_verify", "client_ssl_cert", "client_ssl_cert_key")


@dataclass(frozen=True)
class CondaSettings:
    """The keys of .condarc that abipin follows."""

    channel_alias: str = ""
    custom_channels: dict[str, str] = field(default_factory=dict)
    custom_multichannels: dict[str, list[str]] = field(default_factory=dict)
    default_channels: list[str] = field(default_factory=list)
    mirrored_channels: dict[str, list[str]] = field(default_factory=dict)  # mamba's
    proxy_servers: dict[str, str | None] = field(default_factory=dict)
    ssl_verify: str | bool = True
    client_ssl_cert: str = ""
    client_ssl_cert_key: str = ""


_KEYS = frozenset(CondaSettings.__dataclass_fields__)


def conda_settings() -> CondaSettings:
    """Every file of the search path, under the CONDA_* variables, with variables expanded."""
    return _conda_settings(environment_key())


@functools.lru_cache(maxsize=1)
def _conda_settings(environment: object) -> CondaSettings:
    values = _merged_files()
    for key in _FROM_VARIABLES:
        if value := os.environ.get(f"CONDA_{key.upper()}"):
            values[key] = value
    return CondaSettings(**{key: _expanded(value) for key, value in values.items()})


def _merged_files() -> dict[str, Any]:
    values: dict[str, Any] = {}
    final: set[str] = set()
    for file in dict.fromkeys(_files()):
        text = read_text(file, MAX_SETTINGS_BYTES)
        for key, value in _values_in(text, file).items():
            if key not in final:
                values[key] = _merged(values.get(key), value)
        final.update(_FINAL.findall(text))
    return values


def _values_in(text: str, file: Path) -> dict[str, Any]:
    import yaml

    try:
        document = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:  # whose own message would quote a line, and its password
        mark, fix = getattr(error, "problem_mark", None), "check its quotes, colons and indent"
        raise FileError(file, mark and mark.line + 1, "not valid YAML", fix) from None
    if not isinstance(document, dict):
        raise FileError(file, None, "not a YAML mapping", "write it as KEY: VALUE lines")
    given = ((_ALIASES.get(key, key), value) for key, value in document.items())
    values = {key: value for key, value in given if key in _KEYS and value is not None}
    try:
        msgspec.convert(values, CondaSettings)
    except msgspec.ValidationError as error:
        raise FileError(file, None, str(error), "write it as conda documents it") from None
    return values


def _merged(weaker: Any, stronger: Any) -> Any:
    if isinstance(weaker, dict):
        return weaker | {key: _merged(weaker.get(key), each) for key, each in stronger.items()}
    return list(dict.fromkeys([*stronger, *weaker])) if isinstance(weaker, list) else stronger


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_expanded, value))
    return os.path.expandvars(value) if isinstance(value, str) else value


def _files() -> Iterator[Path]:
    for path in _search_path():
        if os.path.isdir(path):  # noqa: PTH112 (Path raises below a folder that is closed to us)
            yield from sorted(each for each in path.glob("*") if each.suffix in (".yml", ".yaml"))
        elif os.path.isfile(path):  # noqa: PTH113
            yield path


def _search_path() -> Iterator[Path]:
    """conda's SEARCH_PATH, weakest first, and the files that only mamba has."""
    home, env = Path.home(), os.environ
    is_windows = sys.platform == "win32"
    system = ["C:/ProgramData/conda"] if is_windows else ["/etc/conda", "/var/lib/conda"]
    # conda knows its own root, and its shell hook exports the program's path below it.
    root = env.get("CONDA_ROOT") or (env.get("CONDA_EXE") and Path(env["CONDA_EXE"]).parent.parent)
    xdg = env.get("XDG_CONFIG_HOME") and Path(env["XDG_CONFIG_HOME"], "conda")
    folders = (*system, root or env.get("MAMBA_ROOT_PREFIX"), xdg, home / ".config/conda")
    for folder in filter(None, (*folders, home / ".conda")):
        yield from (Path(folder, name) for name in _NAMES)
    yield from (home / ".condarc", home / ".mambarc")
    if prefix := env.get("CONDA_PREFIX"):
        yield from (Path(prefix, name) for name in _NAMES)
    yield from (Path(env[name]).expanduser() for name in ("CONDARC", "MAMBARC") if env.get(name))
