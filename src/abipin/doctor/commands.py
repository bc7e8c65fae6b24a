"""The command that makes changes, in the words of the tool that manages the environment."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from abipin.doctor.changes import Change
from abipin.doctor.environment import InstalledEnvironment
from abipin.platforms import host_platform
from abipin.sources.channels import channel_name

Steps = Iterator[list[str]]


def command_for(environment: InstalledEnvironment, changes: Sequence[Change]) -> str:
    """One line for a shell, which names every package that changes."""
    conda = [each for each in changes if each.package.kind == "conda"]
    wheels = [each for each in changes if each.package.kind != "conda"]
    if workspace := _pixi_workspace(environment):
        steps = [*_pixi(environment, workspace, conda, wheels)]
    elif project := _uv_project(environment):
        steps = [*_uv_add(project, wheels)]
    else:
        steps = [*_conda(environment, conda), *_pip(environment, wheels)]
    return " && ".join(map(shlex.join, steps))


def has_lock_file(environment: InstalledEnvironment) -> bool:
    """Whether a project decides what is installed, and so would bring a removed package back."""
    return bool(_pixi_workspace(environment) or _uv_project(environment))


def _pixi_workspace(environment: InstalledEnvironment) -> Path | None:
    prefix = environment.prefix.resolve()
    return prefix.parents[2] if prefix.parts[-3:-1] == (".pixi", "envs") else None


def _uv_project(environment: InstalledEnvironment) -> Path | None:
    prefix, name = environment.prefix, os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
    for folder in (*prefix.parents, Path.cwd()):
        if (folder / "uv.lock").is_file() and (folder / name).resolve() == prefix.resolve():
            return folder
    return None


def _moved(changes: Sequence[Change]) -> list[str]:
    return [each.spec for each in changes if each.new and not each.is_reinstall]


def _reinstalled(changes: Sequence[Change]) -> list[str]:
    return [each.package.name for each in changes if each.is_reinstall]


def _pixi(
    environment: InstalledEnvironment,
    workspace: Path,
    conda: Sequence[Change],
    wheels: Sequence[Change],
) -> Steps:
    manifest, name = ["--manifest-path", str(workspace)], environment.prefix.resolve().name
    chosen = [] if name == "default" else ["--environment", name]
    for changes, options in ((conda, ["--platform", host_platform()]), (wheels, ["--pypi"])):
        if specs := _moved(changes):
            yield ["pixi", "add", *manifest, *options, *specs]
    if names := _reinstalled([*conda, *wheels]):
        yield ["pixi", "reinstall", *manifest, *chosen, *names]
    elif chosen:
        yield ["pixi", "install", *manifest, *chosen]


def _uv_add(project: Path, changes: Sequence[Change]) -> Steps:
    options = ["--project", str(project), *_uv_reinstalls(changes)]
    if specs := _moved(changes):
        yield ["uv", "add", *options, *specs]
    else:
        yield ["uv", "sync", "--inexact", *options]


def _uv_reinstalls(changes: Sequence[Change]) -> list[str]:
    return [word for name in _reinstalled(changes) for word in ("--reinstall-package", name)]


def _pip(environment: InstalledEnvironment, changes: Sequence[Change]) -> Steps:
    python, settings = str(environment.executable), environment.prefix / "pyvenv.cfg"
    specs = [each.spec for each in changes if each.new]
    if settings.is_file() and re.search(rb"^uv *=", settings.read_bytes(), re.M):
        uninstall = ["uv", "pip", "uninstall", "--python", python]
        install = ["uv", "pip", "install", "--python", python, *_uv_reinstalls(changes)]
        removed = [each.package.name for each in changes if not each.new]
    else:
        has_pip = any(package.name == "pip" for package in environment.packages)
        pip = [python, "-m", "pip"] if has_pip else ["pip", "--python", python]
        uninstall, install = [*pip, "uninstall", "--yes"], [*pip, "install"]
        install += ["--force-reinstall", "--no-deps"] if _reinstalled(changes) else []
        removed = [e.package.name for e in changes if not e.new or _is_in_the_way(e, changes)]
    if removed:
        yield [*uninstall, *removed]
    if specs:
        yield [*install, *specs]


def _is_in_the_way(change: Change, changes: Sequence[Change]) -> bool:
    """Whether pip, which replaces one package at a time, could delete another's new files."""
    if not (change.old and change.new):
        return False
    dropped = set(change.old.site_files).difference(change.new.site_files)
    return any(each.new and not dropped.isdisjoint(each.new.site_files) for each in changes)


def _conda(environment: InstalledEnvironment, changes: Sequence[Change]) -> Steps:
    """The steps of the installer that last changed the environment, by default conda."""
    history = environment.prefix / "conda-meta/history"
    text = history.read_text(errors="replace") if history.is_file() else ""
    used = re.findall(r"^# cmd: .*?\b(micromamba|mamba|conda)(?:\.exe)? ", text, re.M)
    tool, options = used[-1] if used else "conda", ["--yes", "--prefix", str(environment.prefix)]
    if removed := [each.package.name for each in changes if not each.new]:
        yield [tool, "remove", *options, "--force", *removed]
    options += [word for url in environment.channels for word in ("-c", channel_name(url))]
    if specs := _moved(changes):
        yield [tool, "install", *options, *specs]
    if specs := [each.spec for each in changes if each.is_reinstall]:
        yield [tool, "install", *options, "--force-reinstall", *specs]
