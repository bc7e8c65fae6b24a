"""A consumer's recipe: whether its run pin stays within the promise of what it is built against."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal, get_args

from packaging.version import Version

from abipin.building.feedstock.edits import RUN_KEYS, named_in
from abipin.building.feedstock.recipe import Recipe, RecipeEdit
from abipin.building.feedstock.render import RenderedOutput, resolved_spec
from abipin.config.model import Project
from abipin.config.promises import end_of_series, promise, run_exports
from abipin.errors import FileError
from abipin.packages.package import Package
from abipin.packages.requirements import Pins
from abipin.pins.edits import entry_edits
from abipin.sources.channels import list_packages
from abipin.specs import implies, name_of
from abipin.versions import VersionRange, release_version

# A pin that follows `host` stays right with later releases, so it is tried first.
PinWay = Literal["following host", "tightened", "tightened, with the binaries"]


@dataclass(frozen=True)
class OutputPin:
    """How one package pins the provider, in the jobs that agree on it."""

    name: str
    version: str
    build_number: int
    built_against: str
    run: tuple[str, ...]  # with its constraints
    inherited: tuple[str, ...]  # the provider's run_exports, where its own pins do not suffice
    promised: str
    ok: bool
    jobs: tuple[str, ...] = ()


class ConsumerCheck:
    """The outputs of a feedstock that have the provider in `host`, beside its promise."""

    def __init__(self, project: Project, recipe: Recipe, channels: Sequence[str] = ()) -> None:
        self._project, self._recipe, self._names = project, recipe, project.provider.names
        self._channels = channels or project.provider.channels
        self._listed = cache(self._list)
        self.outputs = self.judged(recipe.rendered)

    def judged(self, rendered: Sequence[RenderedOutput]) -> list[OutputPin]:
        """The verdict on each output that is built against the provider."""
        jobs: dict[OutputPin, list[str]] = {}
        for each in filter(self._host, rendered):
            jobs.setdefault(self._judge(each), []).append(each.job)
        return [replace(pin, jobs=tuple(dict.fromkeys(names))) for pin, names in jobs.items()]

    def edit(self, raise_number: bool) -> RecipeEdit | None:
        """The first edit that, once rendered, keeps to the promise and changes nothing else."""
        texts = (self._edited(way, raise_number) for way in get_args(PinWay))
        return self._recipe.first_sound(texts, partial(self._is_sound, raise_number))

    def _host(self, output: RenderedOutput) -> Pins | None:
        """What it asks of the provider in `host`, where a bare name takes the job's variant."""
        variant = {k.replace("_", "-"): v for k, v in json.loads(output.variant).items()}
        specs = []
        for spec in self._own(output, "host"):
            value = str(variant.get(str(spec).replace("_", "-"), ""))
            is_version = value.replace(".", "").isdecimal()
            specs.append(f"{resolved_spec(spec, {})} {value}{'.*' * is_version}".strip())
        return Pins("conda", tuple(specs)) if specs else None

    def _own(self, output: RenderedOutput, *keys: str) -> list[Any]:
        requirements = json.loads(output.requirements)
        entries = (each for key in keys for each in requirements.get(key) or ())
        return [each for each in entries if name_of(resolved_spec(each, {})) in self._names]

    def _list(self, name: str, platform: str) -> list[Package]:
        return [file for each in self._channels for file in list_packages(each, name, platform)]

    def _builds(self, output: RenderedOutput, host: Pins) -> list[Package]:
        """The provider's files that `host` admits, with the one that a solver takes last."""
        [platform] = (job.platform for job in self._recipe.feedstock.jobs if job.name == output.job)
        files = (file for name in sorted(host.required) for file in self._listed(name, platform))
        admitted = [each for each in files if host.admits(each.version)]
        return sorted(admitted, key=lambda f: (release_version(f.version), f.build_number))

    def _built_against(self, output: RenderedOutput, host: Pins) -> Version:
        if host.only:
            return release_version(host.only)
        if builds := self._builds(output, host):
            return release_version(builds[-1].version)
        problem = f"has {host.text} in host, which {' and '.join(self._channels)} does not have"
        raise FileError(
            self._recipe.path, None, problem, "correct that, or name the --channel that has it"
        )

    def _judge(self, output: RenderedOutput) -> OutputPin:
        host = self._host(output) or Pins("conda")
        built = self._built_against(output, host)
        pins, inherited = self._run_pins(output, built), tuple[str, ...]()
        ignores = self._recipe.editable().ignores_exports_of(self._names)
        if not (self._keeps_to(pins, built) or ignores) and (builds := self._builds(output, host)):
            exported = builds[-1].fetch().run_exports(constraints=False)
            inherited = Pins("conda", exported).on(*self._names).depends
        ok = self._keeps_to(replace(pins, depends=(*pins.depends, *inherited)), built)
        [promised] = run_exports(self._project, built)
        identity = (output.name, output.version, output.build_number)
        return OutputPin(*identity, str(built), pins.entries, inherited, promised, ok)

    def _run_pins(self, output: RenderedOutput, built: Version) -> Pins:
        versions = dict.fromkeys(self._names, str(built))
        run, constraints = self._own(output, RUN_KEYS[0]), self._own(output, *RUN_KEYS[1:])
        specs = (tuple(resolved_spec(each, versions) for each in own) for own in (run, constraints))
        return Pins("conda", next(specs), next(specs))

    def _keeps_to(self, pins: Pins, built: Version) -> bool:
        """Whether the pins require the provider, and admit that release and only its promise."""
        promised = promise(self._project, built)
        # A metapackage admits later patch releases of the binaries, so a cap among those is void.
        is_among_patches = promised.cap and any(promised.cap.release[2:])
        holders = [self._project.binaries_package(built)] if is_among_patches else self._names
        is_within = (implies(pins.on(n).entries, f"{n} {promised.pep440}") for n in holders)
        return bool(pins.depends) and pins.admits(built) and any(is_within)

    def _edited(self, way: PinWay, raise_number: bool) -> str:
        text, places = self._recipe.editable(), []
        for name in dict.fromkeys(each.name for each in self.outputs if not each.ok):
            wrong = [each for each in self.outputs if each.name == name and not each.ok]
            for place in text.places_of(name)[:1]:
                text.rewrite_run(place, partial(self._rewritten, wrong, way))
                for entry in self._additions(wrong, way):
                    text.add_run(place, entry)
                places.append(place)
        if raise_number:
            text.raise_build_numbers(places)
        return str(text)

    def _rewritten(self, wrong: Sequence[OutputPin], way: PinWay, spec: str) -> str | None:
        """What to write for one entry of the recipe; None to leave it."""
        name, is_template = named_in(spec), "{{" in spec
        having = [
            each for each in wrong if is_template or _squeezed(spec) in map(_squeezed, each.run)
        ]
        if name not in self._names or not having:
            return None
        built = release_version(having[0].built_against)
        if way == "following host":
            return self._following(name, built)
        if is_template:
            return f"{name} {promise(self._project, built).conda}"
        edits = entry_edits(Pins("conda", (spec,)), promise(self._project, built), ())
        return next((each.new for each in edits if each.old), None)

    def _additions(self, wrong: Sequence[OutputPin], way: PinWay) -> Iterator[str]:
        first = wrong[0]
        built, name = release_version(first.built_against), name_of(first.promised)
        if way == "tightened, with the binaries" or not first.run:
            is_following = way == "following host"
            yield self._following(name, built) if is_following else first.promised

    def _following(self, name: str, built: Version) -> str:
        """The promise as a pin_compatible, where that says the same."""
        promised = promise(self._project, built)
        hosts = filter(None, map(self._host, self._recipe.rendered))
        is_in_host = all(host.on(name).depends for host in hosts)
        if not is_in_host or promised != VersionRange(built, end_of_series(self._project, built)):
            return f"{name} {promised.conda}"
        is_v1 = self._recipe.feedstock.builder == "rattler-build"
        start, bound = ("${{", "upper_bound") if is_v1 else ("{{", "max_pin")
        numbers = ".".join("x" for _ in self._project.line_name(built).split("."))
        return f"{start} pin_compatible('{name}', {bound}='{numbers}') }}}}"

    def _is_sound(self, raise_number: bool, rendered: Sequence[RenderedOutput]) -> bool:
        before = self._recipe.rendered
        if list(map(self._untouched, rendered)) != list(map(self._untouched, before)):
            return False
        edited = [each.name for each in self.outputs if raise_number and not each.ok]
        return (
            self._recipe.is_renumbered(rendered, edited)
            and all(each.ok for each in self.judged(rendered))
            and all(map(self._only_tightens, before, rendered))
        )

    def _untouched(self, output: RenderedOutput) -> object:
        requirements, own = json.loads(output.requirements), self._own(output, *RUN_KEYS)
        for key in RUN_KEYS:
            requirements[key] = [each for each in requirements.get(key) or () if each not in own]
        return output.job, output.name, output.version, output.exports, requirements

    def _only_tightens(self, old: RenderedOutput, new: RenderedOutput) -> bool:
        """A maintainer's own cap or hole may be for a break that the promise does not know."""
        if (host := self._host(old)) is None:
            return old.requirements == new.requirements
        before, after = (self._run_pins(o, self._built_against(old, host)) for o in (old, new))
        return all(implies(after.on(name_of(each)).entries, each) for each in before.entries)


def _squeezed(spec: str) -> str:
    return "".join(spec.split())
