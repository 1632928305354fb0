"""package.yaml, and the recipes that follow from it."""

import json
import re

import jsonschema
import pytest
import yaml
from conda_tools import ROOT
from packaging_samples import snapshot

from archtable.embedded.graph import Graph
from archtable.embedded.project import Project
from archtable.embedded.table.document import Node
from archtable.generate.schemas import PACKAGE_SCHEMA, TABLE_SCHEMA, TRIALS_SCHEMA

FULL = """\
format: 1
version: 1.10
summary: Their op
home: https://example.org/op
license: MIT
license_files: [LICENSE]
source:
  path: ../../their-source
patches: [fix.patch]
requirements:
  build: [ninja]
  host: [setuptools >=70]
  headers_only: [libcublas-dev]
  run: [numpy >=2]
build:
  env: {OP_FORCE_BUILD: TRUE, OP_HOME: $PREFIX/op}
  options: [--config-settings=cmake.verbose=true]
  force: true
imports: [torch, their_op]
entry_points: [their-op = their_op.cli:main]
"""


@pytest.fixture
def folder(table_file):
    row = 'their-op: {python: [3.12], files: {"*_sm90.cu": {needs: [wgmma, 9.0]}}}'
    with table_file.open("r+") as table:
        text = table.read().replace("packages:\n", f"packages:\n  {row}\n")
        table.seek(0)
        table.write(text)
    folder = table_file.parent / "recipes/their-op"
    folder.mkdir(parents=True)
    (folder / "fix.patch").write_text("")
    (folder / "package.yaml").write_text(FULL)
    return folder


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_every_key_reaches_both_formats(archtable, folder):
    assert archtable("generate").code == 0
    for file in ("meta.yaml", "recipe.yaml"):
        text = (folder / file).read_text()
        for part in [
            'version: "1.10"',
            '"https://example.org/op"',
            '- "fix.patch"',
            "- setuptools >=70",
            "- numpy >=2",
            "- export OP_FORCE_BUILD=TRUE",
            '- export OP_HOME="$PREFIX/op"',
            " --force -- $PYTHON -m pip install",
            " --config-settings=cmake.verbose=true",
            " --imports torch,their_op",
            "- their-op = their_op.cli:main",
        ]:
            assert part in text, (file, part)
        assert text.count("- libcublas-dev") == 2
        assert text.count(" --needs '*_sm90.cu=sm_90a,9.0' ") == 2


@pytest.mark.parametrize("file", ["meta.yaml", "recipe.yaml"])
def test_an_edit_to_one_format_is_stale_and_is_kept_aside(archtable, folder, file):
    archtable("generate")
    generated = (folder / file).read_text()
    edit(folder / file, "numpy >=2", "numpy >=1")
    assert archtable("generate", "--check").code == 1
    archtable("generate")
    assert (folder / file).read_text() == generated
    assert "numpy >=1" in (folder / f"{file}.orig").read_text()


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("format: 1", "format: 2", 1, "format"),
        ("version: 1.10", "version: 1.0-rc1", 2, "without hyphens"),
        ("license_files:", "licence_files:", 6, "license_files"),
        ("  path: ../../their-source", "  url: https://example.org/a.tgz", 8, "sha256"),
        ("[fix.patch]", "[lost.patch]", 9, "lost.patch is not a file"),
        ("  host:", "  hots:", 12, "host"),
        ("[numpy >=2]", '["{{ numpy }}"]', 14, "conda spec"),
        ("run: [numpy >=2]", 'pip: ["numpy\\nName: other"]', 14, "pip's index"),
        ("run: [numpy >=2]", "pip: [numpy 2.*]", 14, "pip's index"),
        ("run: [numpy >=2]", "pip: [op @ https://example.org/op.zip]", 14, "pip's index"),
        ("$PREFIX/op", "$(reboot)", 16, "without quotes"),
        ("force: true", "force: maybe", 18, "true or false"),
        ("[torch, their_op]", "[their-op]", 19, "a module"),
        ("summary: Their op", "summary: a\nsummary: b", 4, "summary"),
    ],
)
def test_a_mistake_is_named_with_its_line(archtable, folder, old, new, line, message):
    edit(folder / "package.yaml", old, new)
    before = snapshot(folder.parents[1])
    result = archtable("generate")
    assert result.code == 2
    assert f"package.yaml:{line}:" in result.err
    assert message in result.err
    assert snapshot(folder.parents[1]) == before


