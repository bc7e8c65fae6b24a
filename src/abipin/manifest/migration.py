"""From a manifest of schema 1 to the present one. No other module knows the earlier forms.

Schema 1 does not say whose a patch or a withdrawal is, so that is read from the channel.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from abipin.manifest.served import ManifestContext, ServedFile, instruction_digest, pins_of
from abipin.specs import name_of
from abipin.versions import same_version

Document = dict[str, Any]


class _Check(msgspec.Struct):
    name: str
    status: str
    detail: str = ""


class _Entry(msgspec.Struct):
    name: str
    version: str
    checks: list[_Check] = []


class _Withdrawal(msgspec.Struct):
    version: str
    reason: str
    build: str | None = None


class _Patch(msgspec.Struct):
    digests: list[str]
    foreign: Document = {}
    breaks: list[str] = []


class _Manifest(msgspec.Struct):
    entries: list[_Entry] = []
    withdrawals: list[_Withdrawal] = []
    patches: dict[str, _Patch] | None = None  # the first abipins did not record them


def from_schema_1(data: bytes | str, context: ManifestContext) -> Document:
    """The JSON of a manifest of schema 1, as a document of schema 2."""
    old = msgspec.json.decode(data, type=_Manifest)
    entries = msgspec.json.decode(data).get("entries", [])
    files = context.files()
    withdrawals = [
        msgspec.structs.asdict(each) | {"provider": name}
        for each in old.withdrawals
        for name in _withdrawn_packages(each, old, files) or context.names[:1]
    ]
    patches = list(_patches(old, files, context.names))
    owners = {each["provider"] for each in (*withdrawals, *patches)}
    owners |= {each.name for each in old.entries}
    return {
        "schema": 2,
        "entries": list(map(_entry, entries)),
        "withdrawals": withdrawals,
        "patches": patches,
        "projects": [{"packages": [name]} for name in sorted(owners)],
    }


def _entry(entry: Document) -> Document:
    """At first, run_exports were only in a check's text, and the gates recorded no basis."""
    for check in entry.get("checks", ()):
        if (check["name"], check["status"]) == ("pins", "passed") and not entry.get("run_exports"):
            entry["run_exports"] = check.get("detail", "").split("; ")
        if check["name"] == "gates" and not check.get("basis"):
            # No abipin.toml has this digest, so a staged file is gated again.
            check["basis"] = {"baseline": None, "successor": None, "declarations": ""}
    return entry


def _withdrawn_packages(
    withdrawal: _Withdrawal, old: _Manifest, files: Mapping[str, ServedFile]
) -> list[str]:
    """The packages with that version: those that left the repodata, where any did."""
    entries = [each for each in old.entries if same_version(each.version, withdrawal.version)]
    removed = {
        file.record["name"]
        for file in files.values()
        if file.is_removed and same_version(file.record["version"], withdrawal.version)
    }
    published = {each.name for each in entries}
    return sorted((removed & published) or published)


def _patches(
    old: _Manifest, files: Mapping[str, ServedFile], names: Sequence[str]
) -> Iterator[Document]:
    published = sorted({each.name for each in old.entries})
    for key, file in files.items():
        digest = _digest_in_schema_1(file.instruction)
        if old.patches is None:  # each run replaced the whole patch, so all of it is abipin's
            patch = _Patch([digest] if old.entries else [])
        else:
            patch = old.patches.get(key, _Patch([]))
        if digest not in patch.digests or file.instruction == patch.foreign:
            continue
        before = pins_of({**file.record, **patch.foreign})
        caps = [pin for pin in pins_of(file.instruction) if pin not in before]
        capped = [name_of(spec) for _, spec in caps]
        # Whose it is, by the best evidence first. A rule may cap what is no provider.
        owners = [name for name in (*names, *published) if name in capped]
        owners += capped if patch.breaks else []
        owners += [name for name in names if name in published] or published or names
        yield {
            "file": key,
            "provider": owners[0],
            "digest": instruction_digest(file.instruction),
            "foreign": patch.foreign,
            "caps": caps,
            "breaks": patch.breaks,
        }


def _digest_in_schema_1(instruction: Mapping[str, Any]) -> str:
    text = msgspec.json.format(msgspec.json.encode(instruction, order="sorted"), indent=2) + b"\n"
    return hashlib.sha256(repr((text,)).encode()).hexdigest()[:32]
