"""native-interop: a cimported type that C++ code using the real header does not accept."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import Cython

from abipin.cache import cache_get, cache_key, cache_put
from abipin.contracts.cython.declarations import Declarations, Declared
from abipin.contracts.cython.sources import is_cython_source
from abipin.errors import AbipinError, NotFoundError
from abipin.files import scratch_folder, write_atomic
from abipin.findings import Finding, unknown
from abipin.gates.candidate import GateInput
from abipin.packages import archives
from abipin.packages.package import Artifact
from abipin.packages.snapshot import Snapshot
from abipin.platforms import host_platform, host_python
from abipin.sources.refs import PackageRef, Selection, release_files
from abipin.text import some_of
from abipin.toolchain.compilers import (
    compile_cxx,
    cxx_identity,
    cythonize,
    every_error_options,
    find_cxx,
)
from abipin.toolchain.cross import find_cross_cxx, is_cross, python_options
from abipin.toolchain.headers import Headers, Which, cross_header_wheels, headers_for
from abipin.toolchain.pythons import find_python

RULE = "native-interop"
LACKING = "header-lacks"

# Raise this when a change here outdates cached results.
_GATE_VERSION = 3
_HEADER_SETS: tuple[Which, ...] = ("matching", "oldest", "newest")
_NOTHING_TO_TRY = f"{RULE} could not run: no module that [[interop]] names has a type in a .pxd."
_FIX = "Declare the type in a `cdef extern from` block, so that it is the header's own."


@dataclass(frozen=True)
class _Compiler:
    """The compiler for the candidate's platform, or this machine's where there is none."""

    command: tuple[str, ...]
    platform: str
    python: str

    @classmethod
    def of(cls, snapshot: Snapshot) -> "_Compiler":
        if is_cross(snapshot.platform):
            return cls(find_cross_cxx(snapshot.platform), snapshot.platform, snapshot.python)
        return cls(find_cxx(), host_platform(), host_python())

    @property
    def python_options(self) -> list[str]:
        if is_cross(self.platform):
            return python_options(self.python, self.platform)
        return [f"-I{find_python(self.python).include}"]

    def errors(
        self, source: Path, includes: Sequence[Path], options: Sequence[str] = ()
    ) -> dict[int, str]:
        """The first error of each line of `source`; under 0, one that lies anywhere else."""
        arguments = ["-fsyntax-only", *every_error_options(self.command), *options, str(source)]
        compiled = compile_cxx(arguments, includes, self.command)
        errors: dict[int, str] = {}
        pattern = r"^(.*?):(\d+):\d+: (?:fatal )?error: (.*?)\r?$"
        for file, line, message in re.findall(pattern, compiled.stderr, re.M):
            errors.setdefault(int(line) if Path(file).name == source.name else 0, message)
        if not compiled.ok and not errors:
            cause = f"the C++ compiler failed ({compiled.last_line})"
            raise AbipinError(cause, "check it, or set CXX")
        return errors


def check(candidate: GateInput) -> list[Finding]:
    """A finding for each cimported type that C++ does not take for the native header's."""
    project, version = candidate.project, candidate.version
    subjects = list(_subjects(candidate))
    if not subjects:
        fix = "Ship the .pxd files that declare them, or correct [[interop]]."
        return [unknown(None, _NOTHING_TO_TRY, fix)] if project.interop else []
    compiler = _Compiler.of(candidate.snapshot)
    wheels = [
        cross_header_wheels(project, version, which, compiler.platform) for which in _HEADER_SETS
    ]
    hashes = [[file.sha256 or file.url for file in files] for files in wheels]
    tools = (cxx_identity(compiler.command), compiler.platform, compiler.python, Cython.__version__)
    tried = [
        (module, header, [each.name for each in types], _constants(types))
        for module, header, types in subjects
    ]
    key = cache_key(_GATE_VERSION, _sources_digest(candidate), tried, hashes, tools)
    if (known := cache_get("interop", key, list[Finding])) is not None:
        return known
    headers = {
        which: headers_for(project, version, which, compiler.platform) for which in _HEADER_SETS
    }
    with scratch_folder() as folder, ThreadPoolExecutor(2) as pool:
        archives.unpack_site(_artifact(candidate).path, folder / "site", is_cython_source)
        trials = [
            _try(compiler, module, header, types, headers, folder)
            for module, header, types in subjects
        ]
        results = pool.map(lambda trial: [*trial], trials)  # generators: the pool does the work
        return cache_put("interop", key, [finding for result in results for finding in result])


def _sources_digest(candidate: GateInput) -> str:
    """A digest of all that the compilers get of it, which its other cells usually share."""
    key = cache_key(_GATE_VERSION, candidate.snapshot.sha256)
    if known := cache_get("interop", key, str):
        return known
    digests = _artifact(candidate).digests(is_cython_source)
    return cache_put("interop", key, cache_key(sorted(digests.items())))


def _constants(types: Sequence[Declared]) -> list[str]:
    return [name for each in types if each.declaration.header for name in each.declaration.members]


def _artifact(candidate: GateInput) -> Artifact:
    """The candidate's file, found again if only a snapshot, which has no .pxd text, was given."""
    if candidate.file:
        return candidate.file.fetch()
    snapshot = candidate.snapshot
    source = PackageRef(
        "pypi" if snapshot.filename.endswith(".whl") else "conda", snapshot.name, snapshot.version
    )
    try:
        listed = release_files(source, Selection(None, snapshot.platform, (), candidate.project))
    except NotFoundError:
        listed = []
    for file in listed:
        if file.sha256 == snapshot.sha256:
            return file.fetch()
    raise AbipinError(f"{snapshot.filename} is not published, so gate it and not its snapshot")


