"""The recipes that are built on request. Only the slow tests compile any."""

import json

import pytest
from conda_tools import (
    CHANNEL,
    ROOT,
    TABLE,
    TOOLBOX,
    archtable_in,
    client,
    ensure,
    isolated,
    render,
    run,
)

from archtable.building.jobs import THIS_PLATFORM
from archtable.checking.script import why_unfilled
from archtable.embedded.project import Project
from archtable.upstream.forge import Forge
from archtable.upstream.solving import obstacle

PROJECT = Project(ROOT, TABLE)
SHELF = [name for name, row in TABLE.packages.items() if row.on_request]
RENDER = """
import json, sys
from conda_build import api
options = dict(finalize=False, bypass_env_check=True, croot=sys.argv[1])
rendered = (api.render(each, **options) for each in sys.argv[2:])
print(json.dumps([[m.name(), m.build_id()] for each in rendered for m, _, _ in each]))
"""
ON_THE_CPU = "import runpy, sys; runpy.run_path(sys.argv[1])['check']('cpu')"


@pytest.fixture(scope="module")
def forge():
    return Forge(TOOLBOX.folder / "rattler-cache/repodata", [THIS_PLATFORM])


@pytest.fixture(scope="module")
def from_meta(tmp_path_factory):
    archtable_in(ROOT, "fetch")  # conda-build opens a source to render its recipe
    folders = [tmp_path_factory.mktemp("render"), *(PROJECT.recipe(name).folder for name in SHELF)]
    said = run(ensure("mambabuild") / "bin/python", "-c", RENDER, *folders, env=isolated()).stdout
    return json.loads(said.splitlines()[-1])


@pytest.mark.parametrize("name", SHELF)
def test_it_renders_in_both_formats_and_solves(name, from_meta, forge):
    recipe, row = PROJECT.recipe(name), TABLE.packages[name]
    builds = [row.build_string(t, abi) for t in TABLE.narrowed_to(row).built for abi in row.abis]
    assert sorted(each["build"] for each in render(ROOT, name)) == builds
    assert sorted(build for each, build in from_meta if each == name) == builds
    assert obstacle(None, PROJECT, recipe, forge) is None
    assert why_unfilled(recipe.check_file) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "builder"), [("torchsort", "mambabuild"), ("chamferdist", "rattler-build")]
)
def test_a_small_one_builds_installs_and_passes_its_check(name, builder, tmp_path):
    options = ["--recipe", name, "--archs", "9.0a;10.0a", "--tool", builder, "--dist", tmp_path]
    run(ROOT / "scripts/build", *options)
    prefix, channels = tmp_path / "env", [(tmp_path / "scratch/channel").as_uri(), CHANNEL]
    client("micromamba", "create", prefix, name, channels=channels, driver="12.9")
    (record,) = prefix.glob(f"conda-meta/{name}-*.json")
    archtable_in(ROOT, "audit", "--wrapped", "--expect", "sm_90a;sm_100a", record)
    # Both have CPU code too. Where there is a GPU, the build has run the same check on that.
    run(prefix / "bin/python", "-c", ON_THE_CPU, prefix / "share" / name / "check.py", cwd=tmp_path)