@pytest.mark.parametrize("key", ["version: 2.0", "source: {path: .}", "build: {force: true}"])
def test_a_kernel_package_states_nothing_twice(archtable, table_file, key):
    archtable("new", "--kernel", "my-op")
    with (table_file.parent / "recipes/my-op/package.yaml").open("a") as description:
        description.write(f"{key}\n")
    result = archtable("generate")
    assert (result.code, "my-op has `groups`" in result.err) == (2, True)


def test_a_file_as_windows_saves_it_gives_the_same_recipes(archtable, folder):
    archtable("generate")
    (folder / "package.yaml").write_text(FULL, encoding="utf-8-sig", newline="\r\n")
    assert archtable("generate", "--check").code == 0


def test_prose_stays_text(archtable, folder):
    edit(folder / "package.yaml", "Their op", json.dumps('{{ 7*7 }} "a": b {% x %} # [win]'))
    archtable("generate")
    summary = yaml.safe_load((folder / "recipe.yaml").read_text())["about"]["summary"]
    assert summary == '{ { 7*7 }} "a": b { % x %} # (win)'


def test_a_bump_leaves_the_other_variants_digests(archtable, table_file):
    archtable("new", "--kernel", "my-op")

    def digest():
        project = Project.load(table_file)
        return Graph(project).digest(project.recipe("my-op"), project.table.variants[0])

    before = digest()
    archtable("bump", "13.1")
    assert '"13.1"' in (table_file.parent / "recipes/my-op/meta.yaml").read_text()
    assert digest() == before
    edit(table_file.parent / "recipes/my-op/package.yaml", "BSD-3-Clause", "MIT")
    archtable("generate")
    assert digest() != before


SCHEMAS = {"archs.yaml": TABLE_SCHEMA, "package.yaml": PACKAGE_SCHEMA, "trials.yaml": TRIALS_SCHEMA}


def schema(name):
    return json.loads((ROOT / "schemas" / name).read_text())


@pytest.mark.parametrize(
    "path",
    [
        ROOT / "archs.yaml",
        ROOT / "tests/released/archs.yaml",
        ROOT / "recipes/trials.yaml",
        *ROOT.glob("recipes/*/package.yaml"),
    ],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_the_schemas_take_real_files(path):
    # An editor's keys are always text.
    content = json.loads(json.dumps(yaml.safe_load(path.read_text())))
    name = SCHEMAS[path.name]
    jsonschema.validate(content, schema(name))
    with pytest.raises(jsonschema.ValidationError, match="fromat"):
        jsonschema.validate(content | {"fromat": 1}, schema(name))


def key_sets(node):
    if isinstance(node, dict):
        if "properties" in node:
            yield frozenset(node["properties"])
        for child in node.values():
            yield from key_sets(child)


def test_the_schemas_offer_the_keys_that_the_readers_take(archtable, folder, monkeypatch):
    taken, fields = set(), Node.fields

    def recording(self, required, optional=()):
        taken.add(frozenset([*required, *optional]))
        return fields(self, required, optional)

    monkeypatch.setattr(Node, "fields", recording)
    archtable("generate")
    archtable("--table", ROOT / "archs.yaml", "generate", "--check")
    assert taken == {keys for name in SCHEMAS.values() for keys in key_sets(schema(name))}
    jsonschema.validate(yaml.safe_load(FULL), schema(PACKAGE_SCHEMA))


def test_the_files_that_init_and_new_write_lead_editors_to_their_schema(archtable, table_file):
    table_file.unlink()
    archtable("init")
    archtable("new", "--kernel", "my-op")
    for path in (table_file, table_file.parent / "recipes/my-op/package.yaml"):
        assert (path.parent / re.search(r"\$schema=(\S+)", path.read_text())[1]).is_file()
