"""Which of a package's files are modules, and under which names they are imported."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import accumulate

_EXTENSION = re.compile(r"(?P<stem>[\w/]+)(?:\.(?:cpython-|cp3|abi3)[\w-]*)?\.(?:so|pyd)")
_LIBRARY_NAME = re.compile(r"(^|/)lib\w+\.so$")
# Up to the last folder that cannot be a package, such as an egg. Only sys.path can lead there.
_OFF_THE_PATH = re.compile(r".*[^\w/][^/]*/")
_TESTS = re.compile(r"tests(?<![^./_]tests)(?![^./])")
_NOT_FOR_ALL_USERS = re.compile(
    r"(^|[._])(tests?|testing|conftest|examples?|samples?|demos?|docs?|benchmarks?|setup"
    r"|win|win32|windows|darwin|macos|osx)($|[._])"
)


def module_paths(site_files: Iterable[str], confirmed: Iterable[str] = ()) -> dict[str, str]:
    """Path to module name, of the files named as modules and those `confirmed` by contents."""
    return {path: _name_of(path) for path in (*confirmed, *filter(_is_surely_a_module, site_files))}


def by_name(paths: Mapping[str, str]) -> dict[str, str]:
    """Module name to path. Of two files with one name, it has the one in the usual place."""
    return dict(sorted({name: path for path, name in paths.items()}.items()))


def python_modules(site_files: Iterable[str]) -> tuple[str, ...]:
    """The names of the modules that these files have as Python source."""
    sources = (path for path in site_files if re.fullmatch(r"[\w/]+\.py", path))
    return tuple(sorted({_dotted(path.removesuffix(".py")) for path in sources}))


def may_be_a_module(path: str, *, in_site_packages: bool = True) -> bool:
    """Whether only the file's contents can tell that it is an extension module."""
    is_plain = in_site_packages and _is_surely_a_module(path)
    return not is_plain and bool(_EXTENSION.fullmatch(_OFF_THE_PATH.sub("", path).lstrip("/")))


def is_module(path: str, chunks: Iterable[bytes]) -> bool:
    """Whether a file has the entry point that Python looks for under its name."""
    name = _name_of(path).rpartition(".")[2]
    wanted, tail = [f"Py{kind}_{name}\0".encode() for kind in ("Init", "ModExport")], b""
    for chunk in chunks:
        if any(each in chunk or each in tail + chunk[:512] for each in wanted):
            return True
        tail = chunk[-512:]
    return False


def is_a_test(name: str) -> bool:
    """Whether a module's name or a path says that it is there for the package's own tests."""
    return bool(_TESTS.search(name))


def _is_surely_a_module(path: str) -> bool:
    """A damaged module may have lost its entry point, so a usual name is not looked behind."""
    return bool(_EXTENSION.fullmatch(path)) and not _LIBRARY_NAME.search(path)


def _name_of(path: str) -> str:
    match = _EXTENSION.fullmatch(_OFF_THE_PATH.sub("", path).lstrip("/"))
    return _dotted(match["stem"]) if match else path


def _dotted(stem: str) -> str:
    return stem.removesuffix("/__init__").replace("/", ".")


def is_private(module: str) -> bool:
    """Whether a part of a module's dotted name starts with an underscore."""
    return any(part.startswith("_") for part in module.split("."))


def absent_modules(error: str) -> list[str]:
    """The module, if any, that one of Python's errors says was not found."""
    return re.findall(r"No module named '([\w.]+)'", error)[:1]


def prefixes(dotted: str) -> list[str]:
    """`a`, `a.b` and `a.b.c`, for `a.b.c`."""
    return list(accumulate(dotted.split("."), "{}.{}".format))


def is_named_after(module: str, packages: Iterable[str]) -> bool:
    """Whether the name of one of the packages suggests that it holds the module."""
    wanted = _letters(module)
    return any(wanted in _letters(each) for each in packages)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def is_for_users(module: str) -> bool:
    """Whether a module is public, and by its name no test, example or part for one system."""
    return not (is_private(module) or _NOT_FOR_ALL_USERS.search(module))


def main_modules(package: str, modules: Collection[str]) -> list[str]:
    """What importing a package means: its outermost modules, or those that are named after it."""
    own = set(modules)
    outermost = [name for name in own if own.isdisjoint(prefixes(name)[:-1])]
    public = sorted(filter(is_for_users, outermost))
    named = [name for name in public if is_named_after(name, [package])]
    # Several modules in a namespace are each a part, as those of a package are.
    return named or [name for name in public if "." not in name or len(public) == 1]
