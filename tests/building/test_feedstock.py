"""`abipin feedstock`, on recipes of many shapes and on conda-forge's own for cuda-python."""

import json
import tarfile
import textwrap
from types import SimpleNamespace

import pytest
import zstandard
from packaging.version import Version

from abipin.building.conda import conda_build_program
from abipin.building.feedstock import render
from abipin.building.feedstock.compare import FeedstockCheck
from abipin.building.feedstock.recipe import Recipe
from abipin.config.load import load_project, parse_project
from abipin.config.promises import exports_promise
from abipin.packages.package import open_artifact
from abipin.process import run
from support import abipin, abipin_json, error_line, shared
from support.building import rattler_build
from support.packages import write_files

CONFIG = """\
[provider]
name = "lib"
binaries = "lib-core"
[lines.1]
platforms = ["linux-64", "win-64"]
[lines.2]
split_at = "2.0"
[lines."0.7"]
[[breaks]]
version = "1.5"
kind = "boundary"
reason = "A test."
"""
V1_PIN = "${{ pin_subpackage('lib', upper_bound='x') }}"
V0_PIN = "{{ pin_subpackage('lib', max_pin='x') }}"
V1_HEAD = "package:\n  name: lib\n  version: 1.6.0\nbuild:\n-   number: 3\n+   number: 4\n"

# Each is the recipe before and after the edit: `-` marks a line that goes, `+` one that comes.
V1 = {
    "no build number and no requirements": """
        package:
          name: lib
          version: 0.7.2
        + build:
        +   number: 1
        + requirements:
        +   run_exports:
        +     - ${{ pin_subpackage('lib', upper_bound='x.x') }}

        about:
          summary: |
            - number: 7
    """,
    "a boundary ahead, and variables": """
        context:
          name: Lib
          version: "1.4.0"
        -   build: 9  # reset me
        +   build: 10  # reset me
          total: ${{ build + 100 }}
        package:
          name: ${{ name | lower }}
          version: ${{ version }}
        build:
          number: ${{ total }}
        requirements:
          run_exports:
          - other >=1  # stays
        -   - ${{ pin_subpackage(name | lower) }}  # too wide
        +   - lib >=${{ version }},<1.5a0  # too wide
    """,
    "strong stays strong": f"""
        requirements:
          run_exports:
            strong:
        -       - "lib >=1"
        +       - {V1_PIN}
    """,
    "constraints are no export": f"""
        requirements:
          run_exports:
            weak_constraints:
              - lib >=1
        +     weak:
        +       - {V1_PIN}
    """,
    "both branches of a condition": f"""
        requirements:
          run_exports:
            - if: win
        -       then: lib 1.*
        +       then: {V1_PIN}
              else:
        -         - lib
        +         - {V1_PIN}
    """,
    "a condition that leaves a platform out": f"""
        requirements:
          run_exports:
        -     - if: linux
        -       then: lib >=1.6.0,<2.0a0
            - other
        +     - {V1_PIN}
    """,
    "a template that names another package": f"""
        requirements:
          run_exports:
        -     - lib
        +     - {V1_PIN}
            - ${{{{ "lib-" ~ 16 }}}}
    """,
    "a list on one line": f"""
        requirements:
        -   run_exports: [other, "lib >=1,<3"]
        +   run_exports:
        +     - other
        +     - {V1_PIN}
    """,
}
V1 = {
    name: (V1_HEAD if "package:" not in text else "") + textwrap.dedent(text).lstrip("\n")
    for name, text in V1.items()
}
V1["outputs, of which one is another package"] = """\
context:
  name: lib
recipe:
  version: "2.1"
build:
  number: 0
outputs:
- package:
    name: ${{ name }}-docs
- package:
    name: ${{ name }}-core
  build:
-     number: 5
+     number: 6
+   requirements:
+     run_exports:
+       - ${{ pin_subpackage('lib-core', upper_bound='x') }}
- package:
    name: ${{ name }}
  requirements:
    run_exports:
      - lib-core >=2.1.0,<3a0
""".replace("\n- package", "\n\0 package")
V0 = {
    "selectors and Jinja": f"""
        {{% set name = "lib" %}}
        - {{% set build = "2" %}}
        + {{% set build = "3" %}}
        package:
          name: {{{{ name|lower }}}}
          version: 1.6.0
        build:
          number: {{{{ build }}}}  # [linux]
        -   number: 7  # [win]
        +   number: 8  # [win]
        {{% if python.startswith("2") %}}
          skip: true
        {{% endif %}}
        +   run_exports:
        +     - {V0_PIN}

        requirements:
          host:
            - python
    """,
    "a wrong pin under a selector": f"""
        package:
          name: lib
          version: 1.6.0
        build:
        -   number: 0
        +   number: 1
          run_exports:
            weak:
        -       - {{{{ pin_subpackage("lib", max_pin="x.x") }}}}  # [unix]
        +       - {V0_PIN}
            strong:
              - other
    """,
    "outputs with no build section": """
        {% set name = "lib" %}
        package:
          name: lib-split
          version: "2.1"
        build:
        -   number: 0
        +   number: 1
        outputs:
          - name: {{ name }}-core
        +     build:
        +       run_exports:
        +         - {{ pin_subpackage('lib-core', max_pin='x') }}
            requirements:
              run:
                - python
          - name: {{ name }}
            run_exports:
        -       - {{ pin_subpackage('lib-core', exact=True) }}
        +       - {{ pin_subpackage('lib-core', max_pin='x') }}
    """,
}
V0 = {name: textwrap.dedent(text).lstrip("\n") for name, text in V0.items()}


