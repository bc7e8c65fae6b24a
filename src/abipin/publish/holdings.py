"""What a destination has already, so that only the rest is built."""

from dataclasses import dataclass
from pathlib import Path

from abipin.artifacts.listing import ListedFile
from abipin.config.model import Project
from abipin.manifest import Entry, Manifest
from abipin.publish.site import Site, at_site, platforms_of


@dataclass(frozen=True)
class Holdings:
    manifest: Manifest  # with an entry for each file that is listed there, whoever published it
    indexes: tuple[str, ...]  # where it serves wheels


def holdings(project: Project, out: Path, to: str | None) -> Holdings:
    return at_site(project, out, to, lambda site: holdings_of(project, site), writes=False)


def holdings_of(project: Project, site: Site) -> Holdings:
    targets = (each for each in (site.index, site.channel, site.label) if each)
    listed = (
        file
        for target in targets
        if target.takes_uploads
        for file in target.listing(project.provider.names, platforms_of(project))
    )
    entries = (_entry(file, file.sha256) for file in listed if file.sha256 and file.platforms)
    manifest = site.ledger.read().with_entries(entries)
    return Holdings(manifest, (site.index.url,) if site.index else ())


def _entry(file: ListedFile, sha256: str) -> Entry:
    return Entry(
        filename=file.filename,
        sha256=sha256,
        size=0,  # a listing does not say
        kind=file.kind,
        name=file.name,
        version=file.version,
        platform=file.platforms[0],
        python=file.python,
        or_later=file.or_later,
        build=file.build,
        build_number=file.build_number,
    )
