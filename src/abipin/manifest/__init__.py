"""What a destination holds: each file with its hash and checks, and what was withdrawn."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

import msgspec

from abipin.errors import AbipinError
from abipin.files import read_text, write_atomic
from abipin.findings import Finding
from abipin.manifest.migration import from_schema_1
from abipin.manifest.served import ManifestContext, Pin
from abipin.platforms import NOARCH, Cell, file_key, python_fits
from abipin.versions import same_version

GATES = "gates"  # the name of their check
MANIFEST_FILE = "manifest.json"
SCHEMA = 2
MAX_MANIFEST_BYTES = 1 << 30

Kind = Literal["wheel", "conda", "sdist"]
Status = Literal["passed", "failed", "skipped", "warning"]
# These become parts of paths and URLs, so they can hold no separator.
PathPart = Annotated[str, msgspec.Meta(pattern=r"^\w[\w.+!-]*\Z")]
_HexDigest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
# What each cell has.
# Wheels first: a conda package that a cut-off run still owes can be rebuilt from its wheel.
KINDS: tuple[Kind, ...] = ("wheel", "conda")


class GateBasis(msgspec.Struct, frozen=True):
    """What a gate's verdict was made from. It holds only while these stay as they are."""

    baseline: str | None  # the release that it was compared with
    successor: str | None  # for a backport, the next later release
    declarations: str  # a digest of what abipin.toml accepts, and says of the line
    interim: tuple[str, ...] = ()  # the withdrawn releases and pre-releases since the baseline


class Check(msgspec.Struct, frozen=True):
    """The outcome of one gate, recipe test or consumer trial."""

    name: str  # such as `gates` or `smoke test`
    status: Status  # how it ended
    detail: str = ""  # one line, which a log may follow
    findings: tuple[Finding, ...] = ()  # what it found
    note: str = ""  # what a reader of the summary has to know, though the check passed
    basis: GateBasis | None = None  # for the gates, what their verdict rests on
    emulator: str | None = None  # what it ran under, if not natively
    python: str | None = None  # of the cell that it ran in; null in early manifests

    @property
    def cause(self) -> str:
        """The first line of the detail. A log may follow it."""
        return self.detail.partition("\n")[0]


class Entry(msgspec.Struct, frozen=True, kw_only=True):
    filename: PathPart  # the file's name
    sha256: _HexDigest  # the file's hash
    size: int  # in bytes
    kind: Kind  # what kind of file it is
    name: PathPart  # the package's name
    version: str  # its version
    platform: PathPart  # a conda subdir; `noarch` for a metapackage, `source` for an sdist
    python: str | None = None  # the Python that it is for, or null for any
    or_later: bool = False  # whether later Pythons fit too, as with abi3
    build: str = ""  # a conda package's build string
    build_number: int = 0  # a conda package's build number
    requires_python: str | None = None  # a wheel's `Requires-Python`
    checks: tuple[Check, ...] = ()  # the checks that it was published with
    run_exports: tuple[str, ...] | None = None  # a conda package's; null where they are not known
    # The release's cells when it was built, as "platform/python"; "noarch/" is its metapackage,
    # and "source/" its sdists.
    matrix: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """What names the file at a destination: conda file names repeat between subdirs."""
        return file_key(self.platform, self.filename) if self.kind == "conda" else self.filename

    @property
    def failed(self) -> tuple[Check, ...]:
        """The checks that it failed."""
        return tuple(check for check in self.checks if check.status == "failed")

    def serves(self, cell: Cell) -> bool:
        """Whether the file can be installed in the cell."""
        on_platform = self.platform in (cell.platform, NOARCH)
        return on_platform and python_fits(cell.python, self.python, self.or_later)

    def lacks_exports(self, promised: Iterable[str]) -> bool:
        """Whether its run_exports are known, and one of the `promised` is not among them."""
        return self.run_exports is not None and not set(promised) <= set(self.run_exports)


class NamedFile(Protocol):
    """What a withdrawal can name a file by: an `Entry` has it, and so has a `Package`."""

    @property
    def kind(self) -> Kind: ...
    @property
    def version(self) -> str: ...
    @property
    def filename(self) -> str: ...
    @property
    def build(self) -> str: ...
    @property
    def build_number(self) -> int: ...


class Withdrawal(msgspec.Struct, frozen=True):
    """A whole release, or one `build` of it: a conda build number or string, or a file name."""

    version: str  # the release
    reason: str  # why it was withdrawn
    build: str | None = None  # the one build, or null for the whole release
    provider: str = ""  # whose it is; the destination fills this in

    def covers(self, file: NamedFile) -> bool:
        """Whether a file is among those that are withdrawn."""
        conda_names = (file.build, str(file.build_number)) if file.kind == "conda" else ()
        in_build = self.build in (None, file.filename, *conda_names)
        return in_build and same_version(self.version, file.version)


class PatchRecord(msgspec.Struct, frozen=True):
    """One project's part in a file's patch instruction. It holds while the digest matches."""

    file: str  # the patched record, as "subdir/filename"
    provider: str  # whose part it is
    digest: str  # of the whole instruction that is served
    foreign: dict[str, Any] = {}  # the instruction as it would be without this project
    caps: tuple[Pin, ...] = ()  # the pins that this project put in, each a key and a match spec
    breaks: tuple[str, ...] = ()  # the releases that the file's binary breaks with


