"""import-cycle: extension modules that import each other in a circle."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from abipin.findings import Finding
from abipin.gates.candidate import GateInput
from abipin.packages.modules import is_private

RULE = "import-cycle"


def check(candidate: GateInput) -> Iterator[Finding]:
    """A finding for each circle of extension modules that import each other."""
    # A Python package and its submodules refer to each other as a matter of course.
    compiled = {name: each for name, each in candidate.offer.modules.items() if each.compiled}
    graph = {name: [to for to in each.imports if to in compiled] for name, each in compiled.items()}
    for cycle in cycles(graph):
        yield Finding(
            RULE,
            "break",
            cycle[0],
            new=" -> ".join([*cycle, cycle[0]]),
            cause="Importers that forbid cycles fail on each module that leads into this one.",
            fix="Move what these modules share into one of them, or into a .pxi that both include.",
        )


def cycles(graph: Mapping[str, Sequence[str]]) -> list[list[str]]:
    """The shortest cycle through each edge that lies on one, starting at a public module."""
    found: dict[frozenset[str], list[str]] = {}
    for start in sorted(graph, key=lambda name: (is_private(name), name)):
        for first in graph[start]:
            if path := _shortest_path(graph, first, start):
                found.setdefault(frozenset(path), [start, *path[:-1]])
    return list(found.values())


def _shortest_path(graph: Mapping[str, Sequence[str]], start: str, goal: str) -> list[str] | None:
    paths, seen = deque([[start]]), {start}
    while paths:
        path = paths.popleft()
        if path[-1] == goal:
            return path
        fresh = [name for name in graph[path[-1]] if name not in seen]
        seen.update(fresh)
        paths.extend([*path, name] for name in fresh)
    return None
