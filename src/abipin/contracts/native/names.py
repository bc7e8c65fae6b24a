"""What the names of libraries and symbols tell."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from abipin.manifest import Kind

# The patterns are compiled on use, which spares every other command a twentieth of a second.
# What no package provides: the C library, the drivers, and Windows' and macOS' own libraries.
_OF_THE_SYSTEM = (
    r"ld(-linux[\w-]*|64|-musl-\w+)\.so.*|libc\.musl-.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)"
    r"\.so(\.\d)?|lib(nsl|crypt|cuda|nvcuvid|nvidia-\w+)\.so\.1|/usr/lib/.*|/System/.*"
    r"|(api|ext)-ms-.*|(kernel32|kernelbase|ntdll|user32|gdi32|gdiplus|advapi32|shell32|shlwapi"
    r"|ole32|oleaut32|comdlg32|comctl32|ws2_32|wsock32|mswsock|iphlpapi|dnsapi|netapi32|winhttp"
    r"|wininet|wldap32|crypt32|bcrypt|bcryptprimitives|ncrypt|secur32|rpcrt4|psapi|dbghelp|userenv"
    r"|version|winmm|imm32|mpr|setupapi|cfgmgr32|powrprof|pdh|propsys|normaliz|uxtheme|dwmapi"
    r"|dwrite|dxgi|d3d\d+|opengl32|glu32|odbc32|msvcrt|ucrtbase|nvcuda|nvml)\.dll"
)
# What a wheel may take for granted besides. In conda, packages provide these.
_EXPECTED_BY_WHEELS = (
    r"lib(stdc\+\+|gcc_s|atomic|z|expat|X11|Xext|Xrender|ICE|SM|GL|EGL|GLX|OpenGL|GLU"
    r"|g(lib|object|thread)-2\.0|python3[\w.]*)\.so[\d.]*"
    r"|(python3\w*|vcruntime140\w*|msvcp140\w*|vcomp140|concrt140)\.dll"
)
# manylinux does not allow it, but many wheels count on the system to have it.
_USUALLY_INSTALLED = "libgomp.so"
# These give each of their symbols a version, so a symbol without one is not theirs.
_ALL_VERSIONED = (
    r"ld(-linux[\w-]*|64)\.so.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|stdc\+\+|gcc_s|gomp)"
    r"\.so\.\d|/usr/lib/.*|/System/.*"
)
# What binaries use without linking to its library, because the program has always loaded that.
_OF_THE_RUNTIME = (
    r"_?Py[A-Z_]|(pthread|clock|sem|shm|timer|omp|GOMP|_Unwind|__cxa|__gxx|__stack_chk|__tls)_"
    r"|dl(open|sym|close|error|addr)$|_Z(T[VIS]|Z|GVZ?)?N?K?(S[tasiod]|9__gnu_cxx|10__cxxabiv1)|_Z[nd][wal]"
    r"|(__)?(a?(sin|cos|tan)h?|sincos|atan2|exp(2|10|m1)?|log(2|10|1p)?|pow|sqrt|cbrt|hypot|floor|ceil"
    r"|trunc|l*round|l*rint|fm(od|in|ax|a)|erfc?|[lt]gamma|nextafter|c(abs|exp|pow|sqrt))[fl]?"
    r"(_finite)?$"
)
# Linkers and the C library's start-up files export these from any binary.
_OF_THE_LINKER = frozenset(
    [
        "_init",
        "_fini",
        "_end",
        "_edata",
        "__bss_start",
        "__bss_start__",
        "__bss_end__",
        "_bss_end__",
        "__end__",
        "_start",
        "__data_start",
        "data_start",
        "_IO_stdin_used",
        "__libc_csu_init",
        "__libc_csu_fini",
    ]
)
_ENDING = r"([-_.]\d+)*(\.so(\..*)?|\.dylib|\.dll)$"
_RENAMED = r"-[0-9a-f]{8}(-[0-9a-f]{8})*\.|-[0-9a-f]{32}\.dll$"
_ITANIUM = r"_Z(?:T[VISTC]|GV|Thn\d+_)?(?:N[KVrRO]*)?(\d+)"
_MSVC = r"\?.*?(\w+)@@"
_FIRST_WORD = r"[A-Z]+(?=[A-Z][a-z])|[A-Za-z][a-z0-9]+|[A-Z0-9]+"
_SHORTEST_TELLING_NAME = 3
# With fewer exports, a library does not show how it names them.
_TELLING_EXPORTS = 20


@lru_cache(maxsize=4096)
def is_given(library: str, kind: Kind) -> bool:
    """Whether a package of this kind gets the library from the system."""
    lists = (_OF_THE_SYSTEM, _EXPECTED_BY_WHEELS) if kind == "wheel" else (_OF_THE_SYSTEM,)
    return any(re.fullmatch(each, library) for each in lists)


def is_usually_installed(library: str) -> bool:
    """Whether a wheel may take a library from the system, or else from another wheel."""
    return library.startswith(_USUALLY_INSTALLED)


def is_of_the_system(library: str) -> bool:
    """Whether a wheel may expect the system to have the library."""
    return is_given(library, "wheel") or is_usually_installed(library)


def has_only_versioned_symbols(library: str) -> bool:
    """Whether it is a runtime library that gives each symbol a version."""
    return bool(re.fullmatch(_ALL_VERSIONED, library))


def is_of_the_runtime(symbol: str) -> bool:
    """Whether every program has the symbol, without linking to a library for it."""
    return bool(re.match(_OF_THE_RUNTIME, symbol))


def is_the_linkers(symbol: str) -> bool:
    """Whether the linker made the symbol, and not the binary's source."""
    return symbol in _OF_THE_LINKER


def is_renamed(library: str) -> bool:
    """Whether auditwheel or delvewheel put a hash in its name, to keep it private."""
    return bool(re.search(_RENAMED, library))


@lru_cache(maxsize=4096)
def stem(library: str) -> str:
    """A library's name without `lib`, its ending and its version: `tiff` for libtiff.so.5."""
    return re.sub(_ENDING, "", library).removeprefix("lib").lower()


def is_named_after(package: str, library: str) -> bool:
    """Whether a word of the package's name, or all of it, is the library's stem."""
    name = package.lower().replace("_", "-")
    words = {word.removeprefix("lib") for word in (name, *name.split("-"))}
    return stem(library).replace("_", "-") in words


def family(symbol: str) -> str:
    """A symbol's outermost namespace, or for C the first word of its name."""
    if mangled := re.match(_ITANIUM, symbol):
        symbol = symbol[mangled.end() :][: int(mangled[1][:4])]
    elif mangled := re.match(_MSVC, symbol):
        symbol = mangled[1]
    word = re.search(_FIRST_WORD, symbol)
    return word[0].lower() if word else ""


def is_unlike(symbol: str, families: Collection[str], exports: int) -> bool:
    """Whether libraries with so many exports, of these families, show a symbol to be another's."""
    return exports >= _TELLING_EXPORTS and family(symbol) not in families


def points_to(symbol: str, libraries: Iterable[str]) -> bool:
    """Whether the symbol is named after one of the libraries, as png_read_row is."""
    word = family(symbol).rstrip("0123456789")
    stems = (stem(each).rstrip("0123456789") for each in libraries)
    return len(word) >= _SHORTEST_TELLING_NAME and word in stems
