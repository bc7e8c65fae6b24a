"""Recipe tests and consumer trials as Markdown, for a job's summary."""

from collections.abc import Sequence

from abipin.manifest import Check
from abipin.report.findings import escaped


def checks_as_markdown(rows: Sequence[tuple[str, Check]], notes: Sequence[str]) -> str:
    """`rows` are file names with their checks."""
    table = ["| File | Check | Result | Detail |", "|---|---|---|---|"]
    for filename, check in rows:
        cells = (filename, check.name, check.status, check.detail.partition("\n")[0])
        table.append(f"| {' | '.join(map(escaped, cells))} |")
    return "\n\n".join(["### Checks", *["\n".join(table)] * bool(rows), *map(escaped, notes)])
