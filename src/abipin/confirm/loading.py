"""Really loading a consumer's binaries in an environment, and what came of each."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from abipin.contracts.base import read_linked
from abipin.contracts.needs import Needs, families, imported_name, is_under
from abipin.files import scratch_folder
from abipin.packages.modules import is_a_test
from abipin.packages.package import LocalPackage
from abipin.toolchain.probing import probe_command
from abipin.toolchain.runners import Runner

IMPORT_TIMEOUT = 300

_SCRIPT = Path(__file__).with_name("probe.py")
_UNDEFINED = re.compile(r"^undefined symbol: (\w+)")  # as ldd words it


class Load(msgspec.Struct, frozen=True):
    """How loading one module, library or program went."""

    name: str
    errors: tuple[str, ...] = ()  # the exception and those that led to it, or the loader's lines
    is_binary: bool = False  # whether a binary or the loader raised it, and not Python code
    warnings: tuple[str, ...] = ()
    from_host: tuple[str, ...] = ()  # the libraries that came from outside the environment
    is_crash: bool = False

    def took_from_host(self, library: str) -> bool:
        """Whether the library was loaded from outside the environment."""
        return any(f"{name}.".startswith(f"{library}.") for name in self.from_host)


@dataclass(frozen=True)
class LoadPlan:
    """What to load: the binaries that have needs on the provider, and then the other modules."""

    users: Sequence[str]
    modules: Collection[str]  # which names are imported; the rest are paths
    variants: Sequence[str] = ()  # whose modules are imported under their parent's name
    packages: Sequence[str] = ()  # what its users import; `modules` has them too

    @classmethod
    def of(
        cls,
        taken: Needs,
        extension_modules: Collection[str],
        python_modules: Collection[str] = (),
        all_variants: Collection[str] = (),
    ) -> "LoadPlan":
        """`all_variants` are the consumer's, those that this release would not load included."""
        taken = taken.compiled
        variants = [package for family in families(all_variants) for package in family]
        idle = set(variants).difference(taken.variants)
        loaded = (name for name in (*extension_modules, *taken.modules) if not is_under(name, idle))
        own = {imported_name(name, variants) for name in loaded}
        users = {imported_name(name, variants) for name in taken.users}
        if not (own or users):
            own = {name for name in python_modules if "." not in name}
        modules = {name for name in own if name in users or not is_a_test(name)}
        return cls(sorted(users), modules, variants)

    def with_packages(self, packages: Sequence[str]) -> "LoadPlan":
        """The plan that also imports these packages of the consumer's."""
        return replace(self, modules={*self.modules, *packages}, packages=packages)

    @property
    def names(self) -> list[str]:
        """All that is loaded, in order."""
        return [*self.users, *sorted(set(self.modules).difference(self.users))]


def as_plug_ins(loads: Sequence[Load], packages: Iterable[LocalPackage]) -> list[Load]:
    """The loads without the symbols that a library gets from one of these packages' programs.

    The loader is asked about a plug-in alone, and not within the program that opens it.
    """
    if not any(_UNDEFINED.match(error) for each in loads for error in each.errors):
        return list(loads)
    binaries = (each for package in packages for each in read_linked(package).binaries.items())
    programs = {path.lstrip("/"): linkage for path, linkage in binaries if linkage.is_program}
    supplied = {name for e in programs.values() for names in e.exports.values() for name in names}

    def still_wanting(errors: Iterable[str]) -> tuple[str, ...]:
        return tuple(e for e in errors if supplied.isdisjoint(_UNDEFINED.findall(e)))

    return [
        e if e.name in programs else msgspec.structs.replace(e, errors=still_wanting(e.errors))
        for e in loads
    ]


def load(runner: Runner, python: Path, plan: LoadPlan, prefix: Path | None = None) -> list[Load]:
    """Load all in one process, without the network. A crash ends the list."""
    names = plan.names
    with scratch_folder() as folder:
        output = folder / "outcome"
        output.touch()
        job = {"names": names, "modules": sorted(plan.modules), "output": str(output)}
        (folder / "job").write_text(json.dumps(job | {"prefix": prefix and str(prefix)}))
        done = runner.attempt(
            probe_command(python, _SCRIPT, folder / "job"), timeout=IMPORT_TIMEOUT
        )
        if fault := runner.fault(done):
            raise runner.error(fault, done)
        whole_lines = output.read_bytes().split(b"\n")[:-1]
    loads = [msgspec.json.decode(line, type=Load) for line in whole_lines]
    if len(loads) < len(names):
        error, is_crash = f"the importing process {done.ending}", not done.timed_out
        loads.append(Load(names[len(loads)], (error,), is_binary=is_crash, is_crash=is_crash))
    return loads
