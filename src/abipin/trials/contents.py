"""What a conda package must hold: the promised pins, and the binaries that were gated."""

import hashlib
from collections.abc import Sequence

from packaging.version import Version

from abipin.artifacts import archives
from abipin.artifacts.artifact import Artifact
from abipin.config.model import Project
from abipin.config.promises import run_exports
from abipin.manifest import Check
from abipin.trials.outcomes import tried_once

PINS = "pins"


def pins_text(specs: Sequence[str]) -> str:
    return "; ".join(sorted(specs))


def check_pins(project: Project, package: Artifact) -> Check:
    promised, exported = run_exports(project, Version(package.version)), package.run_exports()
    if lacking := set(promised) - set(exported):
        return Check(PINS, "failed", f"its run_exports lack {pins_text(list(lacking))}")
    return Check(PINS, "passed", pins_text(promised))


def check_binaries(package: Artifact, wheel: Artifact) -> list[Check]:
    def compare() -> list[Check]:
        name, ours, gated = "same binaries", _digests(package), _digests(wheel)
        if differing := sorted(path for path in ours | gated if ours.get(path) != gated.get(path)):
            return [Check(name, "failed", f"{differing[0]} is not as in {wheel.path.name}")]
        return [Check(name, "passed", f"byte for byte those of {wheel.path.name}")]

    return tried_once((package.sha256, wheel.sha256), compare)


def _digests(artifact: Artifact) -> dict[str, bytes]:
    binaries = set(artifact.extension_modules.values())
    return {
        member.site_path: hashlib.sha256(member.read()).digest()
        for member in archives.members(artifact.path)
        if member.site_path in binaries and member.site_path
    }
