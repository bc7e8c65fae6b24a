"""abipin status"""

from collections.abc import Iterator, Mapping, Sequence

import click
from msgspec import Struct

from abipin.cli import outputs
from abipin.cli.options import common_options
from abipin.cli.output import finish, print_json, print_table, say, showing_progress
from abipin.cli.releasing import destination_options
from abipin.errors import NetworkError
from abipin.manifest import Entry
from abipin.process import redact
from abipin.publish.destination import Destination
from abipin.publish.status import StatusRow, release_status
from abipin.publish.unfinished import is_feedstock, unfinished
from abipin.publish.upload import ExpectedFile
from abipin.report.published import users_get
from abipin.text import counted
from abipin.versions import parse_version, same_version

HEADER = ("version", "package", "platform", "python", "tag", "index", "channel")


class StatusRowJson(Struct):
    version: outputs.Text  # the release
    package: str  # the package's name
    platform: str  # a conda subdir, or `source` for an sdist
    python: str | None  # the cell's Python, or null for any
    tag: str | None  # the release's git tag, or `missing`; null if no release is tagged
    # The file's [state](commands.md#abipin-status) on the index; null with no index.
    index: str | None
    channel: str | None  # its state in the channel, likewise
    build: int | None  # the highest build number that the channel offers
    expected_build: int | None  # the build number that it should offer
    ok: bool  # false if the row lags or differs


class StatusJson(Struct):
    ok: bool  # whether every row is `ok`, and nothing is `left`
    cells: Sequence[StatusRowJson]  # one row for each package in each cell
    left: Sequence[str]  # what is still wrong with the line's releases, as for `publish`
    # By withdrawn release, the dependents that cannot be installed without it.
    stranded: dict[str, Sequence[str]]
    unchecked: str | None  # why those are not known


@click.command("status")
@click.argument("version", required=False)
@destination_options
@click.option(
    "--wait",
    type=click.IntRange(0),
    default=0,
    metavar="SECONDS",
    help="Look again until all agree, as after an upload to a channel behind a CDN.",
)
@common_options
def command(version: str | None, destination: Destination, wait: int, as_json: bool) -> None:
    """Compare the git tag, the index and the channel for each cell.

    Without VERSION, for the latest release of each line. Exits 1 if one lags or differs. So it
    does while a release of the line exports a pin across a boundary, or is on offer though it is
    broken or withdrawn.

    \b
    Example:
      abipin status 12.9.10 --to production
    \f
    | State | Meaning |
    |---|---|
    | `published` | On offer |
    | `missing` | Not there, or only in an older build than is staged or in `abipin.toml` |
    | `pending` | Anaconda has it, and its CDN does not show it yet |
    | `closed` | The index lacks it, and takes no more. Not marked if the channel has it |
    | `differs` | Its hash is not the manifest's, or else the staged file's |
    | `withdrawn` | Yanked, or out of the repodata. Marked unless both sides agree |
    | `live` | Withdrawn with abipin, and still on offer |
    | `-` | The destination has no such side. Under `tag`, no release is tagged at all |

    - A row that lags or differs is marked with `<-`.
    - A line's latest release may be one that is only tagged.
    - An sdist has a row with the platform `source`. For the output folder, only the cells that were
      built are shown.
    - `build` is the highest build number that the channel offers.
    - `--wait` looks again every 30 seconds, until no row is marked or a file differs.
    - For a withdrawn release, it says which one the line's users get instead. In a folder or a
      bucket, it names the dependents that are stranded without it. `withdraw` asked about those,
      so they leave the exit code as it is.
    - A withdrawn release needs no tag.
    - It also exits 1 while a new dependent [waits for its patch](rules.md#waits-for-patch).
    - It ends with what to do about each fault.
    """
    wanted = parse_version(version) if version else None
    with showing_progress():
        rows = release_status(destination, wanted, wait)
        left = unfinished(destination, wanted)
        stranded, unchecked = _stranded(destination, rows)
    ok = all(row.ok for row in rows) and not left
    if as_json:
        print_json(StatusJson, ok=ok, cells=rows, left=left, stranded=stranded, unchecked=unchecked)
    else:
        _print(destination, rows, left, stranded, unchecked)
    finish(0 if ok else 1)


def _stranded(
    destination: Destination, rows: Sequence[StatusRow]
) -> tuple[dict[str, Sequence[str]], str | None]:
    """By withdrawn release, the dependents that it has stranded; or why those are not known."""
    versions = dict.fromkeys(row.version for row in rows if row.channel == "withdrawn")
    if not versions:
        return {}, None
    from abipin.publish.withdraw import stranded_since  # the solver is slow to import

    try:
        found = {str(version): stranded_since(destination, version) for version in versions}
    except NetworkError as error:
        return {}, redact(str(error))
    return {version: files for version, files in found.items() if files}, None