def side(marked, keep):
    lines = marked.splitlines(keepends=True)
    kept = (line for line in lines if line[:2] not in {"- ", "+ "} - {f"{keep} "})
    return "".join(line.removeprefix(f"{keep} ") for line in kept).replace("\0", "-")


@pytest.fixture
def feedstock(tmp_path):
    def write(text, name="recipe.yaml"):
        write_files(tmp_path, {"abipin.toml": CONFIG, f"recipe/{name}": text.encode()})
        return tmp_path / "recipe" / name

    return write


def edited(folder):
    project = load_project(folder)
    comparison = FeedstockCheck(project, Recipe(project, folder))
    assert not all(each.ok for each in comparison.outputs)
    return comparison.edit(raise_number=True).text


@pytest.mark.portable
@pytest.mark.parametrize("shape", V1)
def test_a_recipe_yaml_gets_the_smallest_edit(feedstock, tmp_path, shape):
    feedstock(side(V1[shape], "-"))
    assert edited(tmp_path) == side(V1[shape], "+")


@pytest.mark.long
@pytest.mark.parametrize("shape", V0)
def test_a_meta_yaml_gets_the_smallest_edit(feedstock, tmp_path, shape):
    feedstock(side(V0[shape], "-"), "meta.yaml")
    assert edited(tmp_path) == side(V0[shape], "+")


@pytest.mark.portable
def test_the_command_shows_then_writes_then_passes(feedstock, tmp_path):
    before, after = (
        side(V1["constraints are no export"], keep).replace("\n", "\r\n") for keep in "-+"
    )
    recipe = feedstock(before.removesuffix("\r\n"))
    recipe.chmod(0o640)
    shown = abipin("feedstock", ".", cwd=tmp_path, expect=1).stdout
    assert "in 2 jobs: exports nothing, but the promise is lib >=1.6.0,<2.0a0" in shown
    assert f"+      - {V1_PIN}" in shown
    assert shown.startswith("Fails: ") and shown.endswith("again with --write.\n")
    assert recipe.read_bytes() == before.removesuffix("\r\n").encode()

    abipin("feedstock", ".", "--write", "--request", "pr.md", cwd=tmp_path, expect=0)
    assert (recipe.read_bytes(), recipe.stat().st_mode & 0o777) == (after.encode(), 0o640)
    request = (tmp_path / "pr.md").read_text()
    assert "# Export `lib >=1.6.0,<2.0a0`" in request and "[x] The build number" in request
    again = abipin_json("feedstock", "recipe", "--write", cwd=tmp_path, expect=0)
    assert (again["ok"], again["written"], recipe.read_bytes()) == (True, False, after.encode())


