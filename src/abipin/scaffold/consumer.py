"""The workflow of a package that builds on providers, and releases nothing with abipin."""

import shlex
from pathlib import Path

from abipin.building.layout import PROJECT_FILES
from abipin.config.load import read_pyproject
from abipin.errors import AbipinError
from abipin.scaffold.init import NewProject, init_command, package_name, write_new
from abipin.scaffold.workflows import WorkflowHome, filled_template


def write_consumer_workflow(
    folder: Path, name: str | None, provider: str | None, home: WorkflowHome
) -> NewProject:
    """Write the workflow that checks the package in `folder`, at the top of its repository."""
    if not any((folder / each).is_file() for each in PROJECT_FILES):
        cause = f"{folder}: holds no {' or '.join(PROJECT_FILES)}"
        raise AbipinError(cause, "name the folder of your package")
    options = [*(["--name", name] if name else []), *(["--provider", provider] if provider else [])]
    if not (name := name or read_pyproject(folder)["project"].get("name")):
        raise AbipinError(f"{folder}: no pyproject.toml names the package", "give its --name")
    name, here = package_name(str(name)), folder.resolve()
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    below = here.relative_to(top).as_posix()
    values = {
        "uses": f"{home.repository}@{home.ref}",
        "name": name,
        "source": "." if top == here else shlex.quote(f"./{below}"),
        "options": f" --provider {package_name(provider)}" if provider else "",
    }
    path = top / f".github/workflows/abipin-check-{name}.yml"
    if top == here:
        path = folder / ".github/workflows/abipin-check.yml"
    changed = write_new({path: filled_template("check", values).encode()}, home)
    build = "If your build needs more than `pip wheel`, add that to the step that builds."
    to_do = [*home.to_do(init_command(folder, "--consumer", *options)), build]
    return NewProject([], [path], to_do, has_source=True, changed=changed)
