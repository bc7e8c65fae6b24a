"""What abipin.toml says."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from abipin.config.building import Building, PublishedConsumer, Recipe, ReleaseRecord, SmokeTest
from abipin.config.destinations import DestinationName, DestinationSettings, Tags
from abipin.config.schema import BadValue, KeyPath
from abipin.config.sources import SourceSettings
from abipin.config.values import (
    FloorAndCap,
    LineName,
    PackageName,
    PipRequirement,
    PlatformName,
    PythonName,
    Reason,
    ReleaseVersion,
    RuleId,
    VersionSpecifier,
)
from abipin.errors import AbipinError
from abipin.versions import reaches, version_or_none

CONFIG_NAME = "abipin.toml"
SCHEMA = 1


@dataclass(frozen=True)
class Undeclared:
    """What some releases cannot be used without, though their wheels do not require it. abipin
    installs it to read and try them. Their conda packages require it, and the summary tells pip's
    users.
    """

    requirement: PipRequirement  # a pip requirement
    versions: VersionSpecifier  # the releases that need it, as a range


@dataclass(frozen=True)
class Provider:
    """The package that the project releases."""

    name: PackageName  # the package that consumers require
    # The package that holds the binaries once `name` is a metapackage.
    binaries: PackageName | None = None
    # Where conda dependencies and `conda:` refs come from.
    channels: tuple[str, ...] = ("conda-forge",)
    # Pip requirements that are installed only so that abipin can import each of its modules.
    import_requirements: tuple[PipRequirement, ...] = ()
    # Globs of modules that are neither imported nor compared.
    ignored_modules: tuple[str, ...] = ("*.tests.*",)
    # Globs of dotted Python names that are private, even without a leading underscore.
    ignored_names: tuple[str, ...] = ()
    import_timeout: int = 60  # the seconds that one import may take
    # Whether its source builds a single, pure-Python wheel. Its conda package is then `noarch`.
    pure: bool = False
    # Whether its machine code may be decoded, to read it as a consumer of others. The built-in
    # project says `false`.
    decode: bool = True
    undeclared: tuple[Undeclared, ...] = ()  # requirements that some releases' wheels leave out
    snapshots: tuple[str, ...] = ()  # folders or URLs that hold its published snapshots

    def __post_init__(self) -> None:
        if self.import_timeout < 1:
            raise BadValue(("import_timeout",), "is not positive; give it in seconds")

    @property
    def names(self) -> tuple[str, ...]:
        """Its own name, and then that of the package of binaries if it has one."""
        return (self.name, self.binaries) if self.binaries else (self.name,)

    def undeclared_by(self, version: str) -> list[str]:
        """The requirements that a release has, though its wheel does not say so."""
        parsed = version_or_none(version)
        return [each.requirement for each in self.undeclared if parsed and parsed in each.versions]

    def ignores(self, module: str) -> bool:
        """Whether a module is among `ignored_modules`, where `*.tests.*` covers `tests` itself."""
        names = (module, f"{module}.")
        return any(fnmatchcase(name, glob) for glob in self.ignored_modules for name in names)

    def ignores_name(self, dotted: str) -> bool:
        """Whether a Python name is among `ignored_names`."""
        return any(fnmatchcase(dotted, glob) for glob in self.ignored_names)


@dataclass(frozen=True)
class Interop:
    """Modules whose cimported types must be those of a native header."""

    modules: tuple[str, ...]  # the modules; one that a release does not ship is passed over
    header: str  # the header, as an `#include` names it


@dataclass(frozen=True)
class Line:
    """The releases that share their leading version numbers, as in `[lines.12]` or `[lines."0.7"]`.
    No promise reaches beyond its line.
    """

    # The Pythons that its releases may have, such as "3.12" and "3.14t".
    pythons: tuple[PythonName, ...] = ()
    # The platforms that its releases may have, by conda's names.
    platforms: tuple[PlatformName, ...] = ("linux-64",)
    # Its first release. No earlier one is a baseline, and no later one passes the gate without a
    # baseline.
    first: ReleaseVersion | None = None
    # From this version on, `provider.name` is a metapackage beside `provider.binaries`.
    split_at: ReleaseVersion | None = None
    # Releases that do not work, each with the reason. They are refused, and are no baseline.
    broken: Mapping[ReleaseVersion, Reason] = field(default_factory=dict)
    # By glob, the only matching library names that a binary may hold, as `{ "libnvrtc.so*" =
    # ["libnvrtc.so.12"] }`.
    sonames: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Wheels whose `include/` folders hold the native headers. The gate compares them between minor
    # versions.
    headers: tuple[PackageName, ...] = ()
    # Requirements that give pip's users the libraries of the smoke test. They are part of the
    # printed pip command.
    library_wheels: tuple[PipRequirement, ...] = ()
    # Conda packages that a trial without `--to` solves for and does not install. The libraries of
    # `library_wheels` take their place.
    large_requirements: tuple[PackageName, ...] = ()
    # The test consumer's pin in the patch rehearsal, as `>=1.2,<2`; by default the whole line.
    loose_pin: FloorAndCap | None = None
    recipe: Recipe = field(default_factory=Recipe)  # what goes into its conda recipes
    sources: tuple[SourceSettings, ...] = ()  # how the source of each version is built
    # Published consumers that each release has to fit.
    dependents: tuple[PublishedConsumer, ...] = ()
    wheels_only: tuple[PlatformName, ...] = ()  # those of `platforms` that get no conda package

    def kinds_on(self, platform: str) -> tuple[Literal["wheel", "conda"], ...]:
        """The kinds of package that a platform gets."""
        return ("wheel",) if platform in self.wheels_only else ("wheel", "conda")


@dataclass(frozen=True)
class Break:
    """A declared change of the interface. It changes pins; see [Accepting a
    finding](rules.md#accepting-a-finding).
    """

    # The first release that has the break, with that release's pre-releases.
    version: ReleaseVersion
    # A boundary covers every symbol, and a narrow break those that it lists.
    kind: Literal["boundary", "narrow"]
    reason: Reason  # what changed, for the release notes and the pins
    # For a narrow break. Each is `MODULE.SYMBOL`, or `LIBRARY.SYMBOL` with the mangled name. A
    # module stands for all its C symbols. A lost Python name has to be listed itself.
    symbols: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.kind == "narrow" and not self.symbols:
            raise BadValue(("symbols",), "is missing; a narrow break lists its symbols")
        if self.kind == "boundary" and self.symbols:
            raise BadValue(("symbols",), "is for narrow breaks; a boundary covers every symbol")

    def names(self, subject: str, module: str | None) -> bool:
        """Whether it is about a change to this symbol, which is in this module."""
        return self.kind == "boundary" or subject in self.symbols or module in self.symbols


@dataclass(frozen=True)
class Acceptance:
    """Lets one rule's findings pass the gate, and leaves the pins as they are."""

    rule: RuleId  # the rule's id
    versions: VersionSpecifier  # the releases that it is accepted in, as a range or one version
    reason: Reason  # why that is harmless
    symbols: tuple[str, ...] = ()  # globs on `MODULE.SYMBOL`, or modules; by default all


@dataclass(frozen=True)
class Project:
    provider: Provider  # the package that is released
    lines: Mapping[LineName, Line]  # its release lines, by their leading numbers
    schema: int = SCHEMA  # the file's format
    interop: tuple[Interop, ...] = ()  # modules whose types must be those of a native header
    breaks: tuple[Break, ...] = ()  # the declared breaks
    accepted: tuple[Acceptance, ...] = ()  # the findings that may pass the gate
    build: Building = field(default_factory=Building)  # how packages are built
    smoke_test: SmokeTest | None = None  # one real use of the installed package
    # What is recorded of each version.
    releases: Mapping[ReleaseVersion, ReleaseRecord] = field(default_factory=dict)
    # Where releases can be published, by name.
    destinations: Mapping[DestinationName, DestinationSettings] = field(default_factory=dict)
    tags: Tags = field(default_factory=Tags)  # where the releases' git tags are
    # Keyword-only fields are not keys of the file.
    file: Path = field(default=Path(CONFIG_NAME), kw_only=True)
    builtin: "Project | None" = field(default=None, kw_only=True, repr=False, compare=False)
    contracts: tuple[str, ...] | None = field(default=None, kw_only=True)  # None for all

    def __post_init__(self) -> None:
        for name, line in self.lines.items():
            if line.split_at and not self.provider.binaries:
                key = ("lines", name, "split_at")
                raise BadValue(key, "needs provider.binaries; name the package that holds them")
            for index, settings in enumerate(line.sources):
                self._require_own_packages(settings, ("lines", name, "sources", index))
        for index, declared in enumerate(self.breaks):
            if self.line_name_or_none(declared.version) is None:
                key_of_break = ("breaks", index, "version")
                raise BadValue(key_of_break, "is in no line; correct it, or add the line")

    def _require_own_packages(self, settings: SourceSettings, entry: KeyPath) -> None:
        for key, packages in settings.packages.items():
            if other := [name for name in packages if name not in self.provider.names]:
                problem = (
                    f"is not a package of the provider; write {' or '.join(self.provider.names)}"
                )
                raise BadValue((*entry, key, other[0]), problem)

    @property
    def source_folders(self) -> list[str]:
        """Each folder in which the source of some version has a package."""
        entries = [each for line in self.lines.values() for each in line.sources]
        named = [folder for each in entries for folder in each.folders.values()]
        return list(dict.fromkeys([".", *self.build.folders.values(), *named]))

    @property
    def root(self) -> Path:
        """The folder that holds abipin.toml."""
        return self.file.parent

    @property
    def is_configured(self) -> bool:
        """Whether an abipin.toml describes the provider, which may else be known only by name."""
        return bool(self.lines)

    def for_provider(self, package: str) -> "Project":
        """The project that describes `package`: this, the built-in, or one with no lines."""
        for project in (self, self.builtin):
            if project and canonicalize_name(package) in project.provider.names:
                return project if project is self else replace(project, contracts=self.contracts)
        provider = Provider(package.strip().lower())
        return Project(provider, {}, builtin=self.builtin or self, contracts=self.contracts)

    def may_decode(self, package: str) -> bool:
        """Whether no project forbids decoding the machine code of `package`."""
        providers = (each.provider for each in (self, self.builtin) if each)
        return all(
            each.decode or canonicalize_name(package) not in each.names for each in providers
        )

    def is_broken(self, version: Version | None) -> bool:
        """Whether a release is listed under `broken`."""
        return any(version in line.broken for line in self.lines.values())

    def line_name_or_none(self, version: Version) -> str | None:
        """The name of the line that a version is in, the longest that matches."""
        padded = (*version.release, 0, 0, 0)
        matching = [
            name
            for name in self.lines
            if padded[: name.count(".") + 1] == tuple(map(int, name.split(".")))
        ]
        return max(matching, key=len, default=None)

    def line_name(self, version: Version) -> str:
        """The name of the line that a version is in. Raises if it is in none."""
        name = self.line_name_or_none(version)
        if name is None:
            raise AbipinError(
                f"{self.file}: {self.provider.name} {version} is in none of the lines "
                f"{', '.join(self.lines)}",
                f"check the version, or add [lines.{version.major}]",
            )
        return name

    def line(self, version: Version) -> Line:
        """The line that a version is in. Raises if it is in none."""
        return self.lines[self.line_name(version)]

    def recipe(self, version: Version) -> Recipe:
        """The line's recipe, with this release's numbers in its specs."""
        return self.line(version).recipe.for_release(version)

    def record(self, version: Version) -> ReleaseRecord:
        """What `bump` has recorded of a release; an empty record if nothing."""
        return self.releases.get(version, ReleaseRecord())

    def is_split(self, version: Version) -> bool:
        """Whether this release is a metapackage beside a package of binaries."""
        name = self.line_name_or_none(version)
        split_at = self.lines[name].split_at if name else None
        return split_at is not None and reaches(version, split_at)

    def binaries_package(self, version: Version) -> str:
        """The name of the package that holds a release's binaries."""
        return self.provider.names[-1] if self.is_split(version) else self.provider.name

    def packages(self, version: Version) -> tuple[str, ...]:
        """A release's packages, binaries first."""
        return self.provider.names[::-1] if self.is_split(version) else (self.provider.name,)


NO_PROJECT = Project(Provider(""), {})
