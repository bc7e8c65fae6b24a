"""The keys of abipin.toml that say how packages are built and tried."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.config.schema import BadValue
from abipin.config.values import (
    PackageName,
    PipRequirement,
    PlatformName,
    PythonName,
    ReleaseVersion,
    matching,
)

_SELECTOR_WORDS = ("linux", "win", "osx", "unix", "x86_64", "aarch64", "arm64", "ppc64le")
_VERSIONS = r"(?:[\w.*,|<>=!~+ ]|\{major\}|\{minor\})+?"


class Spec(NamedTuple):
    """A conda requirement, and the platforms that it is for; empty for all."""

    text: str
    selector: str = ""

    @property
    def name(self) -> str:
        """The package that it requires."""
        return self.text.split()[0]

    def filled(self, major: object, minor: object) -> "Spec":
        """The spec with these in place of {major} and {minor}."""
        return Spec(self.text.format(major=major, minor=minor), self.selector)


def _spec(text: str) -> Spec:
    match = re.fullmatch(rf"(\w[\w.-]*(?: {_VERSIONS})?) *(?:# *\[([\w ]+)\])?", text)
    if not match:
        raise ValueError(f"'{text}' is not a conda spec; write it like name >=1.2  # [linux]")
    selector = match[2] or ""
    word = f"(not )?({'|'.join(_SELECTOR_WORDS)})"
    if selector and not re.fullmatch(f"{word}( (and|or) {word})*", selector):
        raise ValueError(f"'{selector}' is not a selector; combine {', '.join(_SELECTOR_WORDS)}")
    return Spec(match[1].strip(), selector)


CondaSpec = Annotated[Spec, _spec]
ModuleName = Annotated[str, matching(r"\w+(\.\w+)*", "a module", "write it like package.module")]
Variable = Annotated[str, matching(r"[A-Za-z_]\w*", "a variable", "write it like TOOLKIT_HOME")]
Sha256 = Annotated[str, matching(r"[0-9a-f]{64}", "a sha256", "give 64 hexadecimal digits")]
Maintainer = Annotated[
    str, matching(r"\w[\w-]*(/\w[\w.-]*)?", "a GitHub name", "write it like user or owner/team")
]


def _extra(text: str) -> str:
    if not (match := re.fullmatch(r"([\w.-]+)\[([\w.-]+)\]", text)):
        raise ValueError(f"'{text}' is not a package with one extra; write it like name[extra]")
    return extra_key(match[1], match[2])


def extra_key(package: str, extra: str) -> str:
    """How `build.conda_extras` names an extra."""
    return f"{canonicalize_name(package)}[{canonicalize_name(extra)}]"


Extra = Annotated[str, _extra]
RelativePath = Annotated[
    str,
    matching(r"(?!.*\.\.)[\w.{][\w./{}-]*", "a path below the source", "write it like folder/name"),
]


@dataclass(frozen=True)
class Building:
    """How the packages of all lines are built."""

    summary: str = ""  # the conda packages' summary
    homepage: str = ""  # the conda packages' homepage
    # GitHub users or teams, for the source recipes' `recipe-maintainers`.
    maintainers: tuple[Maintainer, ...] = ()
    source_url: str | None = None  # the URL of a release's tarball, with `{version}` in it
    # Each package's folder in the source. By default, and before a split, it is the top. A line's
    # `sources` override it.
    folders: Mapping[PackageName, RelativePath] = field(default_factory=dict)
    # Whether a build from source stages and publishes an sdist. The built-in project says `false`.
    sdist: bool = True
    # Requirements that conda knows by another name, as `{ torch = "pytorch" }`.
    conda_names: Mapping[PackageName, PackageName] = field(default_factory=dict)
    # The conda specs that stand for a requirement's extra, as `{ "cuda-toolkit[nvrtc]" =
    # ["cuda-nvrtc"] }`. `[]` says that conda needs nothing more. A requirement with an extra that
    # is not listed exits 2.
    conda_extras: Mapping[Extra, tuple[CondaSpec, ...]] = field(default_factory=dict)
    # The conda specs that replace a requirement in a `noarch` package, which requires everywhere
    # what any Python or platform needs. Name a stand-in, as `{ pywin32 = ["pywin32-on-windows"] }`,
    # or shut out whoever needs it, with `["__unix"]` or `["python >=3.9"]`.
    noarch_specs: Mapping[PackageName, tuple[CondaSpec, ...]] = field(default_factory=dict)
    # The variables that tell a source build where the toolkit is.
    toolkit_variables: tuple[Variable, ...] = ()
    # A wheel that is numbered like the provider, and pins the toolkit's wheels that are not.
    # `cuda-toolkit` 13.3.1 pins `nvidia-cufile` 1.18.1.
    toolkit_metapackage: PackageName | None = None
    # By platform, the toolkit's folder in a conda prefix; by default the prefix itself.
    toolkit_folders: Mapping[PlatformName, RelativePath] = field(default_factory=dict)
    # Options for `delvewheel repair`. Without them, the source's repair command stays.
    windows_repair_options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Recipe:
    """One line's conda recipes."""

    # The version that the files in `recipe/N/` build. Without it the line has no such files. Until
    # its sha256 is recorded, the source recipes build the newest version that has one.
    version: ReleaseVersion | None = None
    # The modules that the recipe's tests import, if the release has them. By default, its public
    # extension modules, or a pure package's top-level modules.
    imports: tuple[ModuleName, ...] = ()
    # The modules that the tests cimport, if they have a `.pxd` file; by default as for `imports`.
    cimports: tuple[ModuleName, ...] = ()
    # The licence's path in the source; `{folder}` is the package's folder.
    license_file: RelativePath | None = None
    # The wheels that a source build needs beyond the line's `headers`, where its platform has them.
    # The gate compares their headers too.
    toolkit_wheels: tuple[PackageName, ...] = ()
    build: tuple[CondaSpec, ...] = ()  # conda specs for the source recipe's `build`
    # Conda specs for the source recipe's `host`.
    host: tuple[CondaSpec, ...] = (Spec("cython"), Spec("setuptools"))
    # Conda specs that the package of binaries requires beside its wheel's requirements.
    run: tuple[CondaSpec, ...] = ()
    constrains: tuple[CondaSpec, ...] = ()  # conda specs for its `run_constraints`
    # The packages whose `run_exports` the source recipe ignores.
    ignore_run_exports: tuple[CondaSpec, ...] = ()
    # As `host`, for the metapackage.
    metapackage_host: tuple[CondaSpec, ...] = (Spec("setuptools"),)
    metapackage_run: tuple[CondaSpec, ...] = ()  # as `run`, for the metapackage

    def for_release(self, version: Version) -> "Recipe":
        """The recipe with the release's numbers filled into its specs."""
        return self.filled(version.major, version.minor)

    def filled(self, major: object, minor: object) -> "Recipe":
        """The recipe with these in place of {major} and {minor} in its specs."""
        filled: dict[str, Any] = {
            key: tuple(spec.filled(major, minor) for spec in specs)
            for key, specs in self.specs.items()
        }
        return replace(self, **filled)

    @property
    def specs(self) -> dict[str, tuple[Spec, ...]]:
        """By key, each list of conda specs."""
        keys = ("build", "host", "run", "constrains", "ignore_run_exports")
        return {key: getattr(self, key) for key in (*keys, "metapackage_host", "metapackage_run")}