class ServedBreak(msgspec.Struct, frozen=True):
    """An entry of [[breaks]] that a destination was published with."""

    version: str  # the first release that has the break
    kind: Literal["boundary", "narrow"]  # whether it covers every symbol, or those listed
    reason: str  # the reason in abipin.toml
    symbols: tuple[str, ...] = ()  # those of a narrow break


class ProjectRecord(msgspec.Struct, frozen=True):
    """A project that has written to the destination."""

    packages: tuple[str, ...]  # the provider's package names
    breaks: tuple[ServedBreak, ...] = ()  # the breaks that it has published with


class Manifest(msgspec.Struct, frozen=True):
    """Projects can share one. A record is the project's that has the package which it names."""

    schema: int = SCHEMA  # the format's number, which is 2
    entries: tuple[Entry, ...] = ()  # the files
    withdrawals: tuple[Withdrawal, ...] = ()  # what was withdrawn
    patches: tuple[PatchRecord, ...] = ()  # one for each project that patches a file
    projects: tuple[ProjectRecord, ...] = ()  # the projects that have written here
    # New dependents, by "subdir/filename", and the providers that have yet to patch them.
    waiting: dict[str, tuple[str, ...]] = {}

    def project_of(self, names: Sequence[str]) -> ProjectRecord | None:
        """The record of the project with these packages, if it has written here."""
        return next((each for each in self.projects if set(each.packages) & set(names)), None)

    def with_project(self, project: ProjectRecord) -> "Manifest":
        """The manifest with this record in place of the project's earlier one."""
        others = [each for each in self.projects if not set(each.packages) & set(project.packages)]
        ordered = sorted([*others, project], key=lambda each: each.packages)
        return msgspec.structs.replace(self, projects=tuple(ordered))

    def part_of(self, names: Sequence[str]) -> "Manifest":
        """The manifest without other projects' files and withdrawals."""
        return msgspec.structs.replace(
            self,
            entries=tuple(each for each in self.entries if each.name in names),
            withdrawals=tuple(each for each in self.withdrawals if each.provider in names),
        )

    def with_part(self, names: Sequence[str], part: "Manifest") -> "Manifest":
        """The whole manifest again, once the project has changed its `part_of` it."""
        own = (msgspec.structs.replace(each, provider=names[0]) for each in part.withdrawals)
        theirs = (each for each in self.withdrawals if each.provider not in names)
        whole = part.with_entries(each for each in self.entries if each.name not in names)
        project = part.project_of(names) or ProjectRecord(tuple(names))
        return whole.with_withdrawals([*own, *theirs]).with_project(project)

    def of_version(self, version: object) -> list[Entry]:
        """The entries of one release."""
        return [entry for entry in self.entries if same_version(entry.version, str(version))]

    def withdrawal_of(self, file: NamedFile) -> Withdrawal | None:
        """The withdrawal that covers a file, if there is one."""
        return next((each for each in self.withdrawals if each.covers(file)), None)

    def with_entries(self, entries: Iterable[Entry]) -> "Manifest":
        """The manifest with these entries too. One that is already listed stays as it is."""
        by_key = {entry.key: entry for entry in (*entries, *self.entries)}
        return msgspec.structs.replace(self, entries=tuple(by_key[key] for key in sorted(by_key)))

    def with_withdrawals(self, withdrawals: Iterable[Withdrawal]) -> "Manifest":
        """The manifest with these withdrawals in place of its own."""
        ordered = sorted(
            set(withdrawals), key=lambda each: (each.provider, each.version, each.build or "")
        )
        return msgspec.structs.replace(self, withdrawals=tuple(ordered))


class Versioned(msgspec.Struct):
    schema: int


def decode_manifest(
    data: bytes | str, where: object, context: ManifestContext | None = None
) -> Manifest:
    """Decode a manifest of any schema. Only with `context` does an earlier one keep its patches."""
    try:
        schema = msgspec.json.decode(data, type=Versioned).schema
        if schema == 1:
            return msgspec.convert(from_schema_1(data, context or ManifestContext()), Manifest)
        if schema != SCHEMA:
            raise AbipinError(f"{where}: has schema {schema}, not {SCHEMA}", "upgrade abipin")
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AbipinError(f"{where}: not a valid manifest ({error})", "restore the file") from None


def encode_manifest(manifest: Manifest) -> bytes:
    """The manifest as the JSON that is stored."""
    return msgspec.json.format(msgspec.json.encode(manifest), indent=2) + b"\n"


def read_manifest(path: Path, context: ManifestContext | None = None) -> Manifest:
    """Read a manifest; an empty one where there is no file yet."""
    if not path.exists():
        return Manifest()
    return decode_manifest(read_text(path, MAX_MANIFEST_BYTES), path, context)


def write_manifest(path: Path, manifest: Manifest) -> bool:
    """Store a manifest. Returns whether that changed the file."""
    return write_atomic(path, encode_manifest(manifest))
