"""The line's published consumers, read and judged against a candidate. Their code never runs."""

import dataclasses
from collections.abc import Iterator

from packaging.version import Version

from abipin.compat.assess import assess
from abipin.compat.assessment import Policy
from abipin.compat.needs import read_consumer
from abipin.config.building import PublishedConsumer
from abipin.config.model import Project
from abipin.config.promises import narrow_breaks, promise
from abipin.errors import AbipinError, NotFoundError
from abipin.manifest import Check
from abipin.packages.package import Artifact, Package
from abipin.platforms import Cell, python_fits
from abipin.sources.catalog import Catalog, Source
from abipin.sources.refs import Selection, nearest_file, parse_ref, release_files
from abipin.text import some_of


def check_dependents(project: Project, binaries: Artifact, python: str) -> Iterator[Check]:
    """One check for each of the line's published consumers."""
    version, cell = Version(binaries.version), Cell(binaries.platform, python)
    for dependent in project.line(version).dependents:
        promised = promise(project, dependent.built_against)
        if version not in promised:
            why = f"its build was promised only the releases {promised.pep440}, not {version}"
            yield Check(dependent.ref, "skipped", why)
        elif consumer := published_file(project, dependent, cell):
            yield check_dependent(project, dependent, consumer, binaries, python)
        else:
            yield Check(dependent.ref, "skipped", f"it has no file for {cell.platform}")


def check_dependent(
    project: Project,
    dependent: PublishedConsumer,
    artifact: Artifact,
    binaries: Package,
    python: str,
) -> Check:
    """Judge one file of a published consumer. Raises where there is no verdict."""
    name, version = dependent.ref, Version(binaries.version)
    # The candidate is what is on trial, so only its binaries count, and no declaration.
    bare = dataclasses.replace(project, breaks=(), lines={})
    sources = [Source.of([binaries])]
    catalog = Catalog(Selection(python, project=bare), lambda: sources, is_named=True)
    [found] = assess([read_consumer(artifact, project)], catalog, Policy(compares_types=False))
    [fit] = found.results
    if fit.verdict == "ok":
        taken = found.taken.loaded_with(fit.version)
        needs = taken.compiled.needs or taken.needs
        symbols = [need.symbol or need.module for need in needs]
        return Check(name, "passed", f"fits {version}; it takes {some_of(symbols) or 'nothing'}")
    if fit.verdict == "unknown":
        doubt = fit.findings[0]
        if not python_fits(python, artifact.python, artifact.or_later):
            return Check(name, "skipped", f"it has no file for Python {python}")
        raise AbipinError(f"{name} could not be checked: {doubt.cause}", doubt.fix)
    declared = set(narrow_breaks(project, dependent.built_against, version))
    for finding in fit.findings:
        if declared.isdisjoint((finding.subject, finding.module)):
            return Check(name, "failed", finding.cause, fit.findings)
    return Check(name, "skipped", "it uses a declared narrow break", fit.findings)


def published_file(project: Project, dependent: PublishedConsumer, cell: Cell) -> Artifact | None:
    """Its file for the candidate's Python, or else for another: the C functions are the same."""
    ref = parse_ref(dependent.ref)
    anywhere = Selection(None, cell.platform, project.provider.channels)
    try:
        files = release_files(ref, anywhere)
    except NotFoundError:
        # A channel lists each platform apart, so one that lacks it may have it for another.
        if dependent.ref.startswith("conda:"):
            return None
        raise
    file = nearest_file(files, Selection(cell.python, cell.platform))
    return file.fetch() if file else None
