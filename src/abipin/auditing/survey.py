"""An audit's work: read each dependent, assess it, and find how its pin has to change."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial

from abipin.auditing.model import Survey
from abipin.auditing.reading import Reading, known_reading, read_dependents
from abipin.auditing.targets import AuditTarget
from abipin.compat.assess import assess
from abipin.compat.assessment import Assessment, Policy
from abipin.compat.judge import Consumer
from abipin.compat.release_reader import ReleaseReader, SnapshotRequest, read_release
from abipin.contracts import capable, offers_in
from abipin.contracts.capabilities import LinksLibraries
from abipin.errors import AbipinError, NetworkError, NotFoundError
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.pins.limits import PinChange, pin_change
from abipin.platforms import NOARCH, host_platform
from abipin.sources.catalog import Catalog
from abipin.sources.catalogs import catalog_against, catalog_of_channel, catalog_of_files
from abipin.specs import admits, admits_build, why_invalid
from abipin.text import counted, megabytes
from abipin.workers import Workers, start_workers

AUDIT = Policy(only_admitted=True, every_build=True)
# Where a match spec goes on after its name. A glob's brackets hold no `=`.
_AFTER_NAME = re.compile(r"(?=[\s=<>~]|!=|\[\w+\s*=|$)")


@dataclass(frozen=True)
class AuditOptions:
    """Which of a target's dependents to audit, against what, and where."""

    against: Sequence[str] = ()  # refs, in place of the usual releases
    packages: Sequence[str] = ()  # match specs, whose names may be globs
    python: str | None = None
    scheduler: str | None = None  # a Dask cluster's address
    confirm: bool = False  # whether to import the releases that settle each range
    is_typed: bool = True  # whether the user named `packages`, so that each has to match

    def __post_init__(self) -> None:
        for text in self.packages:
            if reason := why_invalid(_name_and_spec(text)[1]):
                cause = f"--package '{text}' is not a match spec ({reason})"
                raise AbipinError(cause, "write it like 'arrow-*' or 'arrow-cpp=0.17.0'")

    def is_named(self, name: str) -> bool:
        """Whether some files of the package of this name may be audited."""
        globs = [_name_and_spec(text)[0] for text in self.packages]
        return not globs or any(fnmatchcase(name, glob) for glob in globs)

    def unmatched(self, found: Sequence[Package]) -> list[str]:
        """Those of the user's specs that none of these packages matches."""
        typed = self.packages if self.is_typed else ()
        return [text for text in typed if not any(_matches(text, each) for each in found)]

    def selected(self, found: Iterable[Package]) -> list[Package]:
        """Those of the dependents that are to be audited."""
        named = (e for e in found if any(_matches(text, e) for text in self.packages or ["*"]))
        return [each for each in named if self.python is None or each.python in (None, self.python)]


def _name_and_spec(text: str) -> tuple[str, str]:
    """The glob on the name, and the rest as a match spec for any name."""
    name, rest = _AFTER_NAME.split(text.strip(), maxsplit=1)
    return name, f"any{rest}"


def _matches(text: str, package: Package) -> bool:
    glob, spec = _name_and_spec(text)
    if not fnmatchcase(package.name, glob):
        return False
    if spec == "any" or not package.version:  # a file that cannot be read may be of any version
        return True
    return admits(spec, package.version) and admits_build(spec, package.build)


def survey_target(
    target: AuditTarget, options: AuditOptions, announce: Callable[[str], None] = lambda note: None
) -> Survey:
    """Survey a channel or some packages. `announce` is told beforehand how much is downloaded."""
    project = target.project
    dependents, others = options.selected(target.dependents), []
    if options.packages or target.is_local:
        others = options.selected(target.others(options.is_named))
    if typos := options.unmatched([*dependents, *others]):
        cause = f"--package '{typos[0]}' matches no dependent of {project.provider.name}"
        raise NotFoundError(cause, "check the name and the version, --platform and --python")
    if target.dependents and not (dependents or others):
        raise NotFoundError("no dependent is left to audit", "check --package and --python")
    if options.against:
        catalog = catalog_against(project, options.against, target.own_files, target.channels)
    elif target.repodata:
        catalog = catalog_of_channel(project, [*target.own_files, *target.more_releases()])
    else:
        catalog = catalog_of_channel(project, (), target.own_files)
    if not capable(LinksLibraries, project.contracts):
        others = []
    if not target.is_local and (size := _download_size(target, dependents, others)):
        announce(size)
    if others and not _has_libraries(catalog, others[0]):
        others = []
    with start_workers(options.scheduler) as workers:
        found = survey([*dependents, *others], catalog, workers, options.confirm)
    strangers = set(others)
    kept = [e for e in found.changes if e.undeclared_links or e.dependent not in strangers]
    for text in options.unmatched([each.dependent for each in kept]):
        announce(f"'{text}' is left out: it does not require {found.provider}, or link to it")
    return replace(found, changes=tuple(kept))


