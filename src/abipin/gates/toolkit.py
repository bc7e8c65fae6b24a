"""What a newer toolkit changes in the types that a release's .pxd files leave to its headers."""

from functools import reduce

from abipin.cache import cache_get, cache_key, cache_put
from abipin.config.model import Project
from abipin.contracts import chosen
from abipin.contracts.cython import Cython, modules_of
from abipin.contracts.cython.header_texts import toolkit_headers
from abipin.errors import AbipinError
from abipin.findings import UNKNOWN, Finding, unknown
from abipin.packages.modules import is_private
from abipin.packages.snapshot import Snapshot
from abipin.process import redact
from abipin.text import sentence, some_of
from abipin.toolchain.front_end import CLANG_SPECS
from abipin.toolchain.headers import cross_header_wheels, headers_for, with_toolkit
from abipin.versions import parse_version

_VERSION = 1  # raise it when cached findings are out of date


def changes(project: Project, old: Snapshot, new: Snapshot, private: bool) -> list[Finding]:
    """The changes from the toolkit of `old` to that of `new`, in what old .pxd files name."""
    earlier, later = parse_version(old.version), parse_version(new.version)
    lines = {project.line_name_or_none(each) for each in (earlier, later)}
    has_toolkit = all(name and project.lines[name].headers for name in lines)
    is_asked = any(each.name == Cython.name for each in chosen(project.contracts))
    # A release's toolkit is chosen by the first two numbers of its version.
    if not (is_asked and has_toolkit) or earlier.release[:2] == later.release[:2]:
        return []
    offer = modules_of(old)
    if not (headers := sorted({each for pxd in offer.pxds.values() for each in pxd.headers})):
        return []
    try:
        return _cached(reduce(with_toolkit, (earlier, later), project), old, new, private)
    except AbipinError as error:
        cause = f"The types in {some_of(headers)} were not compared: {redact(error.cause)}."
        return [unknown(None, cause, sentence(error.fix))]


def _cached(project: Project, old: Snapshot, new: Snapshot, private: bool) -> list[Finding]:
    versions = [parse_version(each.version) for each in (old, new)]
    wheels = (cross_header_wheels(project, each, "matching", new.platform) for each in versions)
    before, after = ([file.sha256 or file.fetch().sha256 for file in files] for files in wheels)
    if before == after:
        return []
    subject = (old.sha256, project.provider.ignored_modules, private)
    key = cache_key(_VERSION, Cython.version, CLANG_SPECS, subject, before, after, new.platform)
    if (known := cache_get("types", key, list[Finding])) is not None:
        return known
    found = _compare(project, old, new, private)
    is_settled = all(each.module for each in found if each.rule == UNKNOWN)
    return cache_put("types", key, found) if is_settled else found


def _compare(project: Project, old: Snapshot, new: Snapshot, private: bool) -> list[Finding]:
    from abipin.contracts.cython.externs import extern_changes, externs_of

    offer = modules_of(old)
    modules = [name for name in offer.pxds if private or not is_private(name)]
    externs = externs_of(offer, modules)
    toolkits = [
        headers_for(project, parse_version(each.version), "matching", new.platform)
        for each in (old, new)
    ]
    # The package's own headers are the old ones on both sides: their changes are found elsewhere.
    before, after = (
        toolkit_headers(t.include_folders, offer.pxds, offer.headers) for t in toolkits
    )
    return list(extern_changes(externs, before, after, new.platform, is_whole=True))
