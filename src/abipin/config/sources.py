"""The keys of abipin.toml that say how the source of some versions is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from abipin.config.building import RelativePath, Variable
from abipin.config.values import PackageName, PipRequirement, VersionSpecifier, matching

# It is written into sh, cmd.exe and YAML, so it holds nothing that one of them would act on.
VariableValue = Annotated[
    str,
    matching(
        r"(?:[\w .,:;/=+@-]|\{(?:version|major|minor|cores)\})*",
        "a plain value",
        "use letters, digits, spaces, .,:;/=+@- and {version}, {major}, {minor} or {cores}",
    ),
]


@dataclass(frozen=True)
class SourceSettings:
    """How the source of some versions is built. Every entry that covers a version applies. Where
    two name the same package or variable, the later one wins. Native builds, cibuildwheel, both
    conda builders, `gate` and `bump` all follow them.
    """

    # The range that it covers; by default the whole line. A pre-release or post-release goes with
    # its release.
    versions: VersionSpecifier = field(default_factory=SpecifierSet)
    # By package, its folder in the release's tarball.
    folders: Mapping[PackageName, RelativePath] = field(default_factory=dict)
    # By package, folders that are tried first, in order, in a source that is at hand.
    look_in: Mapping[PackageName, tuple[RelativePath, ...]] = field(default_factory=dict)
    # The file that the folder has to hold; by default either.
    project_file: Literal["pyproject.toml", "setup.py"] | None = None
    # By package, build requirements beyond those of its pyproject.toml. The source recipe has them
    # in `host`.
    requires: Mapping[PackageName, tuple[PipRequirement, ...]] = field(default_factory=dict)
    # The Pythons that it builds for, if its pyproject.toml does not say.
    requires_python: VersionSpecifier | None = None
    # The environment of each package's build. `{version}`, `{major}` and `{minor}` are the
    # release's, and `{cores}` is the machine's. A variable with `{cores}` yields to your own; in a
    # conda build, set `CPU_COUNT`.
    variables: Mapping[Variable, VariableValue] = field(default_factory=dict)

    def covers(self, version: Version) -> bool:
        """Whether it is for `version`. A pre-release or post-release goes with its release."""
        spellings = (version, Version(version.base_version))
        return any(self.versions.contains(each, prereleases=True) for each in spellings)

    @property
    def packages(self) -> dict[str, tuple[str, ...]]:
        """By key, the packages that it names."""
        return {key: tuple(getattr(self, key)) for key in ("folders", "look_in", "requires")}

    def overridden_by(self, later: "SourceSettings") -> "SourceSettings":
        """These settings, with those of a later entry on top."""
        return SourceSettings(
            folders={**self.folders, **later.folders},
            look_in={**self.look_in, **later.look_in},
            project_file=later.project_file or self.project_file,
            requires={**self.requires, **later.requires},
            requires_python=later.requires_python or self.requires_python,
            variables={**self.variables, **later.variables},
        )
