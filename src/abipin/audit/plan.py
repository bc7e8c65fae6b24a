"""A channel's whole patch: the project's reviewed rules, then what the evidence adds."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from abipin.audit.values import Audit, Locate, PatchPlan, Progress
from abipin.config.model import Project
from abipin.patches.repodata import Repodata, no_instructions, records_of
from abipin.patches.specs import name_of


def plan_patches(
    project: Project,
    repodata: Mapping[str, Repodata],
    locate: Locate,
    *,
    extra_indexes: Sequence[str] = (),
    local_files: Sequence[Path] = (),
    progress: Progress = lambda activity: None,
) -> PatchPlan:
    """Plan the patch of `repodata`, which is unpatched and keyed by subdir.

    `locate(subdir, filename)` gives the path or URL of a file that `repodata` lists. The provider's
    releases are `local_files` (staged wheels or snapshots), the wheels on `extra_indexes` (simple
    index URLs), its packages in `repodata`, and the wheels on the user's indexes.

    Raises NetworkError if evidence is out of reach: a patch made without it could undo a served one.
    """
    names = project.provider.names
    for records in repodata.values():
        for _, record in records_of(records):
            pinned = {name_of(entry) for entry in record.get("depends") or ()}
            if record["name"] not in names and pinned & set(names):
                raise NotImplementedError("judging dependents")
    return PatchPlan({subdir: no_instructions() for subdir in repodata}, Audit(names[0]))
