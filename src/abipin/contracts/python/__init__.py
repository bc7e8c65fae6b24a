"""Python names: the modules, and the names in them, that a consumer's source takes on import."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from abipin.contracts.base import Inspection
from abipin.contracts.capabilities import ExplainsErrors, ReadsPackages
from abipin.contracts.linked import Linked
from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Need, Needs
from abipin.contracts.python import fit
from abipin.contracts.python.model import ATTRIBUTE, Module, Names, top_of
from abipin.files import scratch_folder
from abipin.findings import Finding
from abipin.packages.modules import prefixes
from abipin.packages.package import LocalPackage

_PROBE = Path(__file__).with_name("probe.py")
_IMPORT_TIMEOUT = 120


class Python(ReadsPackages[Names], LooksUpNames[Names], ExplainsErrors[Names]):
    """Both sides are read from source. What is slow to load is imported on use."""

    name = "python"
    version = 7
    offer_type = Names

    def package_needs(self, package: LocalPackage, linked: Linked) -> Needs:
        from abipin.contracts.python.reach import Reach
        from abipin.contracts.python.sources import read_sources

        return Needs(tuple(Reach(package, read_sources(package, self.version)).needs()))

    def offers(self, package: LocalPackage, inspection: Inspection) -> Names:
        from abipin.contracts.python.sources import read_sources

        holders = [package]
        if not (package.python_modules or package.extension_modules):  # a metapackage
            holders += [each for each in inspection.parts() if isinstance(each, LocalPackage)]
        read = [read_sources(each, self.version) for each in holders]
        shipped = [name for e in holders for name in (*e.python_modules, *e.extension_modules)]
        modules = dict.fromkeys(shipped, Module(is_opaque=True))
        modules |= {name: module for each in read for name, module in each.modules.items()}
        return Names(
            package.version,
            modules,
            tuple(sorted({each for name in modules for each in prefixes(name)} - modules.keys())),
            tuple(sorted({name for each in read for name in each.patched})),
            any(each.patches_any for each in read),
            tuple(sorted(package.pins().required)) if modules else (),
        )

    def claim(self, need: Need, offer: Names, other_requirements: Collection[str]) -> int:
        return fit.claim(need, offer, other_requirements)

    def may_have_lost(self, need: Need, offer: Names, other_requirements: Collection[str]) -> bool:
        return fit.may_have_lost(need, offer, other_requirements)

    def shares_namespace(self, need: Need, offer: Names) -> bool:
        return top_of(need.module) in offer.modules or top_of(need.module) in offer.namespaces

    def fit(self, need: Need, offer: Names) -> Iterable[Finding]:
        return [finding for _, finding in self.fit_all([need], offer)]

    def fit_all(self, needs: Sequence[Need], offer: Names) -> Iterator[tuple[Need, Finding]]:
        return fit.fit_all(needs, offer)

    def questions(self, needs: Sequence[Need], offer: Names, is_installed: bool) -> list[Need]:
        return fit.questions(needs, offer, is_installed)

    def ask(self, questions: Sequence[Need], python: Path, platform: str) -> dict[str, str]:
        from abipin.toolchain.runners import runner_for

        job = {(n.dotted, n.module, n.symbol, n.kind == ATTRIBUTE) for n in questions}
        with scratch_folder() as folder:
            (folder / "job").write_text(json.dumps(sorted(job)))
            (folder / "answers").touch()
            command: list[str | Path] = [python, "-I", _PROBE, folder / "job", folder / "answers"]
            runner_for(platform).attempt(command, timeout=_IMPORT_TIMEOUT)
            whole_lines = (folder / "answers").read_bytes().split(b"\n")[:-1]
        return dict(map(json.loads, whole_lines))

    def answered(self, offer: Names, answers: Mapping[str, str]) -> Names:
        return replace(offer, answers=dict(answers))

    def explain(self, error: str, taken: Needs, packages: Collection[str]) -> Finding | None:
        return fit.explain(error, taken.of(self.name))

    def culprit(self, error: str) -> str | None:
        return None  # the error does not say who should have had the name

    def diff(self, old: Names, new: Names, private: bool) -> Iterable[Finding]:
        return ()  # a name is judged only where a consumer takes it

    def is_empty(self, offer: Names) -> bool:
        return not offer.modules

    def has_binaries(self, offer: Names) -> bool:
        return False