@pytest.mark.portable
def test_the_build_number_of_an_unpublished_build_can_stay(feedstock, tmp_path):
    recipe = feedstock(side(V1_HEAD, "-"))
    result = abipin_json("feedstock", ".", "--write", "--keep-build-number", cwd=tmp_path)
    assert "number: 3" in recipe.read_text() and V1_PIN in recipe.read_text()
    assert "[ ] The build number" in result["request"]


@pytest.mark.portable
def test_each_job_in_ci_support_is_judged(feedstock, tmp_path):
    exports = "requirements:\n  run_exports:\n    - lib >=1.6.0,<${{ cap }}.0a0\n"
    feedstock(side(V1_HEAD, "-") + exports)
    jobs = {"linux_64_": "cap: ['2']", "other": "cap: ['3']\ntarget_platform:\n- osx-arm64\n"}
    write_files(tmp_path / ".ci_support", {f"{name}.yaml": text for name, text in jobs.items()})
    outputs = abipin_json("feedstock", ".", cwd=tmp_path, expect=1)["outputs"]
    assert [(each["jobs"], each["ok"]) for each in outputs] == [
        (["linux_64_"], True),
        (["other"], False),
    ]


@pytest.mark.portable
@pytest.mark.parametrize(
    "rest",
    [
        "build: {number: 3}\nrequirements: {run: [python]}\n",
        # The variable that holds the build number is in a requirement too.
        "context:\n  n: 1\nbuild:\n  number: ${{ n }}\nrequirements:\n  run:\n    - a ${{ n }}.*\n",
        "build:\n  number: ${{ 1 + 2 }}\n",
    ],
)
def test_an_edit_that_the_builder_does_not_confirm_is_not_written(feedstock, tmp_path, rest):
    recipe = feedstock(text := f"package:\n  name: lib\n  version: 1.6.0\n{rest}")
    assert "By hand" in abipin("feedstock", ".", cwd=tmp_path, expect=1).stdout
    message = error_line("feedstock", ".", "--write", cwd=tmp_path)
    assert "make lib export lib >=1.6.0,<2.0a0" in message
    assert recipe.read_text() == text


@pytest.mark.portable
@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("package: {name: other, version: '1'}", "builds other, and has lib neither"),
        (
            "outputs: [{package: {name: lib, version: 1.6.0}, build: {skip: true}}]",
            "builds nothing",
        ),
        ("package: {name: lib, version: 9.0.0}", "in none of the lines"),
        ("package: {name: lib, version: 1.0.x}", "PEP 440 cannot read"),
        ("package: {name: lib, version: '${{ absent }}'}", "rattler-build cannot render it"),
        ("package: [", "rattler-build cannot render it"),
    ],
)
def test_what_cannot_be_compared_exits_2(feedstock, tmp_path, text, problem):
    feedstock(text)
    assert problem in error_line("feedstock", ".", cwd=tmp_path)


@pytest.mark.portable
def test_a_folder_needs_exactly_one_recipe(feedstock, tmp_path):
    assert "holds no recipe" in error_line("feedstock", tmp_path)
    feedstock("")
    feedstock("", "meta.yaml")
    assert "keep one of them" in error_line("feedstock", tmp_path)


@pytest.mark.portable
@pytest.mark.parametrize(
    ("exported", "expected"),
    [
        (["lib >=0.7.2,<0.8.0a0", "other"], True),
        (["lib<0.8a0, >=0.07.2.0"], True),
        (["lib >=0.7.2,<0.8"], False),
        (["lib >=0.7.20,<0.8a0"], False),
        (["lib >=0.7.2,<0.80a0"], False),
        (["lib >=0.7.2,<0.8a0 py*"], False),
        (["lib >=0.7.2,<0.8a0", "lib-core"], False),
        ([], False),
    ],
)
def test_the_promise_in_other_spellings(tmp_path, exported, expected):
    project = parse_project(CONFIG, tmp_path / "abipin.toml")
    assert exports_promise(project, Version("0.7.2"), exported) == expected


