"""A small toolkit for source builds: the headers and static libraries of a line's wheels."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from abipin.artifacts import archives
from abipin.artifacts.listing import ListedFile
from abipin.config.model import Project
from abipin.errors import NotFoundError
from abipin.toolchain.headers import header_wheels

_WANTED = re.compile(r"(?:^|/)(include/.+|lib/(?:x64/)?[^/]+\.(?:a|lib))$")


def toolkit_wheels(project: Project, version: Version, platform: str) -> list[ListedFile]:
    """The line's header wheels, and those of its toolkit wheels that the platform has."""
    name = project.line_name(version)
    line = project.lines[name]
    files = header_wheels(project, version, platform=platform)
    for wheel in line.recipe.toolkit_wheels:
        alone = dataclasses.replace(line, headers=(wheel,))
        with contextlib.suppress(NotFoundError):
            changed = dataclasses.replace(project, lines={**project.lines, name: alone})
            files += header_wheels(changed, version, platform=platform)
    return files


def unpack_toolkit(wheels: Sequence[ListedFile], folder: Path) -> None:
    """Lay the wheels out as an installed toolkit is: include/, and lib64/ or lib/x64/."""
    (folder / "include").mkdir(parents=True)
    for wheel in wheels:
        for member in archives.members(wheel.fetch().path):
            if match := _WANTED.search(member.name):
                member.copy_to(folder / re.sub(r"^lib/(?=[^/]+\.a$)", "lib64/", match[1]))
