"""A feedstock's recipe as it is rendered now, and edits of it that its builder confirms."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from abipin.building.feedstock.edits import RecipeText
from abipin.building.feedstock.render import RenderedOutput, open_feedstock, render_outputs
from abipin.building.recipes import MAX_RECIPE_BYTES
from abipin.config.model import Project
from abipin.errors import FileError
from abipin.files import read_text, scratch_folder, write_atomic
from abipin.toolchain.trees import Tree

MAX_ATTEMPTS = 8  # each takes a rendering


@dataclass(frozen=True)
class RecipeEdit:
    """An edited recipe."""

    text: str
    diff: str
    rendered: Sequence[RenderedOutput]


class Recipe:
    """The recipe in a feedstock's checkout, rendered for each of its jobs."""

    def __init__(self, project: Project, folder: Path) -> None:
        platforms = {each: None for line in project.lines.values() for each in line.platforms}
        self.feedstock = open_feedstock(folder, list(platforms))
        self.path = self.feedstock.recipe
        self._text = _exact_text(self.path)
        self.rendered = render_outputs(self.feedstock, self.path)

    def editable(self) -> RecipeText:
        """A fresh copy of its text."""
        return RecipeText(self._text, self.feedstock.builder)

    def first_sound(
        self, texts: Iterable[str], is_sound: Callable[[Sequence[RenderedOutput]], bool]
    ) -> RecipeEdit | None:
        """The first of these edited texts whose rendering `is_sound`."""
        for text in itertools.islice(_distinct(texts), MAX_ATTEMPTS):
            try:
                rendered = self._render(text)
            except FileError:
                continue
            if is_sound(rendered):
                return RecipeEdit(text, self._diff(text), rendered)
        return None

    def is_renumbered(self, rendered: Sequence[RenderedOutput], names: Iterable[str]) -> bool:
        """Whether these outputs have a higher build number now, and no other has a lower one."""
        raised = set(names)
        return all(
            new.build_number >= old.build_number + (old.name in raised)
            for old, new in zip(self.rendered, rendered, strict=True)
        )

    def write(self, edit: RecipeEdit) -> None:
        """Write the edited recipe over the feedstock's."""
        file = self.path.resolve()
        mode = file.stat().st_mode
        write_atomic(file, edit.text)
        file.chmod(mode)

    def _render(self, text: str) -> list[RenderedOutput]:
        with scratch_folder() as scratch:
            copy = Tree.of_folder(self.path.parent).copy_to(scratch / "recipe")
            write_atomic(copy / self.path.name, text)
            return render_outputs(self.feedstock, copy / self.path.name)

    def _diff(self, text: str) -> str:
        name = f"{self.path.resolve().parent.name}/{self.path.name}"
        sides = (self._text.splitlines(), text.splitlines())
        return "\n".join(difflib.unified_diff(*sides, f"a/{name}", f"b/{name}", lineterm=""))


def _exact_text(recipe: Path) -> str:
    """The text with its own line ends."""
    read_text(recipe, MAX_RECIPE_BYTES)  # for its limit and its messages
    try:
        return recipe.read_bytes().decode()
    except UnicodeDecodeError:
        raise FileError(recipe, None, "not UTF-8", "save the file as UTF-8") from None


def _distinct(texts: Iterable[str]) -> Iterator[str]:
    seen = set()
    for text in texts:
        if text not in seen:
            seen.add(text)
            yield text