def _subjects(candidate: GateInput) -> Iterator[tuple[str, str, list[Declared]]]:
    """Each module to try, its header, and its enums, structs and handles."""
    declarations = Declarations(candidate.offer)
    for interop in candidate.project.interop:
        offered = {module: list(declarations.offered(module)) for module in interop.modules}
        for module, declared in offered.items():
            if (pxd := candidate.offer.pxds.get(module)) and pxd.error:
                raise AbipinError(f"{pxd.error}", "fix that file")
            types = [
                each
                for each in declared
                if (each.module == module or each.module not in offered)  # a shim adds nothing
                and each.declaration.kind in ("struct", "union", "enum", "typedef")
                and declarations.resolve(each.module, each.name).shape in ("{}", "{}*")
            ]
            if types:
                yield module, interop.header, types


def _try(
    compiler: _Compiler,
    module: str,
    header: str,
    types: list[Declared],
    headers: Mapping[Which, Headers],
    root: Path,
) -> Iterator[Finding]:
    folder = root / module
    folder.mkdir()
    site = root / "site"
    own_includes = sorted({path.parent for path in site.rglob("*.h*")})
    includes = {which: [*each.include_folders, *own_includes] for which, each in headers.items()}
    names = [each.name for each in types]
    constants = _constants(types)
    known = _known_to(compiler, header, names, constants, includes["matching"], folder)
    native = [name for name in names if name in known]
    if not native:
        raise AbipinError(f"{header} declares none of the types of {module}", "check [[interop]]")
    yield from _pass_types(compiler, module, header, native, [site, *includes["matching"]], folder)
    tried = {headers["matching"]}
    for which, other in headers.items():
        if other not in tried:
            tried.add(other)
            lacking = sorted(
                known - _known_to(compiler, header, names, constants, includes[which], folder)
            )
            if lacking:
                yield _lacking(module, f"The line's {which} {header} ({other.version})", lacking)


def _known_to(
    compiler: _Compiler,
    header: str,
    types: Sequence[str],
    constants: Sequence[str],
    includes: Sequence[Path],
    folder: Path,
) -> set[str]:
    """The names that the header declares: one to a line, and the compiler rejects the others."""
    lines = [f"typedef {name} abipin_type_{index};" for index, name in enumerate(types)]
    lines += [
        f"enum {{ abipin_constant_{index} = sizeof({name}) }};"
        for index, name in enumerate(constants)
    ]
    source = folder / "names.cpp"
    write_atomic(source, "\n".join([f"#include <{header}>", *lines, "abipin_undeclared last;", ""]))
    rejected = compiler.errors(source, includes)
    if problem := rejected.get(0) or rejected.get(1):
        raise AbipinError(f"{header} does not compile ({problem})", "check the line's headers")
    if len(lines) + 2 not in rejected:  # then the names after its last error were not looked at
        raise AbipinError("the C++ compiler stopped before the last error", "set CXX to g++")
    return {name for line, name in enumerate([*types, *constants], start=2) if line not in rejected}


def _pass_types(
    compiler: _Compiler,
    module: str,
    header: str,
    names: Sequence[str],
    includes: Sequence[Path],
    folder: Path,
) -> Iterator[Finding]:
    source = folder / "consumer.pyx"
    write_atomic(source, _consumer(module, header, names))
    translated = cythonize(source, includes[:1])
    if not translated.ok:
        cause = "Cython cannot translate a consumer that cimports it."
        yield Finding(
            RULE, "break", module, None, None, translated.last_line, cause, "Fix the .pxd."
        )
        return
    generated = source.with_suffix(".cpp")
    errors = compiler.errors(generated, includes, compiler.python_options)
    lines = ["", *generated.read_text("utf-8", "replace").split("\n")]
    for line, message in errors.items():
        if "No such file" in message or "file not found" in message:
            raise AbipinError(
                f"{module} lacks a header ({message})", "add it to the line's headers"
            )
        call = re.search(r"abipin_take_(\d+)", lines[line])
        symbol = names[int(call[1])] if call else None
        cause = f"C++ code that is declared with {header} does not accept what is cimported."
        yield Finding(RULE, "break", module, symbol, None, message, cause, _FIX)


def _consumer(module: str, header: str, names: Sequence[str]) -> str:
    """Cython that hands each type to C++ by pointer, since a value might be converted."""
    numbered = list(enumerate(names))
    return "\n".join(
        [
            f"cimport {module} as provider",
            f'cdef extern from "{header}":\n    """',
            *(f"    void abipin_take_{index}({name}*);" for index, name in numbered),
            '    """',
            *(f"    void abipin_take_{index}(provider.{name}*)" for index, name in numbered),
            "def hand_over(size_t address):",
            *(f"    abipin_take_{index}(<provider.{name}*>address)" for index, name in numbered),
            "",
        ]
    )


def _lacking(module: str, headers: str, names: Sequence[str]) -> Finding:
    return Finding(
        LACKING,
        "info",
        module,
        new=some_of(names, 5),
        cause=f"{headers} lacks {len(names)} of the names that the .pxd declares.",
        fix="A consumer that uses one of them has to build with headers that have it.",
    )
