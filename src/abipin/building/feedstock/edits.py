"""Edits of a recipe's text that touch as few lines as they can. The caller checks each result."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Literal

from abipin.building.feedstock.outline import ITEM, RecipeNode, outline
from abipin.building.recipes import Builder
from abipin.specs import name_of

# The provider's entries are corrected under their selectors, or give way to one with no selector.
# A template for a name is taken to be the provider's, but for the last way.
EditWay = Literal["in place", "afresh", "in place, if plainly named"]
EXPORTING_KINDS = ("weak", "strong")  # the others only constrain, or apply to noarch consumers
RUN_KEYS = ("run", "run_constraints", "run_constrained")

_EXPRESSION = re.compile(r"\$?\{\{.*?\}\}")
_VARIABLE = re.compile(r"[A-Za-z_]\w*")
_FLOW_ENTRY = re.compile(r""""[^"]*"|'[^']*'|(?:\$?\{\{.*?\}\}|[^,\s])(?:\{\{.*?\}\}|[^,])*""")
_PINNED_NAME = re.compile(r"""\$?\{\{\s*\w+\(\s*["']([\w.-]+)["']\s*[,)]""")


class RecipeText:
    """A recipe under edit. An output is given by its place among `outputs`."""

    def __init__(self, text: str, builder: Builder) -> None:
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._section = "build" if builder == "conda-build" else "requirements"
        self._root = outline(self._lines)

    def __str__(self) -> str:
        return "".join(self._lines)

    @property
    def outputs(self) -> list[RecipeNode]:
        """Each block that may describe a package. The last is the recipe itself."""
        listed = [each for outputs in self._root.all("outputs") for each in outputs.walk()]
        return [*(each for each in listed if each.key == ITEM and _name_in(each)), self._root]

    def places_of(self, name: str) -> list[int]:
        """The outputs whose name, which may be a template, can be this one; the likeliest first."""
        fixed = {}
        for place, output in enumerate(self.outputs):
            parts = _EXPRESSION.split(_name_in(output))
            if re.fullmatch(".*".join(map(re.escape, parts)), name, re.I):
                fixed[place] = sum(map(len, parts))
        return sorted(fixed, key=lambda place: -fixed[place])

    def definitions(self, variable: str) -> list[tuple[int, re.Match[str]]]:
        """Each line that sets a variable. The match's first group is the value, unquoted."""
        value = r"""\s*["']?(.+?)["']?\s*"""
        jinja = re.compile(rf"\{{%-?\s*set\s+{variable}\s*={value}-?%\}}")
        in_context = re.compile(rf"^\s+{variable}:{value}(?:#.*)?$")
        context = {each.line for block in self._root.all("context") for each in block.walk()}
        return [
            (number, match)
            for number, line in enumerate(self._lines)
            if (match := (in_context if number in context else jinja).search(line))
        ]

    def set_export(self, place: int, entry: str, names: Collection[str], way: EditWay) -> None:
        """Make `entry` the output's export of the packages `names`."""
        self._spread(self._lists(place))
        own = [each for each in self._entries(place) if _exports_one_of(each, names, way)]
        for item in reversed(own):
            if way == "afresh":
                self._splice(item.line, item.end, [])
            else:
                for leaf in _leaves(item):
                    self._set_value(leaf, entry)
        if way == "afresh" or not own:
            self._add_export(place, entry)

    def rewrite_run(self, place: int, rewritten: Callable[[str], str | None]) -> None:
        """Replace each of an output's run requirements and constraints that has a new spelling."""
        self._spread(self._run_lists(place))
        items = [item for each in self._run_lists(place) for item in each.all(ITEM)]
        for leaf in (leaf for item in items for leaf in _leaves(item)):
            if new := rewritten(leaf.value.strip("\"'")):
                self._set_value(leaf, new)

    def add_run(self, place: int, entry: str) -> None:
        """Add a run requirement to an output."""
        self._add(self.outputs[place], ["requirements", "run", ITEM], f" {entry}")

    def ignores_exports_of(self, names: Collection[str]) -> bool:
        """Whether any output may ignore the run_exports of one of these packages."""
        blocks = (each for each in self._root.walk() if each.key.startswith("ignore_run_exports"))
        values = " ".join(each.value for block in blocks for each in block.walk())
        return not set(re.findall(r"[\w.-]+", values)).isdisjoint(names)

    def _run_lists(self, place: int) -> list[RecipeNode]:
        blocks = self.outputs[place].all("requirements")
        return [each for block in blocks for each in block.children if each.key in RUN_KEYS]

    def raise_build_numbers(self, places: Sequence[int]) -> None:
        """Add one to each number or variable that the outputs' build numbers come from."""
        sources: dict[int, re.Match[str]] = {}
        stated = [_numbers_in(self.outputs[each]) or _numbers_in(self._root) for each in places]
        for number in itertools.chain(*stated):
            sources |= self._sources_of(number)
        for line, match in sources.items():
            raised = f"{match.string[: match.start(1)]}{int(match[1]) + 1}"
            self._lines[line] = raised + match.string[match.end(1) :]
        if not all(stated):
            self._add(self._root, ["build", "number"], " 1")

    def _sources_of(self, number: RecipeNode) -> dict[int, re.Match[str]]:
        if literal := re.match(r"""\s*number:\s*["']?(\d+)""", self._lines[number.line]):
            return {number.line: literal}
        variables = _VARIABLE.findall(number.value)
        for variable in variables:  # which grows by those that they are made of
            definitions = self.definitions(variable)
            if found := {line: match for line, match in definitions if match[1].isdecimal()}:
                return found
            used = (each for _, match in definitions for each in _VARIABLE.findall(match[1]))
            variables += [each for each in used if each not in variables]
        return {}

    def _run_exports(self, place: int) -> list[RecipeNode]:
        """conda-build also takes the key directly below an output."""
        output = self.outputs[place]
        holders = (*output.all(self._section), output)
        return [each for holder in holders for each in holder.all("run_exports")]

    def _lists(self, place: int) -> Iterator[RecipeNode]:
        for exports in self._run_exports(place):
            yield exports
            yield from (each for each in exports.children if each.key in EXPORTING_KINDS)

    def _entries(self, place: int) -> list[RecipeNode]:
        return [item for each in self._lists(place) for item in each.all(ITEM)]

    def _spread(self, lists: Iterable[RecipeNode]) -> None:
        """Give each entry of a list that is written on one line a line of its own."""
        for node in reversed([each for each in lists if each.value]):
            is_flow = node.value.startswith("[")
            entries = _FLOW_ENTRY.findall(node.value[1:-1]) if is_flow else [node.value]
            line = self._lines[node.line]
            rest = line[node.value_column + len(node.value) :].rstrip("\r\n")
            items = [f"{' ' * (node.column + 2)}- {each.strip()}{rest}" for each in entries]
            self._splice(
                node.line, node.line + 1, [line[: node.value_column].rstrip() + rest, *items]
            )

    def _add_export(self, place: int, entry: str) -> None:
        exports = next(iter(self._run_exports(place)), None)
        if exports is None:
            self._add(self.outputs[place], [self._section, "run_exports", ITEM], f" {entry}")
        elif all(each.key == ITEM for each in exports.children):
            self._add(exports, [ITEM], f" {entry}")
        else:
            # Into a list that a removal has emptied, if there is one.
            empty = (k.key for k in exports.children if k.key in EXPORTING_KINDS and not k.children)
            self._add(exports, [next(empty, "weak"), ITEM], f" {entry}")

    def _add(self, parent: RecipeNode, keys: list[str], value: str) -> None:
        """Add the keys that `parent` lacks, one below the other, at the end of the last it has."""
        while keys[0] != ITEM and (child := parent.get(keys[0])):
            parent, keys = child, keys[1:]
        column = parent.children[0].column if parent.children else parent.column + 2
        lines = [
            " " * (column + 2 * depth) + (key if key == ITEM else f"{key}:")
            for depth, key in enumerate(keys)
        ]
        at = _start_of_later_section(parent, keys[0]) or parent.end
        self._splice(at, at, [*lines[:-1], lines[-1] + value])

    def _set_value(self, node: RecipeNode, value: str) -> None:
        line, start = self._lines[node.line], node.value_column
        self._lines[node.line] = line[:start] + value + line[start + len(node.value) :]
        self._root = outline(self._lines)

    def _splice(self, start: int, end: int, lines: Sequence[str]) -> None:
        if lines and start and not self._lines[start - 1].endswith("\n"):
            self._lines[start - 1] += self._newline
        self._lines[start:end] = [line + self._newline for line in lines]
        self._root = outline(self._lines)


