"""The breaks that a destination was published with, which bind a checkout that lacks them too."""

from collections.abc import Iterable
from dataclasses import replace

from abipin.config.model import Break, Project
from abipin.manifest import Manifest, ProjectRecord, ServedBreak
from abipin.versions import parse_version


def missing_breaks(project: Project, manifest: Manifest) -> list[Break]:
    """The manifest's breaks that abipin.toml does not declare, or not in full."""
    recorded = manifest.project_of(project.provider.names)
    served = [
        Break(parse_version(each.version), each.kind, each.reason, each.symbols)
        for each in (recorded.breaks if recorded else ())
    ]
    return [each for each in served if not _is_declared(each, project.breaks)]


def with_breaks(project: Project, breaks: Iterable[Break]) -> Project:
    """The project with these breaks too, but for those of a line that it does not have."""
    in_lines = (each for each in breaks if project.line_name_or_none(each.version))
    return replace(project, breaks=(*project.breaks, *in_lines))


def project_record(project: Project, missing: Iterable[Break]) -> ProjectRecord:
    """What the manifest keeps of a project: its breaks, and the `missing` ones that still bind."""
    breaks = sorted([*project.breaks, *missing], key=lambda each: (each.version, each.kind))
    served = (ServedBreak(str(b.version), b.kind, b.reason, b.symbols) for b in breaks)
    return ProjectRecord(project.provider.names, tuple(served))


def _is_declared(served: Break, breaks: Iterable[Break]) -> bool:
    there = [each for each in breaks if each.version == served.version]
    if served.kind == "boundary":
        return any(each.kind == "boundary" for each in there)
    return all(
        any(each.names(symbol, symbol.rpartition(".")[0]) for each in there)
        for symbol in served.symbols
    )
