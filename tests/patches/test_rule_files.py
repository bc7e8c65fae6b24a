import pytest
import yaml

from abipin.errors import AbipinError
from abipin.patches.documents import read_documents
from abipin.patches.engine import generate
from abipin.patches.rules import load_rules, parse_rules
from support.packages import instructions_for, record, repodata_of
from support.patches import EVERY_FEATURE, fuzz_rule_files

CLEAN = "if:\n  name: app\n  version: '1.0'\nthen:\n  - add_depends: extra\n"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.yaml", CLEAN.encode("utf-8-sig")),
        ("r.yaml", CLEAN.replace("\n", "\r\n").encode()),
        ("règle one.yml", CLEAN.encode()),
        ("r.yaml", f"---\n---\n# a\ttab\n---\n{CLEAN}---\n".encode()),
        ("r.yaml", b"then: [{add_depends: extra}]\nif: {version: '1.0', name: app}"),
    ],
)
def test_files_as_people_save_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    (tmp_path / "comments.yaml").write_text("# nothing yet\n")
    (tmp_path / "empty.yaml").touch()
    (tmp_path / ".hidden.yaml").write_text("{")
    instructions = generate(load_rules(tmp_path), repodata_of(record("app")), "noarch")
    assert instructions == instructions_for({"app-1.0-0.conda": {"depends": ["extra"]}})


def test_files_apply_in_code_point_order(tmp_path):
    for name in ("a.yaml", "B.yaml", "a-b.yml"):
        (tmp_path / name).write_text(CLEAN)
    assert [rule.id for rule in load_rules(tmp_path)] == ["B.yaml:1", "a-b.yml:1", "a.yaml:1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("  version", "\tversion"), "3: YAML does not allow this tab"),
        (CLEAN.replace("name: ", "name:\t"), "2: YAML does not allow this tab"),
        (CLEAN.replace("version", "name"), "3: the key 'name' repeats line 2"),
        (CLEAN + CLEAN, "6: the key 'if' repeats line 1"),
        (CLEAN.replace("then", "than"), "4: unknown key 'than'.*did you mean 'then'"),
        (CLEAN.replace("app", "*app"), "2: .*quote a glob"),
        (CLEAN.replace("- add", "add"), "4: 'then' needs a list"),
        (CLEAN.replace("app", "!!python/object/apply:os.getcwd []"), "2: the tag"),
        (CLEAN.replace("app", "é\0"), "2: holds a control character"),
        ("- if: {}", "1: not a rule"),
        ("[" * 50 + "]" * 50, "1: nested deeper"),
        ("[" * 100_000, "1: .*nest"),
        ("a: &a [*a]", "1: .*unknown alias"),
        (BOMB, "6: aliases expand beyond the limit"),
        ("a: " + "9" * 5000, "1: a value is longer"),
    ],
    ids=lambda value: value[:25],
)
def test_faults_name_their_line(text, message):
    with pytest.raises(AbipinError, match=f"^r.yaml:{message}"):
        parse_rules(text, "r.yaml")


def test_values_are_those_of_pyyaml():
    text = EVERY_FEATURE + "---\n[1.10, 010, 1_0, 1:30, None, ~, yes, 2020-01-02, !!str 1.10, ! 5]"
    ours = [document for _, document in read_documents(text, "r.yaml")]
    assert repr(ours) == repr(list(yaml.safe_load_all(text)))


def test_mutated_files_give_a_result_or_a_message(tmp_path):
    endings = fuzz_rule_files(tmp_path, 250)
    assert endings["ran"] > 10
    assert endings["refused"] > 10
