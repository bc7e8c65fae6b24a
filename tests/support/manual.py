"""Running a page's commands as its reader would: one after another, in one shell."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
_CONFIGURATION = ("toml", "yaml", "ini")


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)

    @property
    def exit_code(self):
        code = re.search(r"# exits (\d)", self.command)
        return int(code[1]) if code else 0

    def lacking(self, printed):
        """The shown lines that are not printed, in their order. A `…` stands for any text."""
        lines = iter(printed.splitlines())
        patterns = {line: ".*".join(map(re.escape, line.split("…"))) for line in self.shown}
        return [
            line
            for line in self.shown
            if not any(re.fullmatch(patterns[line], each) for each in lines)
        ]


def blocks_in(text, kind):
    """The text of each fenced block in that language."""
    return [block for language, block in _BLOCK.findall(text) if language == kind]


def without_blocks(text):
    return _BLOCK.sub("", text)


def steps_in(text):
    """The commands of the `sh` and `console` blocks, each with the output that is shown."""
    steps = []
    for kind, block in _BLOCK.findall(text):
        if kind in _CONFIGURATION:
            continue
        assert kind in ("sh", "console"), f"neither commands nor configuration: {block}"
        for line in filter(None, block.splitlines()):
            if line.startswith("$ ") or (kind == "sh" and not line.startswith("#")):
                steps.append(Step(line.removeprefix("$ ")))
            elif line.startswith("> "):
                steps[-1].command += "\n" + line.removeprefix("> ")
            elif kind == "console" and line != "...":
                steps[-1].shown.append(line)
    return steps


def follow(text, folder, **env):
    """Run the page's commands in `folder`, and compare their exit codes and what they print."""
    steps = steps_in(text)
    logs = Path(tempfile.mkdtemp(prefix="printed-", dir=folder.parent))
    script = "".join(
        f"{{ {step.command}\n}} >'{logs}/{n}.out' 2>'{logs}/{n}.err'; echo $?\n"
        for n, step in enumerate(steps)
    )
    done = subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env=os.environ | {name: str(value) for name, value in env.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    for n, (step, code) in enumerate(zip(steps, done.stdout.split(), strict=True)):
        printed, errors = ((logs / f"{n}.{each}").read_text() for each in ("out", "err"))
        assert int(code) == step.exit_code, f"{step.command}\n{printed}{errors}"
        assert step.lacking(printed) == [], f"{step.command}\n{printed}"
