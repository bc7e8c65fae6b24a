"""The narrow breaks that a consumer may run into without stopping a release."""

from packaging.version import Version

from abipin.config.model import Project
from abipin.versions import reaches


def narrow_breaks(project: Project, built_against: Version, candidate: Version) -> list[str]:
    """The symbols declared broken after the one release, up to the other."""
    return [
        symbol
        for declared in project.breaks
        if reaches(candidate, declared.version) and not reaches(built_against, declared.version)
        for symbol in declared.symbols
    ]
