"""The manual stays short and whole: its links lead somewhere, and its commands have tests."""

import re
import tomllib

import yaml

from support import ROOT
from support.manual import blocks_in, steps_in, without_blocks

DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
HOW_TO = sorted((DOCS / "how-to").glob("*.md"))
GENERATED = ("commands", "json", "configuration", "rules", "api")
WRITTEN = [each for each in PAGES if each.parent.name != "reference" or each.stem not in GENERATED]


def read(page):
    return page.read_text(encoding="utf-8")


def anchors_of(page):
    """The names that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", without_blocks(read(page)), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "code", without_blocks(read(page)))
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield f"{page.relative_to(ROOT)}: {file}#{anchor}"


def test_every_link_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("benchmarks/*.md"), *PAGES]
    assert [link for page in pages for link in broken_links(page)] == []


def test_the_readme_lists_every_page():
    readme = read(ROOT / "README.md")
    paths = (page.relative_to(ROOT).as_posix() for page in PAGES)
    assert [path for path in paths if f"({path})" not in readme] == []


def test_the_manual_is_short():
    assert sum(len(read(page).split()) for page in WRITTEN) <= 15_000
    assert len(read(ROOT / "README.md").split()) <= 700


def test_each_how_to_page_starts_with_a_command_and_has_a_test():
    tests = "".join(read(ROOT / f"tests/e2e/test_{each}.py") for each in ("readme", "own_library"))
    for page in HOW_TO:
        assert re.match(r"# .*\n\n```(sh|console)\n", read(page)), page.name
        assert "abipin " in steps_in(read(page))[0].command, page.name
        assert page.stem in tests, page.name


def test_the_configuration_that_is_shown_parses():
    text = "\n".join(map(read, WRITTEN))
    assert all(map(tomllib.loads, blocks_in(text, "toml")))
    assert all(map(yaml.safe_load, blocks_in(text, "yaml")))


def test_the_architecture_names_files_and_functions_that_exist():
    text, source = read(DOCS / "explanation/architecture.md"), ROOT / "src/abipin"
    paths = re.findall(r"`([\w/]+(?:\.py|/))`", text)
    assert len(paths) > 30
    assert [
        path for path in paths if not ((source / path).exists() or (ROOT / path).exists())
    ] == []
    for name, path in re.findall(r"`(?:\w+\.)?(\w+)` in `([\w/]+\.py)`", text):
        assert re.search(rf"^ *(def |class )?{name}\b", read(source / path), re.M), name
