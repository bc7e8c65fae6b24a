"""Gates every published release of the project's lines, and prints the table of history.md."""

from collections import Counter

from packaging.version import Version

from abipin.config.load import load_project
from abipin.gates.run import gate
from abipin.platforms import host_platform
from abipin.sources.baseline import line_history
from abipin.sources.refs import PackageRef, Selection
from measuring import ROOT

PYTHON = "3.10"
VERDICTS = ("passes", "**refused**", "**unknown**")


def tally(findings):
    counts = Counter(finding.rule.removesuffix("-changed") for finding in findings)
    return ", ".join(f"{count} {rule}" for rule, count in counts.most_common())


def row(project, history, version):
    release = history.releases[version]
    python = history.file_of(version, Selection(PYTHON)).python
    result = gate(
        PackageRef("pypi", release.name, release.version), Selection(python, project=project)
    )
    breaks = [each for each in result.findings if each.severity == "break"]
    warnings = [each for each in result.findings if each.severity == "warning"]
    cells = (
        f"{version}{' (yanked)' * release.yanked}",
        result.baseline or "",
        VERDICTS[result.exit_code],
        tally(each for each in breaks if not each.accepted),
        tally(each for each in breaks if each.accepted),
        tally(warnings),
    )
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    project = load_project(ROOT)
    print("| Release | Baseline | Verdict | Refused for | Accepted breaks | Warnings |")
    print("|---|---|---|---|---|---|")
    for line in project.lines:
        history = line_history(project, Version(line), host_platform())
        for version in history.releases:
            print(row(project, history, version), flush=True)