def _print(
    destination: Destination,
    rows: Sequence[StatusRow],
    left: Sequence[str],
    stranded: Mapping[str, Sequence[str]],
    unchecked: str | None,
) -> None:
    versions = list(dict.fromkeys(row.version for row in rows))
    states = {each: _state([row for row in rows if row.version == each]) for each in versions}
    withdrawn = [each for each in versions if states[each] == "withdrawn"]
    offered = {each: destination.newest_offered(each) for each in withdrawn}
    name, where = destination.project.provider.name, destination.where
    told = " and ".join(f"{name} {each} is {state}" for each, state in states.items())
    if behind := [row for row in rows if not row.ok]:
        which = " and ".join(dict.fromkeys(f"{name} {row.version}" for row in behind))
        count = f"{len(behind)} of {counted(len(rows), 'row')}"
        say(f"Lagging or different: {which} in {where}, in {count}, marked <-.", "fails")
    elif left:
        say(f"Unfinished: in {where}, {told}, with {counted(len(left), 'thing')} to do.", "fails")
    elif stranded:
        count = counted(len({file for files in stranded.values() for file in files}), "dependent")
        say(f"Stranded: in {where}, {told}, and {count} cannot be installed.", "warning")
    elif unchecked:
        say(f"Partly checked: in {where}, {told}.", "warning")
    elif closed := sum(row.index == "closed" for row in rows):
        lacks = f"its index lacks {closed} of {counted(len(rows), 'file')}, and takes no more"
        say(f"Incomplete: in {where}, {told}, but {lacks}.", "warning")
    elif any(row.tag == "missing" for row in rows):
        say(f"Nothing to do: in {where}, {told}. A withdrawn release needs no tag.", "ok")
    else:
        say(f"All agree: in {where}, {told}.", "ok")
    print_table((*HEADER, "build", ""), list(map(_cells, rows)))
    for version, newest in offered.items():
        say(users_get(destination.project.line_name_or_none(version), newest))
    _print_stranded(destination, stranded, unchecked)
    staged = [each.entry for each in destination.out.staged()] if behind else []
    advice = dict.fromkeys(text for row in behind for text in _advice(destination, row, staged))
    for text in (*advice, *left):
        say(text, "fails")


def _print_stranded(
    destination: Destination, stranded: Mapping[str, Sequence[str]], unchecked: str | None
) -> None:
    for gone, files in stranded.items():
        for file in files:
            say(f"stranded  {file} (cannot be installed without {gone})", "warning")
        undo = f"abipin withdraw {gone} --undo{destination.option}"
        say(f"Have each rebuilt, release a fix that its pin admits, or run `{undo}`.", "warning")
    if unchecked:
        say(f"The dependents were not checked: {unchecked}", "warning")


def _state(rows: Sequence[StatusRow]) -> str:
    gone = {"withdrawn" in (row.index, row.channel) and row.ok for row in rows}
    return "partly withdrawn" if len(gone) > 1 else "withdrawn" if all(gone) else "published"


def _advice(destination: Destination, row: StatusRow, staged: Sequence[Entry]) -> Iterator[str]:
    """What to do about a row that is not ok. A `live` file is among what is `left`."""
    version, states = row.version, (row.index, row.channel)
    arguments = f"{version}{destination.option}"
    if "missing" in states:
        yield _missing_advice(destination, row, staged)
    if "closed" in states and row.channel in (None, "missing"):
        rest = ", or add --allow closed to publish only to the channel" if row.channel else ""
        yield f"The index takes no more files of {version}. Release a new version{rest}."
    if "pending" in states:
        yield f"To wait for the channel's CDN, run `abipin status {arguments} --wait 3600`."
    if "differs" in states:
        yield f"A file of {version} is not the one that was staged. Find out who replaced it."
    if "withdrawn" in states and "published" in states:
        yield (
            f"{version} is withdrawn on only one side. Run `abipin withdraw {arguments}` with a "
            "--reason to withdraw the rest, or with --undo to restore it."
        )
    if row.tag == "missing":
        tag = destination.project.tags.pattern.replace("{version}", str(version))
        yield f"Create the tag {tag}, or fetch the tags."


def _missing_advice(destination: Destination, row: StatusRow, staged: Sequence[Entry]) -> str:
    version, out = row.version, destination.out
    arguments = f"{version}{destination.option}"
    if row.index != "missing" and is_feedstock(destination):
        return f"Have its feedstock build {version}, or wait for that with --wait SECONDS."
    own = (each for each in staged if same_version(each.version, str(version)))
    cell = ExpectedFile(row.package, row.platform, row.python)
    kind = cell.kinds[0] if row.index == "missing" else "conda"
    number = (row.expected_build or 0) if kind == "conda" else 0
    if any(e.kind == kind and cell.matches(e) and e.build_number >= number for e in own):
        return f"Run `abipin publish {arguments}` to send what is staged."
    if refusal := out.refusal(version):
        return f"The last build of {version} failed: {refusal}; then release it again."
    return (
        f"Run `abipin release {arguments}`, with the --from, --python and --platform of what is "
        "missing. If it is on its way, wait with --wait SECONDS."
    )


def _cells(row: StatusRow) -> list[str]:
    build = "-" if row.build is None else str(row.build)
    if row.build is not None and row.build < (row.expected_build or 0):
        build += f", not {row.expected_build}"
    return [*(str(getattr(row, name) or "-") for name in HEADER), build, "" if row.ok else "<-"]
