import json
import os
import re
import shlex
import subprocess

import pytest

from support import ROOT, abipin

README = (ROOT / "README.md").read_text()


def shown_commands():
    """Each `scripts/run` line, with the exit code that its comment gives."""
    for line in re.findall(r"^(?:\$ )?scripts/run (.*)", README, re.M):
        code = re.search(r"# exits (\d)", line)
        yield shlex.split(line, comments=True), int(code[1]) if code else 0


@pytest.mark.slow
@pytest.mark.long
def test_the_commands_work_as_shown(tmp_path):
    commands = list(shown_commands())
    assert commands[0] == (["release", "11.7.1"], 0)
    printed = "".join(abipin(*words, cwd=tmp_path, expect=code).stdout for words, code in commands)
    sample = "".join(re.findall(r"```(?:console\n\$ .*|text)\n((?:.*\n)*?)```", README))
    assert [line for line in sample.splitlines() if line != "..." and line not in printed] == []


@pytest.mark.slow
@pytest.mark.long
def test_the_patch_script_needs_no_arguments(tmp_path):
    assert "\nCF_PKGS=rmm scripts/gen_patch_json.py\n" in README
    script, env = ROOT / "scripts/gen_patch_json.py", os.environ | {"CF_PKGS": "rmm"}
    subprocess.run([script], cwd=tmp_path, env=env, check=True)
    written = json.loads((tmp_path / "dist/patches/linux-64/patch_instructions.json").read_text())
    assert written["patch_instructions_version"] == 1


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = sorted((ROOT / "docs").glob("*.md"))
    assert [page.name for page in pages if f"(docs/{page.name})" not in README] == []
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", *pages):
        for target in re.findall(r"\]\((?!\w+:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_architecture_names_files_and_functions_that_exist():
    text, source = (ROOT / "docs/architecture.md").read_text(), ROOT / "src/abipin"
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(paths) > 30
    assert [
        path for path in paths if not ((source / path).exists() or (ROOT / path).exists())
    ] == []
    for name, path in re.findall(r"`(?:\w+\.)?(\w+)` in `([\w/]+\.py)`", text):
        assert re.search(rf"^ *(def |class )?{name}\b", (source / path).read_text(), re.M), name
