"""The direct calls and jumps in a library's code, as a search of its bytes finds them."""

import bisect
import contextlib
from collections.abc import Iterator


class Calls:
    """Sites in ascending order, each with its target.

    Few targets are ever asked about, so looking for each costs less than an index of them all.
    """

    def __init__(self) -> None:
        self.called: set[int] = set()
        self._sites: list[int] = []
        self._targets: list[int] = []
        self._sites_by_target: dict[int, list[int]] = {}

    def add(self, sites: list[int], targets: list[int], within: range) -> None:
        """Take in those of the next segment's calls whose sites are `within` a range."""
        kept = slice(*(bisect.bisect_left(sites, end) for end in (within.start, within.stop)))
        self._sites += sites[kept]
        self._targets += targets[kept]
        self.called.update(targets[kept])

    def to(self, target: int) -> list[int]:
        """The sites that call or jump to an address."""
        if target in self.called and target not in self._sites_by_target:
            sites = self._sites_by_target[target] = []
            index = -1
            with contextlib.suppress(ValueError):
                while True:
                    index = self._targets.index(target, index + 1)
                    sites.append(self._sites[index])
        return self._sites_by_target.get(target, [])

    def before(self, site: int) -> Iterator[tuple[int, int]]:
        """The earlier sites with their targets, the nearest first."""
        for index in reversed(range(bisect.bisect_left(self._sites, site))):
            yield self._sites[index], self._targets[index]
