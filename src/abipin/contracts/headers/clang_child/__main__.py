"""Writes the declarations of a job's headers as JSON. The argument is the folder with the job."""

import json
import sys
from pathlib import Path

from .cursors import Json
from .unit import LANGUAGES, Unit

_MAX_READ_ALONE = 8


def _to_look_for(job: Json, unit: Unit) -> list[str]:
    return sorted(unit.missing.difference(job["looked_for"])) if job["can_look"] else []


def read(job: Json) -> Json:
    """Read the headers together, and then alone each one that only their company may have upset.

    If an include is missing that has not been looked for yet, the answer is only that.
    """
    unit = Unit(job, job["outermost"], "c++")
    units = [unit]
    left_out = [each for each in job["headers"] if each not in unit.headers]
    if left_out and not _to_look_for(job, unit):
        units.append(Unit(job, [*job["outermost"], *left_out], "c++"))
    if missing := _to_look_for(job, units[-1]):
        return {"missing": missing}
    declared, errors, pieces = unit.read(), unit.errors, unit.pieces
    for whole in units[1:]:
        declared = whole.read() | declared
        more = (each for each in whole.pieces if each["where"] not in unit.headers)
        # A body that consumers do not see without a macro is the library's own.
        pieces += (each for each in more if each.get("symbol") not in unit.bodiless)
        errors |= {name: why for name, why in whole.errors.items() if name not in unit.headers}
    hopeless = [name for name, why in errors.items() if "file not found" in why]
    for name in hopeless:  # which grows
        hopeless += [each for each in job["includers"].get(name, ()) if each not in hopeless]
    upset = [name for name in errors if name not in hopeless]
    for name in upset[:_MAX_READ_ALONE]:
        tries = (Unit(job, [name], language) for language in LANGUAGES)
        if name in errors and (alone := next((e for e in tries if not e.errors), None)):
            mended = alone.headers & errors.keys()
            found = alone.read()
            declared = found | declared | {k: d for k, d in found.items() if d["where"] in mended}
            pieces = [each for each in pieces if each["where"] not in mended]
            pieces += (each for each in alone.pieces if each["where"] in mended)
            errors = {each: why for each, why in errors.items() if each not in mended}
    bodiless = sorted(unit.bodiless)
    return {"declared": declared, "errors": errors, "bodiless": bodiless, "pieces": pieces}


folder = Path(sys.argv[1])
(folder / "read.json").write_text(json.dumps(read(json.loads((folder / "job").read_bytes()))))
