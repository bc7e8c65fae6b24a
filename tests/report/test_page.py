import html
import json
import os
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from abipin.auditing.model import Exemption
from abipin.compat.judge import Fit
from abipin.findings import Finding
from abipin.patches.diff import FileDiff
from abipin.process import run
from abipin.report.page import (
    Grid,
    GridRow,
    Page,
    Stage,
    marked_pair,
    render_page,
)

MODULES = {"lib.driver": 387, "lib.runtime": 282, "lib.compiler": 17}
MANY = tuple(
    Finding("signature-changed", "break", module, f"call{n}", f"{'long_' * 20}t (int)", "t (int)")
    for module, count in MODULES.items()
    for n in range(count)
)
MEASURE = """<iframe src="page.html" width="360" height="700"></iframe><pre></pre><script>
onload = () => {
  const page = document.querySelector("iframe").contentDocument, root = page.documentElement;
  const height = root.scrollHeight, top = page.querySelector("h1").getBoundingClientRect().top;
  page.querySelectorAll("details").forEach(each => each.open = true);
  const overflow = root.scrollWidth - root.clientWidth;
  document.querySelector("pre").textContent = JSON.stringify({height, top, overflow});
}</script>"""


def page_saying(text):
    releases = (text, *(f"1.{minor}" for minor in range(20)))
    cells = dict.fromkeys(
        releases[:-1], Fit("lib", "1", "fails", (Finding("signature-changed", "break", text),))
    )
    return Page(
        text,
        "failed",
        text,
        text,
        stages=(Stage(text, "failed", text),),
        findings=(
            Finding(text, "break", text, text, text, f"{text}!", text, text, True, text, text),
        ),
        pins={text: text},
        patches=(FileDiff(text, (text,), (text,), text),),
        exemptions=(Exemption(text, text, text),),
        grid=Grid(text, releases, (GridRow(text, text, text, cells),)),
        commands={text: text},
    )


def markup(page):
    """Each element's name and the names of its attributes."""
    found = set()

    class Collector(HTMLParser):
        def handle_starttag(self, tag, attrs):
            found.update([tag, *(f"{tag}[{name}]" for name, _ in attrs)])

    Collector().feed(render_page(page))
    return found


def test_the_verdict_comes_first_and_the_parts_follow_in_order():
    order = re.findall(r'<(h1)|<section id="(\w+)"', render_page(page_saying("x")))
    expected = ["h1", "stages", "findings", "pins", "patches", "consumers", "install"]
    assert ["".join(each) for each in order] == expected


def test_text_from_packages_stays_text():
    text = "\"'><script>alert(1)</script>`<img src=x onerror=y>` {{ 7*7 }}\ud800"
    assert markup(page_saying(text)) == markup(page_saying("a plain word"))
    assert "{{ 7*7 }}" in render_page(page_saying(text)).encode().decode()


def test_it_asks_for_nothing_else():
    assert not [each for each in markup(page_saying("x")) if re.search("script|src|href", each)]
    assert not re.search(r"url\(|@import", render_page(page_saying("x")))


def test_many_findings_are_all_there_and_folded_by_module():
    text = render_page(Page("lib 1.0", "failed", "Refused", findings=MANY))
    assert "686 breaks" in text
    assert all(f"{count} findings" in text for count in MODULES.values())
    assert len(re.findall(r"<b>call\d+</b>", text)) == 686
    assert text == render_page(Page("lib 1.0", "failed", "Refused", findings=MANY[::-1]))


def test_no_findings_is_said_and_an_absent_part_is_left_out():
    page = Page("lib 1.0", "passed", "Published")
    assert "<section" not in render_page(page)
    assert "No findings." in render_page(replace(page, findings=()))


def test_only_the_changed_words_are_marked():
    old, new = marked_pair("int (old_t, void *)", "int (new_t, void *, long)")
    assert [text for text, changed in old if changed] == ["old_t"]
    assert [text for text, changed in new if changed] == ["new_t", ", long"]
    assert marked_pair("a " * 5000, "b")[1] == [("b", True)]


@pytest.mark.slow
@pytest.mark.parametrize("findings", [MANY, ()], ids=["many", "none"])
def test_it_fits_a_narrow_screen_in_chromium(tmp_path, findings):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on PATH")
    page = replace(page_saying("a_long_name_without_spaces" * 3), findings=findings)
    (tmp_path / "page.html").write_text(render_page(page), encoding="utf-8")
    (tmp_path / "measure.html").write_text(MEASURE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    done = run([chromium, *flags, "--dump-dom", (tmp_path / "measure.html").as_uri()], timeout=120)
    measured = json.loads(html.unescape(re.search(r"<pre>(.*)</pre>", done.stdout)[1]))
    assert measured["overflow"] == 0
    assert measured["top"] < 100
    assert measured["height"] < 4000
