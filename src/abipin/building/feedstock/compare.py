"""Comparing a feedstock with the promise, and finding an edit that its builder confirms."""

import difflib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from abipin.building.feedstock.edits import EXPORTING_KINDS, EditWay, RecipeText
from abipin.building.feedstock.render import (
    Feedstock,
    RenderedOutput,
    open_feedstock,
    render_outputs,
)
from abipin.building.recipes import MAX_RECIPE_BYTES
from abipin.config.model import Project
from abipin.config.promises import exports_promise, line_end, promise, run_exports
from abipin.errors import FileError
from abipin.files import read_text, scratch_folder, write_atomic
from abipin.specs import name_of
from abipin.text import some_of
from abipin.toolchain.trees import Tree
from abipin.versions import conda_cap, parse_version, version_or_none

MAX_ATTEMPTS = 8  # each takes a rendering


@dataclass(frozen=True)
class OutputExports:
    """What one of the provider's packages exports, in the jobs that agree on it."""

    name: str
    version: str
    build_number: int
    run_exports: Sequence[str]
    promised: Sequence[str]
    ok: bool
    jobs: Sequence[str]


@dataclass(frozen=True)
class RecipeEdit:
    text: str
    diff: str
    outputs: Sequence[OutputExports]  # after it


class FeedstockCheck:
    """A feedstock as it is now, beside what the project promises."""

    def __init__(self, project: Project, folder: Path) -> None:
        platforms = {each: None for line in project.lines.values() for each in line.platforms}
        self._project = project
        self.feedstock: Feedstock = open_feedstock(folder, list(platforms))
        self._text = _exact_text(self.feedstock.recipe)
        self._rendered = render_outputs(self.feedstock, self.feedstock.recipe)
        self.outputs = self._judged(self._rendered)
        if not self.outputs:
            built = some_of(sorted({each.name for each in self._rendered})) or "nothing"
            raise FileError(
                self.feedstock.recipe,
                None,
                f"builds {built}, and not {project.provider.name}",
                "name that package's abipin.toml with --project",
            )

    @property
    def ok(self) -> bool:
        """Whether every output exports the promise."""
        return all(each.ok for each in self.outputs)

    def edit(self, raise_number: bool) -> RecipeEdit | None:
        """The first edit that, once rendered, exports the promise and changes nothing else."""
        for text in itertools.islice(_distinct(self._candidates(raise_number)), MAX_ATTEMPTS):
            try:
                rendered = self._render(text)
            except FileError:
                continue
            if self._is_sound(rendered, raise_number):
                return RecipeEdit(text, self._diff(text), self._judged(rendered))
        return None

    def write(self, edit: RecipeEdit) -> None:
        """Write the corrected recipe over the feedstock's."""
        file = self.feedstock.recipe.resolve()
        mode = file.stat().st_mode
        write_atomic(file, edit.text)
        file.chmod(mode)

    def _judged(self, rendered: Sequence[RenderedOutput]) -> list[OutputExports]:
        jobs: dict[tuple[str, str, int, tuple[str, ...]], dict[str, None]] = {}
        for each in rendered:
            if each.name in self._project.provider.names:
                key = (each.name, each.version, each.build_number, _exported(each))
                jobs.setdefault(key, {})[each.job] = None
        judged = []
        for (name, text, number, exported), names in sorted(jobs.items()):
            if (version := version_or_none(text)) is None:
                problem = f"gives {name} the version '{text}', which PEP 440 cannot read"
                raise FileError(self.feedstock.recipe, None, problem, "correct it")
            ok = exports_promise(self._project, version, exported)
            promised = run_exports(self._project, version)
            judged.append(OutputExports(name, text, number, exported, promised, ok, list(names)))
        return judged

    def _candidates(self, raise_number: bool) -> Iterator[str]:
        """Edited texts, the least changed first."""
        original = RecipeText(self._text, self.feedstock.builder)
        wrong = {each.name: each for each in self.outputs if not each.ok}
        for places in itertools.product(*map(original.places_of, wrong)):
            if len(set(places)) < len(places):
                continue
            for way in get_args(EditWay):
                text = RecipeText(self._text, self.feedstock.builder)
                for place, output in zip(places, wrong.values(), strict=True):
                    entry = self._entry(output, original)
                    text.set_export(place, entry, self._project.provider.names, way)
                if raise_number:
                    text.raise_build_numbers(places)
                yield str(text)

    def _entry(self, output: OutputExports, text: RecipeText) -> str:
        """The promise, spelt so that it stays right when the version is raised."""
        version = parse_version(output.version)
        is_v1 = self.feedstock.builder == "rattler-build"
        start, bound = ("${{", "upper_bound") if is_v1 else ("{{", "max_pin")
        name, line = self._project.binaries_package(version), self._project.line_name(version)
        cap = promise(self._project, version).cap or line_end(line)
        if cap == line_end(line) and any(each.name == name for each in self.outputs):
            numbers = ".".join("x" for _ in line.split("."))
            return f"{start} pin_subpackage('{name}', {bound}='{numbers}') }}}}"
        is_variable = [match[1] for _, match in text.definitions("version")] == [output.version]
        floor = f"{start} version }}}}" if is_variable else output.version
        return f"{name} >={floor},{conda_cap(cap)}"

    def _render(self, text: str) -> list[RenderedOutput]:
        recipe = self.feedstock.recipe
        with scratch_folder() as scratch:
            copy = Tree.of_folder(recipe.parent).copy_to(scratch / "recipe")
            write_atomic(copy / recipe.name, text)
            return render_outputs(self.feedstock, copy / recipe.name)

    def _is_sound(self, rendered: Sequence[RenderedOutput], raise_number: bool) -> bool:
        names = self._project.provider.names
        edited = {each.name for each in self.outputs if not each.ok}

        def untouched(output: RenderedOutput) -> object:
            exports = [
                (kind, spec)
                for kind, spec in output.exports
                if not (
                    output.name in edited and kind in EXPORTING_KINDS and name_of(spec) in names
                )
            ]
            return output.job, output.name, output.version, output.requirements, exports

        if list(map(untouched, rendered)) != list(map(untouched, self._rendered)):
            return False
        is_numbered = all(
            new.build_number >= old.build_number + (raise_number and old.name in edited)
            for old, new in zip(self._rendered, rendered, strict=True)
        )
        repeats = any(
            len(set(each.exports)) < len(each.exports) for each in rendered if each.name in edited
        )
        return is_numbered and not repeats and all(each.ok for each in self._judged(rendered))

    def _diff(self, text: str) -> str:
        name = f"{self.feedstock.recipe.resolve().parent.name}/{self.feedstock.recipe.name}"
        sides = (self._text.splitlines(), text.splitlines())
        return "\n".join(difflib.unified_diff(*sides, f"a/{name}", f"b/{name}", lineterm=""))


def _exported(output: RenderedOutput) -> tuple[str, ...]:
    return tuple(spec for kind, spec in output.exports if kind in EXPORTING_KINDS)


def _exact_text(recipe: Path) -> str:
    """The text with its own line ends."""
    read_text(recipe, MAX_RECIPE_BYTES)  # for its limit and its messages
    try:
        return recipe.read_bytes().decode()
    except UnicodeDecodeError:
        raise FileError(recipe, None, "not UTF-8", "save the file as UTF-8") from None


def _distinct(texts: Iterator[str]) -> Iterator[str]:
    seen = set()
    for text in texts:
        if text not in seen:
            seen.add(text)
            yield text
