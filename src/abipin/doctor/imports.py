"""Really importing an installed package: on request, or where it seems to take what nothing has."""

import re
from collections.abc import Collection, Iterator, Mapping

from packaging.utils import canonicalize_name

from abipin.compat.release_reader import TAKEN_FOR_GRANTED
from abipin.confirm.blame import IMPORT_FAILS
from abipin.confirm.loading import LoadPlan, load
from abipin.contracts import capable
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Guard, Needs
from abipin.doctor.environment import InstalledEnvironment
from abipin.doctor.unprovided import is_absent
from abipin.findings import MODULE_MISSING, Finding
from abipin.packages.installed import InstalledPackage
from abipin.packages.modules import absent_modules
from abipin.platforms import host_platform
from abipin.specs import name_of
from abipin.toolchain.runners import runner_for

_MISFIT = re.compile(r"(Import|ModuleNotFound|Attribute|Name|Syntax|Type|Value)Error\b")
_UNCONDITIONAL = (Guard(), Guard(is_of_command=True))


def unmet_by_python(
    environment: InstalledEnvironment,
    packages: Collection[InstalledPackage],
    contracts: Collection[str] | None,
) -> set[InstalledPackage]:
    """The packages that take a name which this Python's standard library is not seen to have."""
    unmet: set[InstalledPackage] = set()
    for contract in capable(LooksUpNames, contracts):
        taken = {each: contract.standard_needs(each) for each in packages}
        if questions := [need for own in taken.values() for need in own]:
            errors = contract.ask(questions, environment.executable, host_platform())
            unmet |= {e for e in packages if any(errors.get(n.dotted) != "" for n in taken[e])}
    return unmet


def import_failures(
    environment: InstalledEnvironment, package: InstalledPackage, needs: Needs, *, is_suspect: bool
) -> Iterator[Finding]:
    """A break if the package does not import, or else a warning for a module that ought to.

    Only an import can tell, since a package may supply a module itself as it starts. Any error
    counts for one that `is_suspect`, and else only an absent module.
    """
    always, parts = _users_of_absent_modules(environment, package, needs)
    main = package.main_modules if always or is_suspect else []
    if not (names := [*main, *parts]):
        return
    plan = LoadPlan((), names)
    loads = load(runner_for(package.platform), environment.executable, plan, environment.prefix)
    failed = {each.name: each.errors for each in loads if each.errors}
    # One of several may be a stray script, or a part for another system.
    if main and failed.keys() >= set(main):
        errors = failed[main[0]]
        if absent := absent_modules(" ".join(errors)):
            yield Finding(MODULE_MISSING, "break", absent[0], cause=errors[0], fix="install it")
        elif is_suspect:
            fix = "install it again, or a release for this Python"
            yield Finding(IMPORT_FAILS, "break", main[0], cause=errors[0], fix=fix)
        return
    for user, module in parts.items():
        if absent_modules(" ".join(failed.get(user, ()))) == [module]:
            cause = f"the module {user} does not import: {failed[user][0]}"
            fix = f"install {TAKEN_FOR_GRANTED[module]}"
            yield Finding(MODULE_MISSING, "warning", module, cause=cause, fix=fix)


def may_be_healthy(
    environment: InstalledEnvironment,
    package: InstalledPackage,
    failure: Finding,
    needs: Mapping[InstalledPackage, Needs],
) -> bool:
    """Whether a package that does not import by itself may work where it is really used.

    It may want settings or a display. Or another requires it, and imports it only on demand, as
    IPython imports matplotlib-inline only if the user has added matplotlib.
    """
    if not _MISFIT.match(failure.cause):
        return True
    if failure.module in TAKEN_FOR_GRANTED or not environment.requires(package):
        return False
    every = (need for each in needs.values() for need in each.needs)
    return package.modules.isdisjoint(need.module for need in every if need.guard in _UNCONDITIONAL)


def _users_of_absent_modules(
    environment: InstalledEnvironment, package: InstalledPackage, needs: Needs
) -> tuple[bool, dict[str, str]]:
    """Whether importing it imports an absent module; and its parts that lack a required one's."""
    required = package.pins().required
    expected = {
        module
        for module, holder in TAKEN_FOR_GRANTED.items()
        if canonicalize_name(name_of(holder)) in required
    }
    always, parts = set(), dict[str, str]()
    for need in needs.needs:
        if (top := need.module.partition(".")[0]) in environment.top_modules:
            continue
        if need.guard == Guard():
            always.add(top)
        elif need.guard == Guard(is_partial=True) and top in expected:
            parts.setdefault(top, need.used_by[0])
    users = {user: top for top, user in parts.items() if is_absent(top, package)}
    return any(is_absent(top, package) for top in sorted(always)), users
