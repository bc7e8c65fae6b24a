"""What compiled modules import, by the Cython source that a package ships beside them."""

from abipin.contracts.python.conditions import Evaluator
from abipin.contracts.python.flow import Flow
from abipin.contracts.python.model import Use, top_of
from abipin.contracts.python.parsing import plain_imports
from abipin.packages.modules import is_a_test
from abipin.packages.package import LocalPackage


def compiled_uses(package: LocalPackage) -> dict[str, tuple[Use, ...]]:
    """By extension module, the unindented imports of its .pyx file."""
    own = {*package.extension_modules, *package.python_modules}
    compiled = own.difference(package.python_modules)
    sources = (path for path in package.site_files if path.endswith(".pyx"))
    names = {path: path[:-4].removesuffix("/__init__").replace("/", ".") for path in sources}
    wanted = {p for p, name in names.items() if name in compiled and not is_a_test(name)}
    if not wanted:
        return {}
    found = {}
    for path, data in package.read_files(wanted.__contains__):
        parent = path.rpartition("/")[0].replace("/", ".")
        tree = plain_imports(data.decode("utf-8-sig", "replace"))
        uses = Flow(tree, parent, Evaluator(package.platform, None)).on_import()
        # At language level 2, a plain name is first looked for beside the module.
        found[names[path]] = tuple(u for u in uses if f"{parent}.{top_of(u.module)}" not in own)
    return found