@dataclass(frozen=True)
class SmokeTest:
    """One real use of the installed package, which needs no device."""

    code: str  # Python code that uses the package, and fails by raising
    # Globs of library files. The code has to load one, and none from outside its environment.
    libraries: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            compile(self.code, "smoke_test.code", "exec")
        except (SyntaxError, ValueError) as error:
            raise BadValue(("code",), f"is not Python ({error}); correct it") from None


@dataclass(frozen=True)
class PublishedConsumer:
    """A published consumer that each release of a line is checked against."""

    ref: str  # the consumer, such as `pypi:NAME==VERSION`
    # The release that it was built against. It has to fit each release in that one's promise.
    built_against: ReleaseVersion


@dataclass(frozen=True)
class ReleaseRecord:
    """What is known of one version. `abipin bump` writes it."""

    build_number: int = 0  # the conda packages' build number; `bump --build-number` sets it
    sha256: Sha256 | None = None  # the source tarball's hash
    license: str | None = None  # the licence, as an SPDX expression
    license_files: tuple[RelativePath, ...] = ()  # the licence files, below a wheel's `.dist-info`
    # By package, its requirements.
    requires: Mapping[PackageName, tuple[PipRequirement, ...]] = field(default_factory=dict)
    requires_python: str | None = None  # the Pythons that it admits
    # Where its tarball has a package, if that is not where the line says.
    folders: Mapping[PackageName, RelativePath] = field(default_factory=dict)
    # By package, the limits that its tarball sets on what the source recipe builds with.
    build_requires: Mapping[PackageName, tuple[PipRequirement, ...]] = field(default_factory=dict)
    # By platform, the Pythons that its wheels fill.
    cells: Mapping[PlatformName, tuple[PythonName, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.build_number < 0:
            raise BadValue(("build_number",), "is negative; count from 0")
