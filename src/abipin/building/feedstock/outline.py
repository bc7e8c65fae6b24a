"""Where a recipe's keys and list items are, by line.

No YAML library can say so for a meta.yaml, which is a template with repeated keys, and none writes
a file back byte for byte.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

ITEM = "-"

_KEY = re.compile(r"""["']?([\w.-]+)["']?:(?: +|$)""")
_DASH = re.compile(r"-(?: +|$)")
_COMMENT = re.compile(r"(?:^|\s+)#.*|\s+$")
_TEMPLATE_TAG = re.compile(r"\{%.*?%\}|\{#.*?#\}", re.S)
_OPENS, _CLOSES = re.compile(r"\{%[-+]?\s*(?:if|for)\b"), re.compile(r"\{%[-+]?\s*end(?:if|for)\b")


@dataclass
class RecipeNode:
    """A key or a list item, with what is indented below it."""

    key: str  # or ITEM
    line: int
    column: int
    value: str = ""  # on its own line, without the comment
    value_column: int = 0
    end: int = 0  # the first line after it, past the end of any Jinja block that it opens
    children: list["RecipeNode"] = field(default_factory=list)

    def all(self, key: str) -> list["RecipeNode"]:
        """Selectors let a key occur more than once."""
        return [each for each in self.children if each.key == key]

    def get(self, key: str) -> "RecipeNode | None":
        """The first child under a key, if there is one."""
        return next(iter(self.all(key)), None)

    def walk(self) -> Iterator["RecipeNode"]:
        """This node and all below it, in the order of the file."""
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def rank(self) -> int:
        """Orders nodes by depth. A list may stand in its key's own column."""
        return 2 * self.column + (self.key == ITEM)


def outline(lines: Sequence[str]) -> RecipeNode:
    """The tree of a recipe's lines, which keep their line ends."""
    root = RecipeNode("", -1, -2)
    text = _TEMPLATE_TAG.sub(lambda tag: re.sub(r"[^\n]", " ", tag[0]), "".join(lines))
    path = [root]
    for number, line in enumerate(text.split("\n")):
        for node in _nodes(number, _COMMENT.sub("", line)):
            while path[-1].rank >= node.rank:
                path.pop()
            path[-1].children.append(node)
            path.append(node)
            for each in path:
                each.end = number + 1
    depths = [0]
    for line in lines:
        depths.append(depths[-1] + len(_OPENS.findall(line)) - len(_CLOSES.findall(line)))
    for node in root.walk():
        while node.end < len(lines) and depths[node.end] > depths[node.line + 1]:
            node.end += 1
    return root


def _nodes(number: int, line: str) -> Iterator[RecipeNode]:
    """A line's list items and its key; or, for other text, a node with no key."""
    column, nodes = len(line) - len(line.lstrip()), []
    while dash := _DASH.match(line, column):
        nodes.append(RecipeNode(ITEM, number, column))
        column = dash.end()
    if key := _KEY.match(line, column):
        nodes.append(RecipeNode(key[1], number, column))
        column = key.end()
    if line and not nodes:
        nodes.append(RecipeNode("", number, column))
    if nodes:
        nodes[-1].value, nodes[-1].value_column = line[column:], column
    return iter(nodes)
