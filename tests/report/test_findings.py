from abipin.findings import Finding
from abipin.report.findings import as_annotations, as_markdown, text_lines

MANY = [
    Finding("signature-changed", "break", module, f"f{index}", "int ()", "long ()", "Why.", "How.")
    for module, count in (("a", 387), ("b", 282), ("c", 17))
    for index in range(count)
]
HOSTILE = Finding(
    "import-fails", "break", "m|`x`", new="<b>\n::stop-commands::x", cause="[a](b) @all"
)


def test_hundreds_of_changes_read_as_a_few_lines():
    lines = "\n".join(line for line, _ in text_lines("title", MANY)).splitlines()
    assert {"  a: 387", "  b: 282", "  c: 17", "  Fix: How."} <= set(lines)
    assert lines[0] == "Fails: 686 breaks in title"
    assert len(lines) < 25
    assert (
        "\n".join(line for line, _ in text_lines("title", MANY, everything=True)).count(
            "    - int ()"
        )
        == 686
    )


def test_markdown_fits_a_comment_and_keeps_names_as_text():
    assert len(as_markdown("title", MANY)) < 5000
    text = as_markdown("title", [HOSTILE])
    assert r"| `` m\|`x` `` |  | ` <b> ::stop-commands::x ` |" in text
    assert r"\[a\](b) \@all" in text


def test_a_group_is_one_annotation_and_names_start_no_command():
    lines = as_annotations("a, b", [*MANY, HOSTILE]).splitlines()
    assert [line.split("::")[1] for line in lines[:-1]] == [
        "error title=a%2C b%3A break%3A signature-changed (686)",
        "error title=a%2C b%3A break%3A import-fails",
    ]
