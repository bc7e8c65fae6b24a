"""A contract that abipin does not have: a module names the colours that it wants and gives."""

import re

from abipin.contracts.capabilities import ReadsBinaries
from abipin.contracts.needs import Need, Needs
from abipin.findings import Finding


def colours(data, verb):
    """From strings such as `wants paint:red`."""
    return [each.decode().split(":") for each in re.findall(rb"%s (\w+:\w+)" % verb, data)]


class Colours(ReadsBinaries):
    name = "colours"
    offer_type = dict[str, list[str]]

    def needs(self, binary):
        wanted = colours(binary.data, b"wants")
        return Needs(tuple(Need(palette, colour, "colour") for palette, colour in wanted))

    def offers(self, package, inspection):
        offer = {}
        for _, data in package.read_files(lambda path: path.endswith(".so")):
            for palette, colour in colours(data, b"gives"):
                offer.setdefault(palette, []).append(colour)
        return offer

    def claim(self, need, offer, other_requirements):
        return int(need.module in offer)

    def fit(self, need, offer):
        if need.symbol not in offer.get(need.module, ()):
            yield missing(need.module, need.symbol)

    def diff(self, old, new, private):
        for palette in old:
            yield from (missing(palette, c) for c in old[palette] if c not in new.get(palette, ()))


def missing(palette, colour):
    return Finding("colour-missing", "break", palette, colour, cause=f"there is no {colour}")
