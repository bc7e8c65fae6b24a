"""Libraries and modules that no installed package provides. The host's libraries are not seen."""

from collections.abc import Iterator, Sequence

from abipin.compat.attribution.across_packages import is_entry_point
from abipin.contracts import capable
from abipin.contracts.capabilities import LinksLibraries
from abipin.contracts.needs import Guard, Need, Needs
from abipin.doctor.environment import InstalledEnvironment
from abipin.findings import LIBRARY_MISSING, MODULE_MISSING, Finding, unknown
from abipin.packages.installed import InstalledPackage
from abipin.packages.modules import is_a_test, is_named_after
from abipin.process import Command, run_foreign
from abipin.text import some_of

_FIND = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]) or 'absent')"


def unprovided(
    package: InstalledPackage, needs: Sequence[Need], lacks_a_requirement: bool
) -> Iterator[Finding]:
    """A finding for each library: a break, a doubt, or a note where only a part needs it."""
    labels = [package.module_paths.get(path, path.lstrip("/")) for path in package.binary_paths]
    labels = [each for each in labels if not is_a_test(each)]
    entries = {each for each in labels if is_entry_point(package, each)} or set(labels)
    linking = capable(LinksLibraries)
    lacking = {
        n.module for n in needs if not any(each.is_of_the_system(n.module) for each in linking)
    }
    for library in sorted(lacking):
        own = [need for need in needs if need.module == library]
        users = sorted({user for need in own for user in need.used_by})
        cause = f"{some_of(users, 1)} needs {library}, which no installed package provides"
        is_whole = entries <= set(users)
        is_meant = package.kind == "conda" or any(_leads_out(package, need) for need in own)
        if (lacks_a_requirement and entries.intersection(users)) or (is_whole and is_meant):
            yield Finding(LIBRARY_MISSING, "break", library, cause=cause, fix="install its package")
        elif is_whole:
            yield Finding(
                LIBRARY_MISSING, "warning", library, cause=cause, fix="install its package"
            )
            yield unknown(
                library, "the system may have it, which is not looked at", "add --confirm"
            )
        else:
            fix = "install it, if you use that part"
            yield Finding(LIBRARY_MISSING, "info", library, cause=f"{cause}; {fix}", fix=fix)


def absent_requirements(
    package: InstalledPackage, needs: Needs, environment: InstalledEnvironment
) -> Iterator[Finding]:
    """A finding for each package that it requires and always imports, and that is not there."""
    if not (lacking := environment.lacked_by(package)):
        return
    always = {need.module.partition(".")[0] for need in needs.needs if need.guard == Guard()}
    for module in sorted(each for each in always if is_named_after(each, lacking)):
        if is_absent(module, package):
            cause = f"ModuleNotFoundError: No module named '{module}'"
            yield Finding(MODULE_MISSING, "break", module, cause=cause, fix="install it")


def is_absent(module: str, package: InstalledPackage) -> bool:
    """Whether the package's Python finds no such module, by an import hook either."""
    command: Command = [package.executable, "-I", "-B", "-c", _FIND, module]
    return run_foreign(command, timeout=60).stdout.strip() == "absent"


def _leads_out(package: InstalledPackage, need: Need) -> bool:
    """Whether the search path leads out of the package, and so expects another one there."""
    tops = {path.partition("/")[0] for path in package.site_files}
    return any(folder.partition("/")[0] not in tops for folder in need.folders)
