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
    """One of a line's `sources`. Where several cover a version, a later one adds and overrides."""

    versions: VersionSpecifier = field(default_factory=SpecifierSet)
    folders: Mapping[PackageName, RelativePath] = field(default_factory=dict)
    # Tried in order before `folders`, in a source that is at hand.
    look_in: Mapping[PackageName, tuple[RelativePath, ...]] = field(default_factory=dict)
    project_file: Literal["pyproject.toml", "setup.py"] | None = None  # by default, either
    requires: Mapping[PackageName, tuple[PipRequirement, ...]] = field(default_factory=dict)
    requires_python: VersionSpecifier | None = None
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
