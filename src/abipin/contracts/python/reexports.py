"""Following a name through those of a package's own modules that only pass it on."""

import sys
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from abipin.contracts.python.conditions import Imported
from abipin.contracts.python.model import ATTRIBUTE, Use, top_of
from abipin.packages.modules import prefixes

_MAX_STEPS = 4  # modules may pass a name on in a circle


def traced(use: Use, passed_on: Mapping[str, Imported]) -> Iterator[Use]:
    """The use, and what it reads further on: `own.compat.np.float` is `numpy.float`.

    `passed_on` has, by dotted name, the package's variables that stand for something imported.
    """
    yield use
    if use.kind != ATTRIBUTE:
        return
    for _ in range(_MAX_STEPS):
        variables = (each for each in prefixes(use.dotted)[:-1] if len(each) > len(use.module))
        variable = next((each for each in variables if each in passed_on), None)
        if variable is None or top_of(passed_on[variable].module) in sys.stdlib_module_names:
            return
        origin = passed_on[variable]
        symbol = (origin.symbol + use.dotted.removeprefix(variable)).lstrip(".")
        use = replace(use, module=origin.module, symbol=symbol)
        yield use
