"""From a release's headers to its declarations, by way of the front end."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.headers.offer import HEADER, INCLUDE, HeaderFiles, header_texts
from abipin.contracts.types.model import Declared
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.packages.package import Artifact
from abipin.process import run_foreign
from abipin.sources.refs import PackageRef, Selection, list_files, nearest_file
from abipin.sources.split_packages import parts_of
from abipin.toolchain.conda import TOOL_CHANNEL
from abipin.toolchain.front_end import CLANG_SPECS, front_end

_VERSION = 4  # raise it when cached declarations are out of date
_TIMEOUT = 600


class Reading(msgspec.Struct, frozen=True):
    """What the front end made of a release's headers."""

    declared: dict[str, Declared]
    errors: dict[str, str]  # the first one of each header that does not parse
    bodiless: frozenset[str]  # the functions that no header defines, by symbol or template


def read_headers(files: HeaderFiles) -> Reading:
    """The declarations in a release's headers. Raises if the front end cannot be had, or fails."""
    key = cache_key(_VERSION, CLANG_SPECS, files.digest)
    try:
        return _cached(key)
    except LookupError:
        return cache_put("types", key, _read(files))


@lru_cache(maxsize=8)  # an audit asks for the same few again and again
def _cached(key: str) -> Reading:
    if known := cache_get("types", key, Reading):
        return known
    raise LookupError(key)


def _read(files: HeaderFiles) -> Reading:
    tools = front_end(files.platform)
    with scratch_folder() as folder:
        root = folder.resolve() / "package"
        _write(root, files.texts)
        _write(root.with_name("others"), header_texts(list(_third_packages(files))))
        includers, guessed = _includes(files.texts)
        headers = sorted(filter(HEADER.search, files.texts), key=lambda path: path.count("/"))
        job = {
            "root": str(root),
            "headers": headers,
            "outermost": [each for each in headers if each not in includers],
            "includers": includers,
            "exports": files.exports,
            "options": [
                *tools.options,
                *(f"-I{root / each}" for each in _include_folders(files.texts)),
                f"-isystem{root.with_name('others') / 'include'}",
                # After the standard headers, which a package's own time.h must not hide.
                *(f"-idirafter{root / each}" for each in guessed),
            ],
        }
        (folder / "job").write_bytes(msgspec.json.encode(job))
        child = Path(__file__).with_name("clang_child.py")
        done = run_foreign([tools.python, "-I", child, folder], timeout=_TIMEOUT)
        done.require("reading the headers")
        return msgspec.json.decode((folder / "read.json").read_bytes(), type=Reading)


def _write(root: Path, texts: Mapping[str, str]) -> None:
    for path, text in texts.items():
        if not (root / path).resolve().is_relative_to(root):
            raise AbipinError(f"the header {path} lies outside its package", "do not use it")
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text, encoding="utf-8")


def _third_packages(files: HeaderFiles) -> Iterator[Artifact]:
    """The packages whose headers these include, with their parts, where conda-forge has them."""
    selection = Selection(platform=files.platform, channels=(TOOL_CHANNEL,))
    for name, version in files.borrowed.items():
        ref = PackageRef("conda", name, version)
        if file := nearest_file(list(filter(ref.admits, list_files(ref, selection))), selection):
            yield file.fetch()
            yield from (each for each in parts_of(file, selection) if isinstance(each, Artifact))


def _include_folders(texts: Mapping[str, str]) -> list[str]:
    return sorted({found[0] for path in texts if (found := re.match(r"(.*?/)??include/", path))})


def _includes(texts: Mapping[str, str]) -> tuple[dict[str, list[str]], list[str]]:
    """For each header those that include it, and the further folders in which they find it."""
    by_name, roots = defaultdict(list), _include_folders(texts)
    for path in texts:
        by_name[posixpath.basename(path)].append(path)
    includers, folders = defaultdict(list), set()
    for path, text in texts.items():
        for name in INCLUDE.findall(text):
            bases = (posixpath.dirname(path), *roots)
            places = (posixpath.normpath(posixpath.join(each, name)) for each in bases)
            alike = (e for e in by_name[posixpath.basename(name)] if f"/{e}".endswith(f"/{name}"))
            if found := next((each for each in places if each in texts), None):
                includers[found].append(path)
            elif found := min(alike, key=len, default=None):
                includers[found].append(path)
                folders.add(found.removesuffix(name))
    return includers, sorted(folders)