def survey(
    dependents: Sequence[Package], catalog: Catalog, workers: Workers, confirm: bool = False
) -> Survey:
    """Judge each dependent against the releases that its pin admits. A bad file stops no other."""
    project, reader = catalog.project, ReleaseReader(workers)
    readings = read_dependents(project, dependents, workers)
    errors = {each: found for each, found in readings.items() if isinstance(found, AbipinError)}
    consumers = [
        Consumer(each, reading.needs, partial(getattr, reading, "host"))
        for each, reading in readings.items()
        if isinstance(reading, Reading)
    ]
    catalog = _listed(catalog, consumers)
    for consumer in consumers:
        try:
            catalog.admitted(consumer.package, consumer.pins.on(*catalog.names))
        except AbipinError as error:  # its pin is not valid
            errors[consumer.package] = error
    valid = [each for each in consumers if each.package not in errors]
    found = assess(valid, catalog, AUDIT, reader)
    if confirm:
        found = list(map(_confirmed, found))
    changes = {each.consumer.package: pin_change(each) for each in found}
    for each, cause in errors.items():
        pins = each.pins().on(*catalog.names) if each.kind == "conda" else Pins(each.kind)
        changes[each] = PinChange(each, pins, error=str(cause))
    unreachable = {
        str(e) for e in (*errors.values(), *reader.errors) if isinstance(e, NetworkError)
    }
    return Survey(
        project.provider.name, (*map(changes.__getitem__, dependents),), (*sorted(unreachable),)
    )


def _confirmed(found: Assessment) -> Assessment:
    from abipin.confirm.releases import confirm_ends  # slow to import

    if not (found.pins.text or found.is_affected):
        return found
    return confirm_ends(found.consumer.package.fetch(), found)


def _listed(catalog: Catalog, consumers: Sequence[Consumer]) -> Catalog:
    """The catalogue; an empty one if it cannot be listed and no consumer is tied to a release."""
    try:
        if consumers and catalog.versions:
            return catalog
    except AbipinError:
        has_breaks = bool(catalog.project.breaks)
        if any(e.needs.takes_any or (has_breaks and e.needs.is_compiled) for e in consumers):
            raise
    return catalog_of_files(catalog.project, ())


def _has_libraries(catalog: Catalog, sample: Package) -> bool:
    """Whether the provider has libraries, which a package could link to without requiring it."""
    linking = capable(LinksLibraries, catalog.project.contracts)
    try:
        newest = catalog.candidate(catalog.versions[-1], sample)
        outline = read_release(SnapshotRequest(newest, frozenset(each.name for each in linking)))
    except AbipinError:  # then no dependency on it could be proved
        return False
    return not all(each.is_empty(offer) for each, offer in offers_in(outline, linking))


def _download_size(
    target: AuditTarget, dependents: Sequence[Package], others: Sequence[Package]
) -> str | None:
    project = target.project
    unread = [each for each in (*dependents, *others) if known_reading(project, each) is None]
    if not unread:
        return None
    wants = {
        (each.platform, each.python, each.pins().on(*project.provider.names)) for each in unread
    }
    admitted = [
        own
        for own in target.own_files
        if any(
            own.fits(host_platform() if platform == NOARCH else platform, python)
            and pins.on(own.name).admits(own.version)
            for platform, python, pins in wants
        )
    ]
    own = f"{counted(len(unread), 'dependent')} ({megabytes(sum(e.size for e in unread))})"
    if undeclared := len(set(others).intersection(unread)):
        own += f", {undeclared} of them only to look for an undeclared link,"
    size = megabytes(sum(each.size for each in admitted))
    theirs = f"{counted(len(admitted), 'file')} of {project.provider.name} ({size})"
    return f"this downloads {own} and up to {theirs} from the channel; --package chooses fewer"