def named_in(spec: str) -> str:
    """The package that an entry names, be it plain or a pin function."""
    pinned = _PINNED_NAME.match(spec)
    return pinned[1] if pinned else name_of(spec)


def _start_of_later_section(parent: RecipeNode, section: str) -> int | None:
    """Where a new section goes, in the order that conda-smithy's linter asks for."""
    order = ["build", "requirements", "test", "tests", "outputs", "about", "extra"]
    later = order[order.index(section) + 1 :] if section in order else []
    for before, child in zip(parent.children, parent.children[1:], strict=False):
        if child.key in later:
            return before.end
    return None


def _name_in(output: RecipeNode) -> str:
    name = (output.get("package") or output).get("name")
    return name.value.strip("\"'") if name else ""


def _numbers_in(output: RecipeNode) -> list[RecipeNode]:
    return [number for build in output.all("build") for number in build.all("number")]


def _leaves(item: RecipeNode) -> list[RecipeNode]:
    """The specs of a list item: itself, or those of its `then` and `else`."""
    return [each for each in item.walk() if each.value and each.key in (ITEM, "then", "else")]


def _exports_one_of(item: RecipeNode, names: Collection[str], way: EditWay) -> bool:
    """Whether each spec of a list item names one of `names`, or is taken to."""

    def is_named(spec: str) -> bool:
        if pinned := _PINNED_NAME.match(spec):
            return pinned[1] in names
        if _EXPRESSION.match(spec):
            return way != "in place, if plainly named"
        return name_of(spec) in names

    return all(is_named(leaf.value.strip("\"'")) for leaf in _leaves(item))
