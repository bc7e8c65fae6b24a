"""Renders a meta.yaml. It runs in conda-build's own Python, so it imports nothing of abipin."""

import importlib
import json
import sys
from pathlib import Path
from typing import Any

_MARK, _COMPATIBLE = " * abipin_", " * compatible_"


def marked_pin(
    metadata: object,
    subpackage_name: str,
    min_pin: str | None = "x.x.x.x.x.x",
    max_pin: str | None = "x",
    exact: bool = False,
    **settings: object,
) -> str:
    """Stands in for pin_subpackage, which leaves the bounds out unless environments are solved."""
    return f"{subpackage_name}{_MARK}{min_pin or ''}_{max_pin or ''}_{int(bool(exact))}"


def marked_compatible(
    metadata: object,
    package_name: str,
    lower_bound: str | None = None,
    upper_bound: str | None = None,
    min_pin: str | None = "x.x.x.x.x.x",
    max_pin: str | None = "x",
    **settings: object,
) -> str:
    """Stands in for pin_compatible, for the same reason. A bound overrides both expressions."""
    if lower_bound or upper_bound:
        min_pin, max_pin = lower_bound or "x.x.x.x.x.x", upper_bound
    exact = int(bool(settings.get("exact")))
    return f"{package_name}{_COMPATIBLE}{min_pin or ''}_{max_pin or ''}_{exact}"


def unmarked(spec: str) -> object:
    """A requirement, with a pin_compatible in the form that rattler-build gives it."""
    name, is_marked, bounds = str(spec).partition(_COMPATIBLE)
    if not is_marked:
        return spec
    lower, upper, exact = bounds.split("_")
    pin = {"name": name, "lower_bound": lower, "upper_bound": upper, "exact": exact == "1"}
    return {"pin_compatible": pin}


def resolved(spec: str, versions: dict[str, str]) -> str:
    """A spec with a pin expression replaced by the versions that it stands for."""
    name, is_marked, bounds = spec.partition(_COMPATIBLE)[0].partition(_MARK)
    if not is_marked or name not in versions:
        return name
    min_pin, max_pin, exact = bounds.split("_")
    if exact == "1":
        return f"{name} =={versions[name]}"
    apply = importlib.import_module("conda_build.utils").apply_pin_expressions
    return f"{name} {apply(versions[name], min_pin or None, max_pin or None)}".strip()


def outputs(folder: str, platform: str, settings: str) -> list[dict[str, Any]]:
    """The packages that conda-build would make of a recipe on one platform."""
    system, cpu = platform.split("-")
    rendered = importlib.import_module("conda_build.api").render(
        folder,
        variant_config_files=[settings],
        platform=system,
        arch=cpu,
        finalize=False,
        bypass_env_check=True,
        no_download_source=True,
        verbose=False,
    )
    packages = [each[0] for each in rendered]
    versions = {each.name(): each.version() for each in packages}
    found = []
    for package in packages:
        exports = package.get_value("build/run_exports") or []
        by_kind = exports if isinstance(exports, dict) else {"weak": exports}
        listed = package.get_section("requirements").items()
        requirements = {key: list(map(unmarked, specs or ())) for key, specs in listed}
        found.append(
            {
                "name": package.name(),
                "version": package.version(),
                "build_number": package.build_number(),
                "exports": [
                    (kind, resolved(spec, versions))
                    for kind, specs in by_kind.items()
                    for spec in ([specs] if isinstance(specs, str) else specs or ())
                ],
                "requirements": json.dumps(requirements, sort_keys=True),
                "variant": json.dumps(package.config.variant, default=str),
            }
        )
    return found


def spare_repeated_work() -> None:
    """conda-build parses a recipe a dozen times for each job, and loads what only a build needs."""
    sys.modules["lief"] = None  # type: ignore[assignment]  # optional, and for binaries
    environment = importlib.import_module("jinja2").Environment
    compile_anew, compiled = environment.compile, {}

    def compile_once(self: Any, *arguments: object, **options: object) -> object:
        key = (self.undefined, arguments, *options.items())
        if key not in compiled:
            compiled[key] = compile_anew(self, *arguments, **options)
        return compiled[key]

    environment.compile = compile_once


if __name__ == "__main__":
    spare_repeated_work()
    functions = vars(importlib.import_module("conda_build.jinja_context"))
    functions.update(pin_subpackage=marked_pin, pin_compatible=marked_compatible)
    recipe, jobs, result = sys.argv[1:]
    Path(result).write_text(json.dumps([outputs(recipe, *job) for job in json.loads(jobs)]))
