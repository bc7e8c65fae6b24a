"""Running a page's commands as its reader would: in one shell, in a copy of the checkout."""

import os
import re
import subprocess
from dataclasses import dataclass, field

from abipin.toolchain.trees import Tree
from support import ROOT


@dataclass
class Step:
    command: str
    shown: list[str] = field(default_factory=list)

    @property
    def exit_code(self):
        code = re.search(r"# exits (\d)", self.command)
        return int(code[1]) if code else 0


def steps_in(text):
    """The commands of the `sh` and `console` blocks, each with the output that is shown."""
    steps = []
    for kind, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.M | re.S):
        for line in filter(None, block.splitlines()):
            assert kind in ("sh", "console"), block
            if line.startswith("$ ") or (kind == "sh" and not line.startswith("#")):
                steps.append(Step(line.removeprefix("$ ")))
            elif line.startswith("> "):
                steps[-1].command += "\n" + line.removeprefix("> ")
            elif kind == "console" and line != "...":
                steps[-1].shown.append(line)
    return steps


def follow(text, folder, **env):
    """Run the page's commands, and compare what they print. Returns the copy of the checkout."""
    checkout = Tree.of_folder(ROOT, ["dist", ".hypothesis"]).copy_to(folder / "abipin")
    steps = steps_in(text)
    script = "".join(
        f"{{ {step.command}\n}} >'{folder}/{n}.out' 2>'{folder}/{n}.err'; echo $?\n"
        for n, step in enumerate(steps)
    )
    variables = os.environ | {name: str(value) for name, value in env.items()}
    done = subprocess.run(
        ["bash", "-c", script], cwd=checkout, env=variables, capture_output=True, text=True
    )
    for n, (step, code) in enumerate(zip(steps, done.stdout.split(), strict=True)):
        printed, errors = ((folder / f"{n}.{each}").read_text() for each in ("out", "err"))
        assert int(code) == step.exit_code, step.command + "\n" + printed + errors
        lines = iter(printed.splitlines())
        assert all(line in lines for line in step.shown), step.command + "\n" + printed
    return checkout
