"""The rule language read straight off its specification: every rule on every record.

It shares no code with abipin. Any exception means that the run aborts.
"""

import copy
import fnmatch
import itertools
import operator
import re
import string

from packaging.version import Version

LOWER = r">=(\d+(?:\.\d+)*a?)"
STANDARD_PIN = LOWER + r",<(\d+(?:\.\d+)*)a0"


def patch(documents, record, subdir, filename):
    """The keys that change."""
    new = copy.deepcopy(record)
    for document in documents:
        name = str(document["if"].get("name", "*"))
        if re.fullmatch(r"[a-z0-9_.-]+", name) and name != new["name"]:
            continue
        if all(holds(*condition, new, subdir, filename) for condition in document["if"].items()):
            for step in document["then"]:
                for key, value in step.items():
                    act(key, value, new, subdir)
    return {key: value for key, value in new.items() if key not in record or record[key] != value}


def glob(text, pattern):
    first, *rest = str(pattern).split("?( *)")
    return any(
        fnmatch.fnmatchcase(str(text), first + "".join(map(operator.add, tails, rest)))
        for tails in itertools.product(["", " *"], repeat=len(rest))
    )


def many(value):
    return value if isinstance(value, list) else [value]


def any_glob(text, patterns):
    return any(glob(text, pattern) for pattern in many(patterns))


def holds(key, value, record, subdir, filename):
    if key.startswith("not_"):
        return not holds(key[4:], value, record, subdir, filename)
    field, _, suffix = key.rpartition("_")
    if key == "version" and not set(value) & set("*?[]()"):
        return Version(record[key]) == Version(value)
    if key in record:
        return glob(record[key], value)
    if key in ("subdir_in", "artifact_in"):
        return any_glob(subdir if field == "subdir" else filename, value)
    if suffix in ("lt", "le", "gt", "ge", "eq", "ne"):
        convert = {"version": Version, "build_number": int, "timestamp": int}.get(field, copy.copy)
        own = record.get(field, 0) if field == "timestamp" else record[field]
        return getattr(operator, suffix)(convert(own), convert(value))
    if suffix == "in":
        return any_glob(record[field], value)
    if key == "has_track_features":
        entries = record.get("track_features", "").split()
    else:
        entries = record.get({"has_depends": "depends", "has_constrains": "constrains"}[key], [])
    return all(any(glob(entry, pattern) for entry in entries) for pattern in many(value))


def fill(text, record, subdir, **old):
    pieces = record["version"].split(".")
    values = dict(zip(["major_version", "minor_version", "patch_version"], [*pieces, 0, 0]))  # noqa: B905
    values |= {key: record.get(key) for key in ("name", "version", "build", "build_number")}
    values |= {"subdir": subdir, **old}
    if "next_version" in text:
        values["next_version"] = ".".join([*pieces[:-1], str(int(pieces[-1]) + 1)])
    if not any(f"${key}" in text or "${" + key + "}" in text for key in values):
        return text
    return string.Template(text).substitute(values)


def act(key, value, record, subdir):
    verb, _, field = key.partition("_")
    if field == "track_features":
        words = (record.get(field) or "").split()
        if verb == "add":
            record[field] = " ".join(words + many(value))
        elif record.get(field) is not None:
            record[field] = " ".join(word for word in words if not any_glob(word, value)) or None
    elif verb in ("relax", "tighten", "loosen"):
        repin(verb, value, record, subdir)
    else:
        edit_list(verb, {"depends": field, "constrains": field}[field], value, record, subdir)


def add_entries(entries, added):
    for entry in added:
        if entry not in entries:
            entries.append(entry)


def edit_list(verb, field, value, record, subdir):
    entries = record.get(field, [])
    if verb == "add":
        record[field] = entries
        add_entries(entries, (fill(text, record, subdir) for text in many(value)))
    elif verb == "reset":
        record[field] = [fill(text, record, subdir) for text in many(value)]
    elif verb == "remove":
        for entry in {entry for entry in entries if any_glob(entry, value)}:
            entries.remove(entry)
    elif verb == "rename":
        old, new = (fill(value[key], record, subdir) for key in ("old", "new"))
        for at in positions(entries, old)[:1]:
            entries[at] = " ".join([new, *entries[at].split(" ")[1:]])
    else:
        old, cursor = fill(value["old"], record, subdir), 0
        while cursor < len(entries):
            entry = entries[cursor]
            if glob(entry, old) and (new := fill(value["new"], record, subdir, old=entry)) != entry:
                at = entries.index(entry)
                entries[at : at + 1] = [] if new in entries else [new]
            cursor += 1


def positions(entries, name):
    return [at for at, entry in enumerate(entries) if entry.split(" ")[0] == name]


def repin(verb, value, record, subdir):
    entries, name = record.get("depends", []), fill(value["name"], record, subdir)
    max_pin, bound = value.get("max_pin"), value.get("upper_bound")
    if verb == "relax":
        for at in positions(entries, name)[:1]:
            fields = entries[at].split(" ")
            if len(fields) == 3 and not fields[1].startswith(("==", "!=", "<", ">")):
                top = f",<{bump(fields[1], max_pin)}a0" if max_pin else ""
                entries[at] = f"{name} >={fields[1]}{top}"
        return
    bound = None if bound is None else fill(str(bound), record, subdir)
    for each in [entry.split(" ")[0] for entry in entries]:
        for at in positions(entries, each) if glob(each, name) else ():
            fields = entries[at].split(" ")
            (tighten if verb == "tighten" else loosen)(fields, max_pin, bound)
            entries[at] = " ".join(fields)


def tighten(fields, max_pin, bound):
    spec = fields[1] if len(fields) in (2, 3) else ""
    if len(fields) == 1 and bound:
        fields.append("<" + cap(bound))
    elif pin := re.fullmatch(LOWER + "[^<*]*", spec):
        lower, new = align(pin[1], bound or bump(pin[1], max_pin))
        if Version(lower) < Version(new):
            fields[1] += ",<" + cap(new)
    elif pin := re.fullmatch(STANDARD_PIN, spec):
        upper, new = align(pin[2], bound or bump(pin[1], max_pin))
        if Version(upper) > Version(new):
            fields[1] = f">={pin[1]},<{cap(new)}"
    elif len(fields) == 2 and bound and (pin := re.fullmatch("<(=?)(.*)", spec)):  # noqa: SIM102
        if (operator.ge if pin[1] else operator.gt)(Version(pin[2]), Version(bound)):
            fields[1] = "<" + cap(bound)


def loosen(fields, max_pin, bound):
    if len(fields) in (2, 3) and (pin := re.fullmatch(STANDARD_PIN, fields[1])):
        if max_pin is None and bound in (None, "None"):
            fields[1] = ">=" + pin[1]
            return
        upper, new = align(pin[2], bound or bump(pin[1], max_pin))
        if upper.split(".") < new.split("."):
            fields[1] = f">={pin[1]},<{cap(new)}"


def bump(version, max_pin):
    pieces, at = align(version, max_pin)[0].split("."), max_pin.count("x") - 1
    return ".".join([*pieces[:at], str(int(pieces[at]) + 1), *["0"] * len(pieces[at + 1 :])])


def align(left, right):
    gap = left.count(".") - right.count(".")
    return left + ".0" * -gap, right + ".0" * gap


def cap(bound):
    return bound + ("a0" if bound.split(".")[-1] == "0" else ".0a0")
