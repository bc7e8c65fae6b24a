"""The modules that a conda package's own tests import."""

import re

from abipin.packages import archives
from abipin.packages.package import Artifact

# conda-build prints each import that it tries, and rattler-build lists them under `imports`.
_PRINTED = re.compile(r"^print\(\"import: '([\w.]+)'\"\)", re.M)
_LISTED = re.compile(r"^ *imports:\n((?: *- [\w.]+\n)+)", re.M)


def tested_imports(package: Artifact) -> set[str]:
    """Those of a package's own modules that its recipe's tests import. A wheel records none."""
    if package.kind != "conda" or not package.site_files:
        return set()
    script, listing = (
        (archives.read_info(package.path, name) or b"").decode(errors="replace")
        for name in ("info/test/run_test.py", "info/tests/tests.yaml")
    )
    names = {*_PRINTED.findall(script), *" ".join(_LISTED.findall(listing)).split()}
    return names.intersection((*package.python_modules, *package.extension_modules))
