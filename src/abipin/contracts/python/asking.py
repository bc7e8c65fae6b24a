"""Asking an imported provider for the names that its files do not settle."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from abipin.contracts.names import LooksUpNames
from abipin.contracts.needs import Need
from abipin.contracts.python import fit
from abipin.contracts.python.model import ATTRIBUTE, CALLED, RAISED, Names
from abipin.files import scratch_folder
from abipin.packages.modules import is_private
from abipin.packages.package import LocalPackage

_PROBE = Path(__file__).with_name("probe.py")
_IMPORT_TIMEOUT = 120


class Asking(LooksUpNames[Names]):
    """The part of the `python` contract that imports a provider."""

    def questions(self, needs: Sequence[Need], offer: Names, is_installed: bool) -> list[Need]:
        return fit.questions(needs, offer, is_installed)

    def on_binaries(self, needs: Sequence[Need], offer: Names) -> tuple[list[Need], list[Need]]:
        found: tuple[list[Need], list[Need]] = [], []
        for need in needs:
            if module := fit.in_compiled_module(need, offer):
                found[is_private(module)].append(need)
        return found

    def unspelt(self, needs: Sequence[Need], offer: Names, package: LocalPackage) -> list[Need]:
        homes = {need: fit.in_compiled_module(need, offer) or "" for need in needs}
        named = [need for need in needs if need.dotted != homes[need]]
        paths = {package.extension_modules.get(homes[need]) for need in named} - {None}
        spelt = set()
        for path, data in package.read_files(paths.__contains__):
            for need in (each for each in named if homes[each] == package.module_paths[path]):
                parts = need.dotted.removeprefix(f"{homes[need]}.").replace(CALLED, "").split(".")
                if all(part.encode() + b"\0" in data for part in parts):
                    spelt.add(need)
        return [need for need in named if need not in spelt]

    def ask(self, questions: Sequence[Need], python: Path, platform: str) -> dict[str, str]:
        from abipin.toolchain.probing import probe_command
        from abipin.toolchain.runners import runner_for

        names = {(n.dotted, n.module, n.symbol, n.kind == ATTRIBUTE) for n in questions}
        premises = {
            (p.text, p.module, p.symbol, p.comparison) for n in questions for p in n.premises
        }
        job = {"names": sorted(names), "premises": sorted(premises)}
        with scratch_folder() as folder:
            (folder / "job").write_text(json.dumps(job))
            (folder / "answers").touch()
            command = probe_command(python, _PROBE, folder / "job", folder / "answers")
            runner_for(platform).attempt(command, timeout=_IMPORT_TIMEOUT)
            whole_lines = (folder / "answers").read_bytes().split(b"\n")[:-1]
        return dict(map(json.loads, whole_lines))

    def is_settled(self, questions: Sequence[Need], answers: Mapping[str, str]) -> bool:
        asked = (
            key for need in questions for key in (need.dotted, *(e.text for e in need.premises))
        )
        return not any(answers.get(key, RAISED).startswith(RAISED) for key in asked)

    def answered(self, offer: Names, answers: Mapping[str, str]) -> Names:
        return replace(offer, answers=dict(answers))
