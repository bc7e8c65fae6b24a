"""Comparing a feedstock with the promise, and finding an edit that its builder confirms."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import get_args

from abipin.building.feedstock.edits import EXPORTING_KINDS, EditWay, RecipeText
from abipin.building.feedstock.recipe import Recipe, RecipeEdit
from abipin.building.feedstock.render import RenderedOutput
from abipin.config.model import Project
from abipin.config.promises import exports_promise, line_end, promise, run_exports
from abipin.errors import FileError
from abipin.specs import name_of
from abipin.versions import conda_cap, parse_version, version_or_none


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


class FeedstockCheck:
    """The outputs of a feedstock that are the provider's, beside what the project promises."""

    def __init__(self, project: Project, recipe: Recipe) -> None:
        self._project, self._recipe, self.feedstock = project, recipe, recipe.feedstock
        self.outputs = self.judged(recipe.rendered)

    def edit(self, raise_number: bool) -> RecipeEdit | None:
        """The first edit that, once rendered, exports the promise and changes nothing else."""
        is_sound = partial(self._is_sound, raise_number)
        return self._recipe.first_sound(self._candidates(raise_number), is_sound)

    def judged(self, rendered: Sequence[RenderedOutput]) -> list[OutputExports]:
        """The verdict on each of the provider's packages."""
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
        original = self._recipe.editable()
        wrong = {each.name: each for each in self.outputs if not each.ok}
        for places in itertools.product(*map(original.places_of, wrong)):
            if len(set(places)) < len(places):
                continue
            for way in get_args(EditWay):
                text = self._recipe.editable()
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

    def _is_sound(self, raise_number: bool, rendered: Sequence[RenderedOutput]) -> bool:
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

        if list(map(untouched, rendered)) != list(map(untouched, self._recipe.rendered)):
            return False
        is_numbered = self._recipe.is_renumbered(rendered, edited if raise_number else ())
        repeats = any(
            len(set(each.exports)) < len(each.exports) for each in rendered if each.name in edited
        )
        return is_numbered and not repeats and all(each.ok for each in self.judged(rendered))


def _exported(output: RenderedOutput) -> tuple[str, ...]:
    return tuple(spec for kind, spec in output.exports if kind in EXPORTING_KINDS)
