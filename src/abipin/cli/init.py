"""abipin init"""

from pathlib import Path

import click

from abipin.cli import outputs
from abipin.cli.options import FOLDER, json_option, offline_option
from abipin.cli.output import print_json, say, warn
from abipin.config.load import load_project
from abipin.scaffold.consumer import write_consumer_workflow
from abipin.scaffold.init import NewProject, write_project, write_workflows
from abipin.scaffold.workflows import WorkflowHome, installed_home
from abipin.text import and_more, counted


@click.command("init")
@click.argument("folder", type=FOLDER, default=".")
@click.option("--provider", metavar="NAME", help="Your package. Default: the built-in project's.")
@click.option("--line", metavar="N", help="Its line. Default: its source's or newest release's.")
@click.option(
    "--uses",
    metavar="OWNER/REPOSITORY@COMMIT",
    help="abipin on GitHub, for the workflows to call. Default: where this one was installed from.",
)
@click.option("--workflows-only", is_flag=True, help="Add the workflows to an existing project.")
@click.option("--consumer", is_flag=True, help="Write only a workflow that checks your own pins.")
@click.option("--name", metavar="NAME", help="With --consumer: your package's name on the index.")
@json_option
@offline_option
def command(
    folder: Path,
    provider: str | None,
    line: str | None,
    uses: str | None,
    workflows_only: bool,
    consumer: bool,
    name: str | None,
    as_json: bool,
) -> None:
    """Write a project: the built-in one, or one for your provider.

    It comes with GitHub workflows that call abipin's own. Replaces no edited file, and adds
    dist/ to .gitignore. A package that builds on others needs no project: --consumer writes a
    workflow that runs `abipin check` on each pull request, and daily on its published release.

    \b
    Example:
      abipin init --provider cymem
      abipin init --consumer
    \f
    With `--provider`, it writes a minimal `abipin.toml`. The line comes from `--line`, or from the
    folder's own `pyproject.toml` if that names the provider, or else from the newest release. The
    Pythons and platforms are the newest release's.

    `abipin init FOLDER --workflows-only` names the workflows after that project, so one repository
    can hold several. Give each its own `tags.pattern`.

    ### Which abipin the workflows call

    `--uses` names a public repository on GitHub that holds abipin, such as your fork, and a commit
    or a tag.

    - By default, `init` takes both from the installation. That works after `pip install git+URL`,
      and in a checkout whose `origin` is on GitHub and has its commit.
    - Otherwise it writes the words `OWNER/REPOSITORY` and `COMMIT`, for you to replace. Run
      `init` again with `--uses`, and it fills them in where the workflow is otherwise unedited.
    - To upgrade, change the commit in all three files. Dependabot's `github-actions` updates do
      that.
    - The workflows read `job.workflow_sha`, which GitHub Enterprise Server lacks.

    ### The workflow of a consumer

    `--consumer` writes `abipin-check.yml`, which needs no secret.

    | When | It runs |
    |---|---|
    | On a pull request | `pip wheel`, and `abipin check dist/*.whl` |
    | Daily | `abipin check pypi:NAME`, which fails until a release is published |
    | By hand | Both |

    Both judge linux-64 and Python 3.13. For more cells, put the check after your own build.
    `--provider` limits the check to one provider.
    """
    if workflows_only and (provider or line):
        raise click.UsageError("--workflows-only takes neither --provider nor --line.")
    if consumer and (workflows_only or line):
        raise click.UsageError("--consumer takes neither --workflows-only nor --line.")
    if name and not consumer:
        raise click.UsageError("--name needs --consumer.")
    home = WorkflowHome.parse(uses) if uses else installed_home()
    if consumer:
        new = write_consumer_workflow(folder, name, provider, home)
    elif workflows_only:
        new = write_workflows(load_project(folder), folder, home)
    else:
        new = write_project(load_project(), folder, provider, line, home)
    for note in new.notes:
        warn(note)
    if as_json:
        print_json(outputs.InitJson, new)
    else:
        _print(new)


def _print(new: NewProject) -> None:
    what = f"{counted(len(new.workflows), 'workflow')} in {new.workflows[0].parent}"
    if new.files:
        what = f"{' '.join([str(new.files[0]), *and_more(new.files, 1, 'files')])}, and {what}"
    say(f"Wrote {what}." if new.changed else f"Already written: {what}.")
    for path in new.workflows:
        say(f"  {path.name}")
    say(f"Before {'they' if len(new.workflows) > 1 else 'it'} can run:")
    for number, step in enumerate(new.to_do, start=1):
        say(f"  {number}. {step}")
    if new.files:
        folder = new.files[0].parent
        there = "" if folder == Path() else f" in {folder}"
        release = "abipin release VERSION" + (" --from ." if new.has_source else "")
        say(f"To try a release now, which uploads nothing, run{there}: {release}")
