"""Repairs a wheel for the oldest platform that its symbols allow: WHEEL OUTPUT_FOLDER.

auditwheel's own `--plat auto` takes the C library from the first extension module, and stops if
that calls nothing in it. This is a program since auditwheel changes the current folder.
"""

# mypy: disable-error-code="import-untyped"

import sys
from pathlib import Path

from auditwheel.architecture import Architecture
from auditwheel.libc import Libc
from auditwheel.main import main
from auditwheel.wheel_abi import analyze_wheel_abi


def oldest_platform(wheel: Path) -> str:
    """The tag that `auto` would choose for a wheel that was built on this machine."""
    found = analyze_wheel_abi(
        Libc.detect(),
        Architecture.detect(),
        wheel,
        frozenset(),
        disable_isa_ext_check=False,
        allow_graft=True,
    )
    fits_none = found.overall_policy == found.policies.linux
    return str((found.policies.lowest if fits_none else found.overall_policy).name)


if __name__ == "__main__":
    file, output = sys.argv[1:]
    sys.argv[1:] = ["repair", "--plat", oldest_platform(Path(file)), "-w", output, file]
    sys.exit(main())
