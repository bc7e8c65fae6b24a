"""Reading a package's Python source, once for both what it offers and what it takes."""

import ast
import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.python.bindings import bound_in, declared_global, has_star
from abipin.contracts.python.conditions import Evaluator, Imported
from abipin.contracts.python.flow import Flow
from abipin.contracts.python.model import Module, Use
from abipin.contracts.python.parsing import outlined, parsed
from abipin.contracts.python.reexports import traced
from abipin.packages.modules import is_a_test
from abipin.packages.package import LocalPackage

_WANTED = re.compile(r"[\w/]+\.pyi?|[^/]+\.pth|[^/]+\.(dist|egg)-info/entry_points\.txt")
_SCRIPT_SECTION = re.compile(r"^\[(?:console|gui)_scripts\]([^[]*(?:(?<!\n)\[[^[]*)*)", re.M)
_COMMAND = re.compile(r"= *([\w.]+) *: *(\w+)\s*$", re.M)  # one that names an extra is left out
# Each starts with plain text, which `re` finds many times faster than one of several.
_SETS_A_NAME = (
    re.compile(r"\.(?<!self\.)(\w++) = "),
    re.compile(r"setattr\([\w.]+, *['\"](\w+)"),
    re.compile(r"modules\[[^]\n]*?(\w+)['\"]\] *= "),
)
_SETS_ANY_NAME = (
    re.compile(r"setattr\(\s*(?:sys\.modules|\w*(?:mod|module|package|pkg),)"),
    re.compile(r"sys\.meta_path"),
    re.compile(r"\.__dict__(?<!self\.__dict__)(?:\.update\(|\[\w+\] = )"),
    re.compile(r"vars\([\w.]+\)(?:\.update|\[\w+\] = )"),
)


class Sources(msgspec.Struct):
    """What a package's Python source says, by module. Its tests are not read."""

    modules: dict[str, Module] = {}
    uses: dict[str, tuple[Use, ...]] = {}  # on import
    standard: dict[str, tuple[Use, ...]] = {}  # the same, of the standard library
    commands: dict[str, tuple[Use, ...]] = {}  # when one of the package's commands is started
    patched: set[str] = set()  # as in `Names`, like the next
    patches_any: bool = False
    raising: set[str] = set()  # the modules that raise on every way through them


class _File(NamedTuple):
    """What one module's source says, as in `Sources`."""

    module: Module
    uses: tuple[Use, ...]
    standard: tuple[Use, ...]
    started: tuple[Use, ...]
    raises: bool
    passed_on: dict[str, Imported]  # its variables that surely stand for something imported
    patched: set[str]
    patches_any: bool


def read_sources(package: LocalPackage, version: int) -> Sources:
    """Read a package's source, unless this `version` of the contract has read the same before."""
    return package.once(_cached_sources, version)


def _cached_sources(package: LocalPackage, version: int) -> Sources:
    if not any(map(_is_wanted, package.site_files)):
        return Sources()
    files, digest = dict(package.read_files(_is_wanted)), hashlib.sha256()
    for path, data in files.items():
        digest.update(b"%s %d %s" % (path.encode(), len(data), data))
    python = None if package.or_later else package.python
    key = cache_key(version, digest.hexdigest(), package.platform, python)
    if known := cache_get("python-sources", key, Sources):
        return known
    texts = {path: data.decode("utf-8-sig", "replace") for path, data in files.items()}
    return cache_put("python-sources", key, _read(texts, package.platform, python))


def _is_wanted(path: str) -> bool:
    return bool(_WANTED.fullmatch(path)) and not is_a_test(path)


def _read(texts: dict[str, str], platform: str, python: str | None) -> Sources:
    found, commands = Sources(patched=set(_hooked(texts))), _commands(texts)
    passed_on: dict[str, Imported] = {}
    for path, text in texts.items():
        if not path.endswith(".py"):
            continue
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        package = path.rpartition("/")[0].replace("/", ".")
        file = _read_file(text, package, platform, python, tuple(commands.get(name, ())))
        module = replace(file.module, is_package=name == package)
        found.modules[name] = _with_stub(module, texts.get(f"{path}i"), package)
        found.uses[name], found.standard[name] = file.uses, file.standard
        if name in commands:
            found.commands[name] = file.started
        if file.raises:
            found.raising.add(name)
        passed_on |= {f"{name}.{k}": v for k, v in file.passed_on.items()}
        found.patched |= file.patched
        found.patches_any |= file.patches_any
    for by_module in (found.uses, found.commands):
        for name, uses in by_module.items():
            by_module[name] = tuple(
                dict.fromkeys(e for use in uses for e in traced(use, passed_on))
            )
    return found


@lru_cache(maxsize=2048)  # most files are the same from one release to the next
def _read_file(
    text: str, package: str, platform: str, python: str | None, commands: tuple[str, ...]
) -> _File:
    module, flow, started = _read_module(text, package, Evaluator(platform, python), commands)
    unsure = declared_global(text)
    return _File(
        *(module, flow.on_import(), flow.standard(), started, flow.raises),
        passed_on={name: each for name, each in flow.imported().items() if name not in unsure},
        patched={name for each in _SETS_A_NAME for name in each.findall(text)},
        patches_any=any(each.search(text) for each in _SETS_ANY_NAME),
    )


def _read_module(
    text: str, package: str, evaluator: Evaluator, commands: Collection[str]
) -> tuple[Module, Flow, tuple[Use, ...]]:
    """What a module binds, its flow, and what its commands take.

    Bodies are parsed only if a function is called, or may read what a star import binds.
    """
    if (tree := outlined(text)) and not has_star(tree):
        flow, started = _followed(tree, package, evaluator, commands)
        if not flow.has_called:
            return bound_in(tree, text, package), flow, started
    tree, is_whole = parsed(text)
    module = bound_in(tree, text, package)
    flow, started = _followed(tree, package, evaluator, commands)
    return replace(module, is_open=module.is_open or not is_whole), flow, started


def _followed(
    tree: ast.Module, package: str, evaluator: Evaluator, commands: Collection[str]
) -> tuple[Flow, tuple[Use, ...]]:
    """A module's flow, and what it takes when its commands are started."""
    try:
        flow = Flow(tree, package, evaluator)
        return flow, tuple(use for each in commands for use in flow.on_call(each))
    except RecursionError:  # generated code may nest without end; its plain imports are left
        imports = [each for each in tree.body if isinstance(each, ast.Import | ast.ImportFrom)]
        return Flow(ast.Module([*imports], []), package, evaluator), ()


def _with_stub(module: Module, stub: str | None, package: str) -> Module:
    """The module with the names that its stub declares, if it may make names at run time."""
    if stub is None or not (module.is_open or module.stars):
        return module
    declared = bound_in(parsed(stub)[0], stub, package).names
    return replace(module, names=tuple(sorted({*module.names, *declared})))


def _commands(texts: dict[str, str]) -> dict[str, list[str]]:
    """By module, the functions that the package's commands start."""
    found = defaultdict(list)
    listings = (text for path, text in texts.items() if path.endswith("entry_points.txt"))
    for module, function in _COMMAND.findall(
        "\n".join(_SCRIPT_SECTION.findall("\n".join(listings)))
    ):
        found[module].append(function)
    return found


def _hooked(texts: dict[str, str]) -> Iterator[str]:
    """The words in the code that .pth files run, which may supply a name as Python starts."""
    for path, text in texts.items():
        if path.endswith(".pth"):
            for word in re.findall(r"\w+", text):
                code = texts.get(f"{word}.py") or texts.get(f"{word}/__init__.py") or word
                yield from re.findall(r"\w+", code)
