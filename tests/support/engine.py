"""A stand-in for `docker`, with which the real cibuildwheel builds where no container can start.

It runs cibuildwheel's own commands as ordinary processes. The container's paths are rewritten to
lie in a scratch folder, and a command that names any other absolute path is refused. The "image"
is a virtual environment with pip and build, beside the machine's compiler and auditwheel. So this
shows nothing about a real manylinux image, or about isolation.

This file is also the program, and imports only the standard library.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

MAPPED = (
    r"/(?:project|output|opt/python|tmp/cibuildwheel|constraints\.txt|cibuildwheel-ca-bundle\.pem)"
    r"(?![\w.-])"
)
PATH_START = r"(?<![\w./*-])"
HARMLESS = ("/", "/bin/true")
# What an image would be set up with, to reach the same index as the machine.
INHERITED = re.compile(r"HOME$|PIP_|SSL_|.*_CA_BUNDLE$|.*_PROXY$|XDG_CONFIG", re.I)
PYTHONS = ("cp39-cp39", "cp{0}{1}-cp{0}{1}".format(*sys.version_info))  # the utility, and the cell


def install(folder, image, variables):
    """Write the engine into `folder`, and return the environment in which cibuildwheel finds it.

    `image` is the virtual environment, and `variables` are those that the image sets.
    """
    (folder / "bin").mkdir(parents=True)
    settings = {"image": str(image), "variables": variables}
    (folder / "settings.json").write_text(json.dumps(settings))
    command = shlex.join([sys.executable, "-I", __file__, str(folder)])
    (folder / "bin/docker").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    (folder / "bin/docker").chmod(0o755)
    return {"PATH": f"{folder / 'bin'}:{os.environ['PATH']}", "CIBW_CONTAINER_ENGINE": "docker"}


class Container:
    def __init__(self, folder, name):
        self.root = folder / name
        self.settings = json.loads((folder / "settings.json").read_text())

    def create(self):
        for each in ("tmp", "tools", "opt/python"):
            (self.root / each).mkdir(parents=True)
        for python in PYTHONS:
            (self.root / "opt/python" / python).symlink_to(self.settings["image"])
        for tool in ("auditwheel", "patchelf", "uv"):
            (self.root / "tools" / tool).symlink_to(Path(sysconfig.get_path("scripts"), tool))

    @property
    def environment(self):
        inherited = {name: text for name, text in os.environ.items() if INHERITED.match(name)}
        folders = ("TMPDIR", "XDG_DATA_HOME", "XDG_CACHE_HOME")
        return {
            **inherited,
            **dict.fromkeys(folders, str(self.root / "tmp")),
            "PATH": f"{self.root / 'tools'}:/usr/bin:/bin",
            "CIBUILDWHEEL": "1",
            **self.settings["variables"],
        }

    def outside(self, text):
        """`text` with the container's paths as they are on the machine."""
        return re.sub(PATH_START + MAPPED, lambda path: f"{self.root}{path[0]}", text)

    def inside(self, text):
        return re.sub(f"{re.escape(str(self.root))}(?={MAPPED})", "", text)

    def require_confined(self, words):
        for path in re.findall(rf"{PATH_START}/[^\s'\"]*", " ".join(words)):
            if path not in HARMLESS and not Path(os.path.normpath(path)).is_relative_to(self.root):
                sys.exit(f"the stand-in engine does not map {path}")

    def run(self, command, **options):
        return subprocess.run(command, env=self.environment, cwd=self.root, **options)

    def serve(self):
        """Be the container's shell. cibuildwheel sends each command as a block in brackets."""
        block = ""
        for line in sys.stdin:
            if line.strip() == "exit 0":
                return
            block += line
            if line.strip() == ")":
                script, block = self.outside(block), ""
                self.require_confined(w for w in shlex.split(script) if not re.match(r"\w+=", w))
                done = self.run(
                    ["bash", "-c", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
                )
                print(self.inside(done.stdout.decode(errors="replace")), end="", flush=True)

    def execute(self, words):
        words = list(map(self.outside, words))
        self.require_confined(words)
        return self.run(words).returncode


def main(folder, *arguments):
    match arguments:
        case ["--version"] | ["image", "inspect", *_]:
            print("a stand-in")
        case ["version", *_]:
            print(json.dumps({side: {"ApiVersion": "1.41"} for side in ("Client", "Server")}))
        case ["create", *options]:
            name = next(each for each in options if each.startswith("--name="))
            Container(folder, name.removeprefix("--name=")).create()
        case ["start", *_, name]:
            Container(folder, name).serve()
        case ["exec", "-i", name, *words]:
            return Container(folder, name).execute(words)
        case ["cp", source, target]:
            name, _, path = source.partition(":")
            shutil.copytree(Container(folder, name).outside(path), target, dirs_exist_ok=True)
        case ["rm", *_, name]:
            shutil.rmtree(Container(folder, name).root)
        case _:
            return f"the stand-in engine does not know {shlex.join(arguments)}"
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
