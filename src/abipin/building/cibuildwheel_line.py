"""A line's cibuildwheel settings, as a file in recipe/ that works without abipin."""

import tomlkit

from abipin.building.cibuildwheel import delvewheel_command
from abipin.building.cibuildwheel_config import PLATFORM_TABLES, TomlTable
from abipin.building.layout import Layout
from abipin.platforms import PLATFORMS
from abipin.sources.release_cells import line_cells

_HEADING = """\
# The region is generated from abipin.toml by `abipin bump`. The rest is yours.
# In this folder, `cibuildwheel --print-build-identifiers --platform linux` lists the line's wheels.
# In the source, this builds them for the machine's own processor:
#   cibuildwheel --config-file THIS_FILE --archs native PACKAGE_FOLDER
"""
_CORES = {
    "linux": "$(nproc)",
    "macos": "$(sysctl -n hw.ncpu)",
    "windows": "$NUMBER_OF_PROCESSORS",
}


def line_settings(layout: Layout) -> str:
    """The pyproject.toml for the line of the layout's version, with that version's variables.

    cibuildwheel runs only in a folder that has one, and takes the Pythons' limits from it.
    """
    project = layout.project
    line = project.line(layout.version)
    table: TomlTable = {"build": tomlkit.item([cell.identifier for cell in line_cells(line)])}
    table["build"].multiline(True)
    for platform in line.platforms:
        system = PLATFORM_TABLES[platform.partition("-")[0]]
        settings = table.setdefault(system, {"archs": [], **_for_system(layout, system)})
        settings["archs"].append(PLATFORMS[platform].machine)
    body = tomlkit.dumps({"tool": {"cibuildwheel": table}})
    return f"{_HEADING}# abipin: begin settings\n{body}# abipin: end settings\n"


def _for_system(layout: Layout, system: str) -> TomlTable:
    building, settings = layout.project.build, TomlTable()
    variables = layout.variables(cores=_CORES[system])
    if system == "linux":
        # A container sees the machine's own toolkit below /host.
        settings["environment-pass"] = [
            "SETUPTOOLS_SCM_PRETEND_VERSION",
            *building.toolkit_variables,
        ]
        for name in building.toolkit_variables:
            variables[name] = f"/host${name}"
    if system == "windows" and building.windows_repair_options:
        settings["repair-wheel-command"] = delvewheel_command(building.windows_repair_options)
    if variables:
        settings["environment"] = variables
    return settings