@pytest.mark.long
def test_what_each_builder_makes_of_the_edit_exports_the_promise(feedstock, tmp_path):
    """Rendering leaves pin_subpackage to abipin, so a real build has to agree with it."""
    recipe = feedstock("package:\n  name: lib\n  version: 0.7.2\n")
    abipin("feedstock", ".", "--write", cwd=tmp_path, expect=0)
    package = rattler_build(recipe.parent, tmp_path / "v1", "lib")
    assert list(open_artifact(package).run_exports()) == ["lib >=0.7.2,<0.8.0a0"]

    recipe.unlink()
    outputs = "outputs:\n  - name: lib-core\n  - name: lib\n"
    feedstock(f'package:\n  name: lib-split\n  version: "2.1"\n{outputs}', "meta.yaml")
    abipin("feedstock", ".", "--write", cwd=tmp_path, expect=0)
    options = ["--no-test", "--override-channels", "-c", (tmp_path / "v1").as_uri()]
    done = run([*conda_build_program(), recipe.parent, *options, "--croot", tmp_path / "v0"])
    assert done.ok, done.log_tail()
    built = map(open_artifact, tmp_path.glob("v0/*/lib-*1.conda"))
    assert [list(each.run_exports()) for each in built] == [["lib-core >=2.1,<3.0a0"]] * 2


@pytest.mark.parametrize(
    ("branch", "promised", "jobs", "changed"),
    [
        ("main", ">=13.3.1,<14.0a0", 18, 6),
        pytest.param("12.9", ">=12.9.7,<13.0a0", 24, 6, marks=pytest.mark.long),
        pytest.param("11.8", ">=11.8.7,<12.0a0", 15, 6, marks=pytest.mark.long),
    ],
)
def test_the_real_branches(tmp_path, branch, promised, jobs, changed):
    archive = shared("feedstock.tar.zst")
    with zstandard.open(archive) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(tmp_path, filter="data")
    files = [path for path in (tmp_path / branch).rglob("*") if path.is_file()]
    before = {path: path.read_text().splitlines() for path in files}
    first = abipin_json("feedstock", branch, "--write", cwd=tmp_path, expect=0)
    assert not any(each["ok"] for each in first["outputs"])
    [recipe] = [path for path in files if path.read_text().splitlines() != before[path]]
    lines = [line for line in first["diff"].splitlines()[2:] if line[0] in "+-"]
    assert recipe == tmp_path / first["recipe"] and len(lines) == changed
    assert all("number" in x or "run_exports" in x or "pin_subpackage" in x for x in lines)

    second = json.loads(abipin("feedstock", branch, "--json", cwd=tmp_path, expect=0).stdout)
    numbers = {each["name"]: each["build_number"] + 1 for each in first["outputs"]}
    assert {each["name"]: each["build_number"] for each in second["outputs"]} == numbers
    assert [each["run_exports"] for each in second["outputs"]] == [
        [f"cuda-bindings {promised}"]
    ] * 2
    assert len(second["outputs"][0]["jobs"]) == jobs


def test_a_meta_yaml_is_rendered_again_when_what_it_reads_may_have_changed(tmp_path, monkeypatch):
    runs = []

    def conda_build(command, timeout):
        runs.append(command[-1].write_text("[[]]"))
        return SimpleNamespace(ok=True)

    monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(render, "conda_build_program", lambda: ["python"])
    monkeypatch.setattr(render, "run_foreign", conda_build)

    def is_rendered(files):
        before, opened = len(runs), render.open_feedstock(write_files(tmp_path, files), [])
        render.render_outputs(opened, opened.recipe)
        return len(runs) > before

    assert is_rendered({"recipe/meta.yaml": "a: 1", ".ci_support/linux_64_.yaml": "b: 1"})
    assert not is_rendered({})
    for name in (
        "recipe/meta.yaml",
        "recipe/conda_build_config.yaml",
        ".ci_support/linux_64_.yaml",
    ):
        assert is_rendered({name: "c: 2"})
    assert is_rendered({"recipe/meta.yaml": "a: {{ load_file_data('../a.toml') }}"})
    assert is_rendered({})
