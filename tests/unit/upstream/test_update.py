"""Moving to another release, Python, PyTorch or toolkit."""

import json

import pytest
from conda_tools import replace_in
from forge_samples import PLATFORMS, add_records, write_compilers
from packaging_samples import snapshot
from upstream_samples import MIT, commit, write_project, write_sdist

from archtable.embedded.table.load import load

PATCH = "--- a/op.cu\n+++ b/op.cu\n@@ -1 +1 @@\n-wrong\n+right\n"


def project(version, requires=(), name="op", start="", code="wrong\n", more=""):
    call = f"setup(name={name!r}, version={version!r}, install_requires={list(requires)}, {more})"
    return {"setup.py": f"{start}\n{call}", "op.cu": code, "LICENSE": MIT, "op/__init__.py": ""}


def tracked(folder):
    return {name: data for name, data in snapshot(folder).items() if not name.startswith(".")}


@pytest.fixture
def release(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("links")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    return lambda v, *args, **more: write_sdist(
        folder / f"op-{v}.tar.gz", project(v, *args, **more)
    )


def test_a_release_brings_its_requirements_and_leaves_the_maintainers(
    archtable, release, described, tmp_path
):
    release("1.9", ["numpy", "pyyaml", "packaging"])
    archtable("new", "op")
    path = tmp_path / "recipes/op/package.yaml"
    replace_in(path, "  - packaging\n", "  # Ours\n  - packaging <9\n")
    first = described("op")
    assert "nothing newer" in archtable("update", "op").out

    release("1.10", ["numpy>=0.5", "ml-dtypes", "packaging>=1"])
    release("2.0rc1")
    result = archtable("update", "op")
    about = described("op")
    assert (result.code, about["version"]) == (0, "1.10")
    assert about["requirements"]["run"] == ["packaging <9", "ml_dtypes", "numpy >=0.5"]
    assert ("packaging >=1" in result.err, "# Ours" in path.read_text()) == (True, True)
    assert "Not checked: whether linux-" in result.out
    assert (archtable("generate", "--check").code, "held" in archtable("fetch").out) == (0, True)
    archtable("update", "op==1.9")
    assert described("op")["source"] == first["source"] != about["source"]


def test_pip_is_given_an_import_only_while_the_project_forgets_it(
    archtable, described, tmp_path_factory
):
    top, imports = tmp_path_factory.mktemp("git"), {"op/__init__.py": "import yaml"}
    commit(top, project("1.0"), tag="v1.0")
    archtable("new", f"git+{top.as_uri()}@v1.0")
    for version, declared, forgotten in [("1.1", [], ["pyyaml"]), ("1.2", ["PyYAML"], [])]:
        commit(top, project(version, declared) | imports, tag=f"v{version}")
        assert archtable("update", "op").code == 0
        needs = described("op")["requirements"]
        assert (needs["run"], needs["pip"]) == (["pyyaml"], forgotten)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"code": "other\n"}, "does not apply"),
        ({"code": "right\n"}, "already in"),
        ({"requires": ["numpy>=5"]}, "run environment of cuda128_py"),
        ({"more": "python_requires='>=4'"}, "it asks for python>=4"),
    ],
)
def test_a_release_that_would_not_build_changes_nothing(
    archtable, release, tmp_path, change, message
):
    release("1.0")
    archtable("new", "op")
    write_project(tmp_path / "recipes/op", {"fix.patch": PATCH})
    replace_in(tmp_path / "recipes/op/package.yaml", "source:", "patches: [fix.patch]\nsource:")
    release("1.1")
    assert archtable("update", "op").code == 0
    release("2.0", **change)
    before = tracked(tmp_path)
    result = archtable("update", "op")
    assert (result.code, message in result.err) == (1, True), result.err
    assert tracked(tmp_path) == before


def test_status_asks_upstream_only_when_told_to(archtable, release):
    first = release("1.0")
    archtable("new", "op")

    def news():
        return json.loads(archtable("status", "--recipe=op", "--upstream", "--json").out)[
            "upstream"
        ]

    assert news() == []
    second = release("1.1")
    assert news() == [{"recipe": "op", "newer": "1.1", "error": None}]
    assert "op: 1.1 is out" in archtable("status", "--recipe=op", "--upstream").out
    assert "is out" not in archtable("status", "--recipe=op").out
    for sdist in (first, second):
        sdist.unlink()
    assert "no source distribution" in news()[0]["error"]


