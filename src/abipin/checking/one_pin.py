"""One of a consumer's pins, against the releases that it admits."""

from collections.abc import Sequence

from packaging.version import Version

from abipin.checking.admitted import Admitted
from abipin.compat.assess import assess
from abipin.compat.assessment import Assessment, Policy
from abipin.compat.judge import Consumer
from abipin.compat.release_reader import ReleaseReader
from abipin.sources.catalogs import catalogs_of_refs


def assess_ends(consumer: Consumer, admitted: Admitted, reader: ReleaseReader) -> Assessment:
    """A first look, which tells whether the consumer takes anything from the package.

    It judges the oldest and the newest release, and those that abipin.toml has something on.
    """
    project, versions = admitted.catalog.project, list(admitted.files)
    breaks = {each.version for each in project.breaks}
    marked = (each for each in versions if each in breaks or project.is_broken(each))
    return _assess(consumer, admitted, sorted({versions[0], *marked, versions[-1]}), reader)


def assess_the_rest(found: Assessment, admitted: Admitted, reader: ReleaseReader) -> Assessment:
    """Go on from `assess_ends` to every admitted release."""
    versions = list(admitted.files)
    is_done = len(found.fits) == len(versions)
    return found if is_done else _assess(found.consumer, admitted, versions, reader)


def _assess(
    consumer: Consumer, admitted: Admitted, versions: Sequence[Version], reader: ReleaseReader
) -> Assessment:
    refs, selection = admitted.refs(versions), admitted.catalog.selection
    [catalog], _ = catalogs_of_refs(refs, consumer.package, selection)
    return assess([consumer], catalog, Policy(), reader)[0]
