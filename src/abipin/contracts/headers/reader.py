"""From a release's headers to its declarations, by way of the front end."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.headers.code import Code, Origin, Piece
from abipin.contracts.headers.offer import HEADER, INCLUDE, WORD, HeaderFiles
from abipin.contracts.headers.requirements import Requirements
from abipin.contracts.types.model import Declared
from abipin.errors import AbipinError
from abipin.files import scratch_folder
from abipin.process import Command, run_foreign
from abipin.text import readable
from abipin.toolchain.front_end import CLANG_SPECS, as_compiled_on, front_end

_VERSION = 15  # raise it when cached declarations are out of date
_TIMEOUT = 600
_IF = re.compile(r"^[ \t]*#[ \t]*(?:if|elif|ifndef)\b(.*)", re.M)
_DEFINED = re.compile(r"defined[ (]*\w+")
_MAX_ROUNDS = 6  # of looking for missing includes, each of which may lead to more
# A macro without parameters that may be an expression.
_MACRO = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+((?:\\\n|[^\n;{}#])+)$", re.M)
_OF_WINDOWS = r"win(dows|base|sock2?|crypt|http)\.h"
_OF_UNIX = r"sys/(socket|mman|wait|uio|ioctl|select|resource)\.h|(netinet|arpa|linux)/\S+|dlfcn\.h"
_OF_MACOS = r"(CoreFoundation|Foundation|mach)/\S+"


class Reading(msgspec.Struct, frozen=True):
    """What the front end made of a release's headers."""

    declared: dict[str, Declared]
    errors: dict[str, str]  # the first one of each header that does not parse
    bodiless: frozenset[str]  # the functions that no header defines, by symbol or template
    origins: dict[str, Origin]  # of the declarations that are code
    includers: dict[str, list[str]]  # of each header
    aliases_in_use: frozenset[str]  # the keys of the typedefs that some declaration is spelt with
    switches: frozenset[str]  # the macros whose value an #if tests, or that a build may set


class _Answer(msgspec.Struct, frozen=True):
    """What the front end's process writes: the missing includes, or else the rest."""

    missing: list[str] = []
    declared: dict[str, Declared] = {}
    errors: dict[str, str] = {}
    bodiless: frozenset[str] = frozenset()
    pieces: list[Piece] = []


def is_of_another_system(include: str, platform: str) -> bool:
    """Whether a header that includes this was compiled into no consumer on the platform."""
    others = _OF_UNIX if platform.startswith("win") else _OF_WINDOWS
    return bool(re.fullmatch(f"{others}|{_OF_MACOS}", include, re.I))


def read_headers(files: HeaderFiles) -> Reading:
    """The declarations in a release's headers. Raises if the front end cannot be had, or fails."""
    source = files.source
    places = source and (source.file.location.rpartition("/")[0], source.channels)
    where = (source and source.toolkit, files.requires and places)
    key = cache_key(_VERSION, CLANG_SPECS, files.digest, where)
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
    texts = {path: as_compiled_on(files.platform, text) for path, text in files.texts.items()}
    includers, guessed = _includes(texts)
    answer = _parsed(files, texts, includers, guessed)
    code = Code(answer.pieces, texts)
    declared, origins = code.added_to(answer.declared)
    counts = Counter(word for text in texts.values() for word in WORD.findall(text))
    aliases = (key for key in declared if key.startswith("typedef "))
    in_use = frozenset(key for key in aliases if counts[re.split(r"[ :]", key)[-1]] > 1)
    tests = (_DEFINED.sub("", each) for text in texts.values() for each in _IF.findall(text))
    switches = frozenset(word for each in tests for word in WORD.findall(each))
    bodiless = answer.bodiless - code.defined
    return Reading(declared, answer.errors, bodiless, origins, dict(includers), in_use, switches)


def _parsed(
    files: HeaderFiles,
    texts: Mapping[str, str],
    includers: Mapping[str, list[str]],
    guessed: list[str],
) -> _Answer:
    """Run the front end, and again as long as it lacks includes that a requirement may have."""
    tools, requirements = front_end(files.platform), Requirements(files)
    headers = sorted(filter(HEADER.search, texts), key=lambda path: path.count("/"))
    vendored = _vendored(files, includers, guessed)
    headers = list(files.entries) or [each for each in headers if not each.startswith(vendored)]
    with scratch_folder() as folder:
        root = folder.resolve() / "package"
        _write(root, texts)
        included = {name for text in texts.values() for name in INCLUDE.findall(text)}
        looked_for = {each for each in included if is_of_another_system(each, files.platform)}
        job = {
            "root": str(root),
            "headers": headers,
            "outermost": [each for each in headers if each not in includers],
            "includers": includers,
            "exports": files.exports,
            "macros": _macros(texts),
        }
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            job["options"] = [
                *tools.options,
                *(f"-I{root / each}" for each in _include_folders(texts)),
                # After the standard headers, which a package's own time.h must not hide.
                *(f"-idirafter{root / each}" for each in guessed),
                *(f"-idirafter{each}" for each in requirements.folders),
            ]
            more = {"can_look": requirements.are_any and rounds_left > 0, "looked_for": looked_for}
            answer = _answer(tools.python, folder, job | more)
            if not answer.missing:
                break
            requirements.find(answer.missing)
            looked_for.update(answer.missing)
    return answer


def _vendored(
    files: HeaderFiles, includers: Mapping[str, list[str]], folders: list[str]
) -> tuple[str, ...]:
    """The folders that hold a copy of a header-only library. They are read only as included.

    Other headers include from such a folder, and it names nothing that the library exports.
    """
    if not (files.exports and folders):
        return ()
    promised = set(files.exports).difference(files.unpromised)
    names = {re.split(r"[^\w]", readable(each).rpartition(" for ")[2])[0] for each in promised}

    def is_vendored(folder: str) -> bool:
        inside = [path for path in files.texts if path.startswith(folder)]
        users = (user for path in inside for user in includers.get(path, ()))
        is_used = any(not user.startswith(folder) for user in users)
        return is_used and all(names.isdisjoint(WORD.findall(files.texts[e])) for e in inside)

    has_plain_names = promised and not any(each.startswith("?") for each in promised)
    return tuple(filter(is_vendored, folders)) if has_plain_names else ()


def _answer(python: Path, folder: Path, job: Mapping[str, object]) -> _Answer:
    (folder / "job").write_bytes(msgspec.json.encode(job))
    # Last on the path, where no module of this folder can hide one of Python's.
    start = "import runpy, sys; sys.path.append(sys.argv.pop()); runpy.run_module('clang_child')"
    command: Command = [python, "-IB", "-c", start, folder, Path(__file__).parent]
    run_foreign(command, timeout=_TIMEOUT).require("reading the headers")
    return msgspec.json.decode((folder / "read.json").read_bytes(), type=_Answer)


def _macros(texts: Mapping[str, str]) -> list[str]:
    """The macros whose value is worth asking for."""
    found = (each for text in texts.values() for each in _MACRO.findall(text))
    return sorted({name for name, value in found if value.count("(") == value.count(")")})


def _write(root: Path, texts: Mapping[str, str]) -> None:
    for path, text in texts.items():
        if not (root / path).resolve().is_relative_to(root):
            raise AbipinError(f"the header {path} lies outside its package", "do not use it")
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text.encode())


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
