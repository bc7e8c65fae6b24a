"""A snapshot: what one build of a provider offers to the binaries that were built against it."""

from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from abipin.errors import AbipinError
from abipin.files import read_text
from abipin.manifest import Versioned
from abipin.packages.package import Package, open_artifact

SCHEMA = 1
MAX_SNAPSHOT_BYTES = 256 << 20


# The one offer whose fields stand at the top of a saved snapshot, and not under `contracts`.
_AT_THE_TOP = "cython"
_ITS_FIELDS = ("modules", "other_modules", "pxds", "libraries", "headers", "default_clause")


class Snapshot(msgspec.Struct, frozen=True, dict=True):
    """One build of a provider, with its offer under each contract that has looked at it."""

    name: str  # of the package that holds the binaries; empty if no installer recorded one
    version: str
    python: str
    platform: str
    filename: str = ""
    sha256: str = ""
    offers: dict[str, msgspec.Raw] = {}  # by contract, as MessagePack
    emulator: str | None = None  # what its modules were imported under, if not natively
    run_exports: tuple[str, ...] | None = None  # a conda package's

    @cached_property
    def loaded(self) -> dict[str, Any]:
        """The offers that their contracts have decoded so far."""
        return {}

    @property
    def label(self) -> str:
        """The release's name and version, for a message."""
        return f"{self.name} {self.version}" if self.name else "its provider"


class SavedSnapshot(Package, frozen=True, kw_only=True):
    """A release that is known only by a file that `abipin inspect` saved."""

    path: Path


class _Saved(msgspec.Struct):
    """A snapshot as JSON. Below the top level, a field at its default is left out."""

    name: str  # the package that was read
    version: str  # its version
    python: str  # the Python that it was imported in
    platform: str  # its conda subdir
    filename: str  # the file's name
    sha256: str  # the file's hash
    # By name: `compiled`, `capsules` (name to signature), `types` (name to `size` and more) and
    # `imports`, or an `error`.
    modules: dict[str, Any]
    other_modules: list[str] = []  # the modules that are shipped, and were not imported
    # By module: `declarations` (structs, unions, enums, classes, typedefs), `others` (functions,
    # variables, fused types, C++ classes, verbatim C), `inlines`, `cimports`, `macros` and
    # `c_names`. A type has its details in braces: `int(int) {except -1} {nogil}`.
    pxds: dict[str, Any] = {}
    libraries: dict[str, Any] = {}  # by module or bundled library, the library names in it
    headers: dict[str, str] = {}  # by path, the text of its own headers that its .pxd files name
    default_clause: str = ""  # what no exception clause was compiled as; empty if not known
    # The offers under the other contracts. `native` has `programs`, `may_preload`, `is_alone`, and
    # `libraries`, each with `exports`, `variables`, `search_path`, `has_runpath`, `weak_objects`,
    # `forwarded`, `unnamed` and `undefined`. `headers` has their `texts`, and `numpy` its two
    # numbers. `python` and `public-names` have the modules with their names.
    contracts: dict[str, Any] = {}
    schema: int = SCHEMA  # the format's number, which is 1
    emulator: str | None = None  # what the modules were imported under, or null if natively
    run_exports: tuple[str, ...] | None = None  # a conda package's; null for a wheel


def is_snapshot_file(path: Path) -> bool:
    """Whether a file can only be a saved snapshot, since it is not named as a package is."""
    return path.is_file() and not path.name.endswith((".whl", ".conda", ".tar.bz2"))


def local_release(path: Path) -> Package:
    """The wheel, the conda package or the saved snapshot at `path`."""
    if not is_snapshot_file(path):
        return open_artifact(path)
    saved, path = load_snapshot(path), path.absolute()
    return SavedSnapshot(
        *("wheel", saved.name, saved.version, path.name, path.as_uri()),
        platforms=(saved.platform,),
        python=saved.python,
        path=path,
    )


def encode_snapshot(snapshot: Snapshot) -> bytes:
    """The snapshot as the JSON that is saved."""
    fields = msgspec.structs.asdict(snapshot)
    offers = {name: msgspec.msgpack.decode(raw) for name, raw in fields.pop("offers").items()}
    top = {"modules": {}} | offers.pop(_AT_THE_TOP, {})
    saved = _Saved(
        **fields, **{key: top[key] for key in _ITS_FIELDS if key in top}, contracts=offers
    )
    return msgspec.json.format(msgspec.json.encode(saved), indent=1) + b"\n"


def load_snapshot(path: Path) -> Snapshot:
    """Read a saved snapshot."""
    return decode_snapshot(read_text(path, MAX_SNAPSHOT_BYTES), path)


def decode_snapshot(text: str | bytes, path: object) -> Snapshot:
    """Read a snapshot's JSON, which came from `path`."""
    try:
        schema = msgspec.json.decode(text, type=Versioned).schema
        if schema != SCHEMA:
            raise AbipinError(
                f"{path}: has snapshot schema {schema}, not {SCHEMA}", "upgrade abipin"
            )
        fields = msgspec.structs.asdict(msgspec.json.decode(text, type=_Saved))
        del fields["schema"]
        offers = {_AT_THE_TOP: {name: fields.pop(name) for name in _ITS_FIELDS}}
        offers |= fields.pop("contracts")
        raw = {name: msgspec.Raw(msgspec.msgpack.encode(each)) for name, each in offers.items()}
        return Snapshot(**fields, offers=raw)
    except (msgspec.DecodeError, UnicodeError, OverflowError, RecursionError) as error:
        raise AbipinError(
            f"{path}: not a snapshot ({error})",
            "give a wheel, a conda package, or a file that `abipin inspect --output` saved",
        ) from None