def test_tags_and_branches(archtable, described, table_file, tmp_path_factory):
    top = tmp_path_factory.mktemp("git")
    commit(top, project("1.9"), tag="v1.9")
    archtable("new", f"git+{top.as_uri()}@v1.9")
    wanted = commit(top, project("1.10"), tag="v1.10")
    commit(top, project("2.0rc1"), tag="v2.0rc1")
    commit(top, {"other": ""}, tag="other-v7.0")
    archtable("update", "op")
    source = described("op")["source"]
    assert (source["ref"], source["commit"]) == ("v1.10", wanted)
    assert "no tag for 3.0" in archtable("update", "op==3.0").err

    archtable("update", "op@main")
    assert not load(table_file).package("op").rebuilds
    head = commit(top, {"op.cu": "later"})
    archtable("update", "op")
    assert (described("op")["version"], described("op")["source"]["commit"]) == ("2.0rc1", head)
    assert set(load(table_file).package("op").rebuilds.values()) == {1}


def test_every_package_that_can_takes_the_new_pytorch(
    archtable, small_conda_forge, table_file, tmp_path
):
    needs = {"free": [], "pinned": ["torch<2.11"], "base": [], "user": ["base", "torch<2.11"]}
    for name, requires in needs.items():
        files = project("1.0", requires, name, "import torch")
        archtable("new", write_project(tmp_path / name, files))
    assert "has no CUDA 13.0 build of PyTorch 2.12" in archtable("update", "--pytorch", "2.12").out
    add_records(small_conda_forge, "linux-64", ("pytorch", "2.12.0", "cuda132_mkl_py314_h0_0"))
    result = archtable("update", "--pytorch", "2.12")
    assert (result.code, "free moves, for CUDA 13.2" in result.out) == (1, True)
    assert "pinned stays: it asks for torch<2.11" in result.out
    assert "base stays: it is installed with user" in result.out
    series = [str(*load(table_file).package(name).pytorches) for name in needs]
    assert series == ["2.12", "2.10", "2.10", "2.10"]
    assert archtable("generate", "--check").code == 0


def test_a_python_that_a_requirement_lacks(archtable, new, small_conda_forge, table_file):
    for subdir in PLATFORMS:
        add_records(small_conda_forge, subdir, ("lagging", "1", "0", "python <3.14"))
    new(project("1.0", ["lagging"]))
    assert "op stays: the run environment" in archtable("update", "--python", "3.14").out
    assert archtable("update", "op", "--python", "3.9").code == 0
    assert str(*load(table_file).package("op").pythons) == "3.9"


def test_bump_refuses_a_toolkit_that_cannot_be_installed(
    archtable, table_file, tmp_path_factory, monkeypatch
):
    mirror = write_compilers(tmp_path_factory.mktemp("older"), ["13.1"])
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.as_uri())
    before = tracked(table_file.parent)
    result = archtable("bump", "13.3")
    assert (result.code, "build environment of cuda133" in result.err) == (1, True)
    assert tracked(table_file.parent) == before
    assert "Not checked: whether linux-" in archtable("bump", "13.1").out


def test_bump_leaves_out_a_package_whose_requirement_lags(
    archtable, new, small_conda_forge, table_file
):
    add_records(small_conda_forge, "noarch", ("lagging", "1", "0", "cuda-version <13.3"))
    new(project("1.0", ["lagging"]))
    assert "op will not get it: the run environment" in archtable("bump", "13.3").out
    table = load(table_file)
    assert table.narrowed_to(table.package("op")).built == table.built[:-1]


def test_a_target_that_no_built_toolkit_has_is_named(archtable, table_file):
    assert "No package holds" not in archtable("generate").err
    for toolkit in ("12.9", "13.0", "13.2"):
        archtable("bump", "--drop", toolkit)
    assert "No package holds sm_103a" in archtable("generate").err
