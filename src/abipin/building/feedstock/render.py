"""A feedstock's outputs, as its own builder renders them for each of its CI jobs."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from abipin.building.conda import conda_build_program
from abipin.building.recipes import FILE_NAMES, MAX_RECIPE_BYTES, Builder
from abipin.cache import cache_get, cache_key, cache_put
from abipin.errors import FileError, NotFoundError
from abipin.files import read_text, scratch_folder, sha256_of
from abipin.platforms import host_python
from abipin.process import inherited_variables, run_foreign

RENDER_TIMEOUT = 900
_RENDERING_MAX_AGE = 3600.0  # a recipe may ask for the date
# How a meta.yaml reads what lies outside its folder's own files.
_LOOKS_ELSEWHERE = re.compile(r"\bload_\w|\b(GIT|HG)_|\{%[-+]?\s*(include|import|from|extends)\b")
# What conda-forge's global pinning would supply, for a recipe that has not been rerendered yet.
_STAND_IN_PINNING = {"c_stdlib": ["sysroot"], "c_stdlib_version": ["2.17"]}


@dataclass(frozen=True)
class CiJob:
    name: str
    platform: str
    settings: Path | None  # its file in .ci_support/


@dataclass(frozen=True)
class Feedstock:
    recipe: Path
    builder: Builder
    jobs: Sequence[CiJob]


@dataclass(frozen=True, order=True)
class RenderedOutput:
    job: str
    name: str
    version: str
    requirements: str  # as JSON, without the exports
    build_number: int
    exports: tuple[tuple[str, str], ...]  # each a kind, such as `weak`, and a spec
    variant: str  # as JSON


def open_feedstock(folder: Path, platforms: Sequence[str]) -> Feedstock:
    """A checkout or its recipe folder. Without .ci_support/, it is rendered for `platforms`."""
    found = [
        (file, builder)
        for builder, (name, _) in FILE_NAMES.items()
        for file in (folder / "recipe" / name, folder / name)
        if file.is_file()
    ]
    if not found:
        raise NotFoundError(
            f"{folder}: holds no recipe/recipe.yaml or recipe/meta.yaml",
            "give a feedstock's checkout",
        )
    if len(found) > 1:
        raise FileError(found[0][0], None, f"{found[1][0]} is a recipe too", "keep one of them")
    recipe, builder = found[0]
    files = sorted((recipe.parent.resolve().parent / ".ci_support").glob("*.yaml"))
    jobs = [CiJob(file.stem, _platform_of(file), file) for file in files]
    return Feedstock(recipe, builder, jobs or [CiJob(each, each, None) for each in platforms])


def _platform_of(file: Path) -> str:
    """A job's platform. Its name has it too, but for a noarch build the file does not."""
    text = read_text(file, MAX_RECIPE_BYTES)
    stated = re.search(r"^target_platform:\s*[-\[]\s*['\"]?([a-z]+)-(\w+)", text, re.M)
    if not (match := stated or re.match(r"([a-z]+)_([a-z0-9]+)", file.name)):
        raise FileError(file, None, "names no target_platform", "rerender the feedstock")
    return f"{match[1]}-{match[2]}"


def render_outputs(feedstock: Feedstock, recipe: Path) -> list[RenderedOutput]:
    """The outputs of `recipe`, which is the feedstock's own or an edited copy."""
    render = _by_conda_build if feedstock.builder == "conda-build" else _by_rattler_build
    with scratch_folder() as scratch:
        jobs = [
            (job.platform, job.settings or _stand_in(recipe, scratch)) for job in feedstock.jobs
        ]
        by_job = list(render(recipe, jobs))
    return sorted(
        msgspec.convert({"job": job.name, **output}, RenderedOutput)
        for job, outputs in zip(feedstock.jobs, by_job, strict=True)
        for output in outputs
    )


def _stand_in(recipe: Path, scratch: Path) -> Path:
    """Settings for the keys that the recipe's own variant files do not set."""
    own = "".join(read_text(file, MAX_RECIPE_BYTES) for file in _variant_files(recipe))
    values = _STAND_IN_PINNING | {"python": [f"{host_python()}.*"], "python_min": [host_python()]}
    unset = {key: value for key, value in values.items() if not re.search(f"^{key}:", own, re.M)}
    file = scratch / "pinning.yaml"
    file.write_text(yaml.safe_dump(unset))
    return file


