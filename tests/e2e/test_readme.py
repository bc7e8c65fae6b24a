"""The README and the walk-through do as they say, and the manual's links lead somewhere."""

import json
import os
import re
import sys
from pathlib import Path

import pytest

from abipin.channel.solve import Solver
from abipin.toolchain.conda import tool_environment
from abipin.toolchain.environments import throwaway_environment
from support import ROOT
from support.manual import follow

README = (ROOT / "README.md").read_text()


@pytest.mark.long
def test_the_commands_work_as_shown(tmp_path):
    """`test_own_library.py` runs those of the one section that is left out."""
    text = re.sub(r"## Your own library.*?\n(?=## )", "", README, flags=re.S)
    with throwaway_environment("3.10") as broken:
        broken.install(["rmm-cu12==24.12.0", "cuda-python==12.6.1", "pip"], dependencies=False)
        text = text.replace("/opt/env", str(broken.prefix)).replace("~/", f"{tmp_path}/")
        checkout = follow(text, tmp_path)
    written = json.loads((checkout / "dist/patches/linux-64/patch_instructions.json").read_text())
    assert written["patch_instructions_version"] == 1
    assert "snzip" in (checkout / "audit.html").read_text()


@pytest.mark.long
def test_the_walkthrough_leads_from_a_break_to_a_served_patch(tmp_path):
    programs = (Path(sys.executable).parent, tool_environment("rattler-build") / "bin")
    path = os.pathsep.join(map(str, (programs[0], os.environ["PATH"], programs[1])))
    text = (ROOT / "docs/walkthrough.md").read_text()
    follow(text, tmp_path, PATH=path, RATTLER_CACHE_DIR=tmp_path / "rattler")
    solver = Solver([tmp_path / "circles/dist/channel", "conda-forge"])
    picked = (solver.solve([each], "linux-64").versions for each in ("garden", "abipin-circles"))
    assert [each["abipin-circles"] for each in picked] == ["1.0.0", "1.0.1"]


def anchors_of(page):
    """The names that GitHub gives the page's headings."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", prose, re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_page_is_listed_and_every_link_leads_somewhere():
    pages = sorted((ROOT / "docs").glob("*.md"))
    assert [page.name for page in pages if f"(docs/{page.name})" not in README] == []
    for page in (ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *pages):
        for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            assert not anchor or anchor in anchors_of(target), f"{page.name}: {file}#{anchor}"


def test_the_architecture_names_files_and_functions_that_exist():
    text, source = (ROOT / "docs/architecture.md").read_text(), ROOT / "src/abipin"
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(paths) > 30
    assert [
        path for path in paths if not ((source / path).exists() or (ROOT / path).exists())
    ] == []
    for name, path in re.findall(r"`(?:\w+\.)?(\w+)` in `([\w/]+\.py)`", text):
        assert re.search(rf"^ *(def |class )?{name}\b", (source / path).read_text(), re.M), name
