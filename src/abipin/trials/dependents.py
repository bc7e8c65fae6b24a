"""The line's published consumers, read and judged against a candidate. Their code never runs."""

from collections.abc import Iterator

from packaging.version import Version

from abipin.abi.fit import fit, import_packages
from abipin.abi.needs import read_needs
from abipin.abi.providers import snapshot_of_file
from abipin.abi.snapshot import Snapshot
from abipin.artifacts.artifact import Artifact
from abipin.artifacts.listing import as_listed
from abipin.artifacts.refs import Selection, choose_file, parse_ref, release_files
from abipin.config.building import Dependent
from abipin.config.model import Project
from abipin.config.promises import promise
from abipin.errors import AbipinError, NotFoundError
from abipin.findings import Finding
from abipin.manifest import Check
from abipin.trials.declared import narrow_breaks

_SYMBOLS_NAMED = 10


def check_dependents(project: Project, candidate: Artifact, python: str) -> Iterator[Check]:
    dependents = project.line(Version(candidate.version)).dependents
    if dependents:
        listed = as_listed(candidate)
        snapshot = snapshot_of_file(listed, python, provider=project.provider, every_module=True)
        yield from (_check(project, dependent, snapshot) for dependent in dependents)


def _check(project: Project, dependent: Dependent, snapshot: Snapshot) -> Check:
    name, version = dependent.ref, Version(snapshot.version)
    promised = promise(project, dependent.built_against)
    if version not in promised:
        return Check(name, "skipped", f"it is promised {promised.pep440}, which excludes {version}")
    consumer = _published(project, dependent, snapshot)
    if consumer is None:
        return Check(name, "skipped", f"it has no file for {snapshot.platform}")
    needs = read_needs(consumer).taken_from(import_packages([snapshot]))
    judged = fit(needs, snapshot)
    if judged.verdict == "ok":
        symbols = [need.symbol for need in needs.loaded_with(snapshot.version).needs]
        taken = ", ".join(symbols) if len(symbols) <= _SYMBOLS_NAMED else f"{len(symbols)} symbols"
        return Check(name, "passed", f"fits {version}; it takes {taken or 'nothing'}")
    if judged.verdict == "unknown":
        raise AbipinError(f"{name} could not be checked: {judged.findings[0].cause}")
    declared = set(narrow_breaks(project, dependent.built_against, version))

    def is_declared(finding: Finding) -> bool:
        return bool(declared & {finding.subject, finding.module})

    if undeclared := [finding for finding in judged.findings if not is_declared(finding)]:
        return Check(name, "failed", undeclared[0].cause, judged.findings)
    return Check(name, "skipped", "it uses a declared narrow break", judged.findings)


def _published(project: Project, dependent: Dependent, snapshot: Snapshot) -> Artifact | None:
    """Its file for the candidate's Python, or else for another: the C functions are the same."""
    ref = parse_ref(dependent.ref)
    anywhere = Selection(None, snapshot.platform, project.provider.channels)
    try:
        files = release_files(ref, anywhere)
    except NotFoundError:
        # A channel lists each platform apart, so one that lacks it may have it for another.
        if dependent.ref.startswith("conda:"):
            return None
        raise
    exact = Selection(snapshot.python, snapshot.platform)
    file = choose_file(files, exact) or choose_file(files, anywhere)
    return file.fetch() if file else None