def _variant_files(recipe: Path) -> list[Path]:
    return [file for _, name in FILE_NAMES.values() if (file := recipe.with_name(name)).is_file()]


def _by_conda_build(recipe: Path, jobs: Sequence[tuple[str, Path]]) -> list[list[Any]]:
    child = Path(__file__).with_name("conda_build_child.py")
    # A check, --write and the next check render the same two texts, each for seconds.
    files = [child, *sorted(filter(Path.is_file, recipe.parent.iterdir()))]
    inputs = [(file.name, sha256_of(file)) for file in files]
    inputs += [(platform, sha256_of(settings)) for platform, settings in jobs]
    key = cache_key(inputs, sorted(inherited_variables().items()))
    is_whole = not _LOOKS_ELSEWHERE.search(read_text(recipe, MAX_RECIPE_BYTES))
    if is_whole and (known := cache_get("readings", key, list[list[Any]], _RENDERING_MAX_AGE)):
        return known
    with scratch_folder() as scratch:
        result = scratch / "outputs.json"
        arguments = (recipe.parent.absolute(), json.dumps(jobs, default=str), result)
        # A meta.yaml's selectors are Python.
        command = [conda_build_program()[0], "-I", child, *arguments]
        done = run_foreign(command, timeout=RENDER_TIMEOUT)
        if not done.ok:
            raise _unrendered(recipe, "conda-build", done.last_line)
        return cache_put("readings", key, list(json.loads(result.read_text())))


def _by_rattler_build(recipe: Path, jobs: Sequence[tuple[str, Path]]) -> Iterator[list[Any]]:
    import rattler_build as builder

    for platform, settings in jobs:
        platforms = builder.PlatformConfig(target_platform=platform)
        context = builder.JinjaConfig(platform=platforms)
        try:
            variants = builder.VariantConfig.from_files_with_context(
                [*_variant_files(recipe), settings], context
            )
            parsed = builder.Stage0Recipe.from_file(recipe)
            rendered = parsed.render(variants, builder.RenderConfig(platform=platforms))
        except builder.RattlerBuildError as error:
            raise _unrendered(recipe, "rattler-build", str(error)) from None
        outputs = [each.recipe.to_dict() for each in rendered]
        versions = {each["package"]["name"]: each["package"]["version"] for each in outputs}
        yield [
            _fields(output, versions) | {"variant": json.dumps(each.variant, default=str)}
            for output, each in zip(outputs, rendered, strict=True)
        ]


def _fields(output: dict[str, Any], versions: Mapping[str, str]) -> dict[str, Any]:
    requirements = output.get("requirements", {})
    by_kind = requirements.pop("run_exports", {})
    return {
        **output["package"],
        "build_number": output["build"].get("number", 0),
        "exports": [
            (kind, resolved_spec(each, versions)) for kind in by_kind for each in by_kind[kind]
        ],
        "requirements": json.dumps(requirements or {}, sort_keys=True),
    }


def resolved_spec(entry: str | dict[str, Any], versions: Mapping[str, str]) -> str:
    """A pin as the spec that it becomes (CEP 39). The library resolves pins only in a build."""
    if isinstance(entry, str):
        return entry
    [pin] = entry.values()
    name, version = pin["name"], versions.get(pin["name"])
    if version is None or pin.get("exact"):
        return f"{name} =={version}" if version else str(name)
    lower, upper = pin.get("lower_bound", ""), pin.get("upper_bound", "")
    if lower.startswith("x"):
        lower = ".".join(version.split(".")[: lower.count("x")])
    if upper.startswith("x"):
        count = upper.count("x")
        *leading, last = [*re.findall(r"(?:^|\.)(\d+)", version), *"0" * count][:count]
        upper = ".".join([*leading, str(int(last) + 1), "0a0"])
    return (
        f"{name} {','.join(filter(None, (lower and f'>={lower}', upper and f'<{upper}')))}".strip()
    )


def _unrendered(recipe: Path, builder: Builder, cause: str) -> FileError:
    cause = " ".join(cause.partition(", span: Span")[0].split())  # the rest is Rust's debug output
    problem = f"{builder} cannot render it ({cause[:300]})"
    return FileError(recipe, None, problem, "correct it, or rerender the feedstock")
