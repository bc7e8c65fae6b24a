"""What the binaries of a channel's dependents show, for a proof to go by."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import replace

from abipin.auditing.model import Audit
from abipin.auditing.survey import AuditOptions, survey_target
from abipin.auditing.targets import repodata_target
from abipin.channel.repodata import Repodata
from abipin.errors import NetworkError
from abipin.patching.inputs import PatchInputs
from abipin.report.judgements import as_audit


def audit_channel(
    inputs: PatchInputs,
    unpatched: Mapping[str, Repodata],
    patched: Collection[str],
    names: Collection[str] | None,
) -> Audit:
    """Audit the dependents, or those with these `names`. `patched` names the patch's packages."""
    project = inputs.project()
    target = repodata_target(project, str(inputs.channel), unpatched)
    dependents = target.dependents
    if patched and {*project.provider.names, *(e.name for e in dependents)}.isdisjoint(patched):
        inputs.warn(
            f"nothing that is patched depends on {project.provider.name}, so the patched files' "
            "binaries were not read; name the library that the patch is about with --provider"
        )
    dependents = [each for each in dependents if names is None or each.name in names]
    options = AuditOptions(
        packages=[glob.escape(name) for name in sorted(names or ())], is_typed=False
    )
    audit = as_audit(survey_target(replace(target, dependents=dependents), options, inputs.warn))
    if audit.out_of_reach:
        raise NetworkError(f"{audit.out_of_reach[0]}, or pass --no-audit")
    return audit
