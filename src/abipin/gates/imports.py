"""import-fails: a module that raises, crashes or hangs."""

from collections.abc import Collection, Iterator

from abipin.contracts.cython.model import NOT_IMPORTED
from abipin.contracts.needs import families, variant_of
from abipin.findings import Finding, unknown
from abipin.gates.candidate import GateInput
from abipin.packages.modules import is_private
from abipin.text import some_of

RULE = "import-fails"
_FIX = (
    "Mend the import. If it needs a package that is left out on purpose, name that in "
    "provider.import_requirements. provider.ignored_modules passes over a module."
)


def check(candidate: GateInput) -> Iterator[Finding]:
    """A finding for each module of the candidate that does not import."""
    failed = {name: each.error for name, each in candidate.offer.modules.items() if each.error}
    idle = _idle_variants(candidate, failed)
    for variant in idle:
        cause = "Another variant is loaded in its place here, so only its files were compared."
        yield Finding(RULE, "info", variant, cause=cause)
    failed = {name: error for name, error in failed.items() if not variant_of(f"{name}.", idle)}
    untried = {name: error for name, error in failed.items() if error.startswith(NOT_IMPORTED)}
    for error in dict.fromkeys(untried.values()):
        names = [name for name in untried if untried[name] == error]
        is_all = len(names) == len(candidate.offer.modules)
        which = "Its modules were" if is_all else f"{some_of(names)}:"
        fix = "Gate it on its own platform, or gate a snapshot that was saved there."
        yield unknown(None, f"{which} {error}.", fix)
    for name, error in failed.items():
        if name in untried:
            continue
        yield Finding(
            RULE,
            "warning" if is_private(name) else "break",
            name,
            new=error,
            cause="It cannot be imported in a fresh environment.",
            fix=_FIX,
        )


def _idle_variants(candidate: GateInput, failed: Collection[str]) -> list[str]:
    """The variants that do not import, beside one that does: the package has chosen that one."""
    if not failed or candidate.file is None:
        return []
    from abipin.contracts.cython.reader import variant_compiled_in  # slow to import

    artifact = candidate.file.fetch()
    modules = artifact.module_paths
    binaries = artifact.read_files(modules.__contains__)
    variants = {variant_compiled_in(data, modules[path]) for path, data in binaries}
    idle = []
    for family in families(sorted(filter(None, variants))):
        unloaded = [each for each in family if each in failed]
        idle += unloaded if len(unloaded) < len(family) else []
    return idle
