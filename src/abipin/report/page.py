"""A report as one HTML page: no script, no request, and the same bytes for the same input."""

import functools
from collections import Counter

import jinja2

from abipin.report.page_findings import cards_of, marked_pair, worth_opening
from abipin.report.page_values import Page

# Every state has a sign and a word, so that none depends on colour.
SIGNS = {
    **dict.fromkeys(("passed", "ok", "accepted"), "✓"),
    **dict.fromkeys(("failed", "fails", "break"), "✕"),
    **dict.fromkeys(("warning", "risky"), "!"),
    "unknown": "?",
    "info": "i",
    "skipped": "\N{EN DASH}",
}


def render_page(page: Page) -> str:
    groups = cards_of(page.findings or ())
    tally = Counter[str]()
    for group in groups:
        tally[group.state] += group.count
    html = _template().render(page=page, groups=groups, opened=worth_opening(groups), tally=tally)
    # A name from a package may hold a lone surrogate, which no file could.
    return html.encode(errors="replace").decode()


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("abipin.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals |= {"signs": SIGNS, "marked_pair": marked_pair}
    return environment.get_template("page.html")
