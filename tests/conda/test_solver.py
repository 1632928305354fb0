"""Real conda and micromamba, real conda-forge, and the real recipes' metadata."""

import json
import signal

import pytest
from conda_tools import (
    CLIENTS,
    KERNELS,
    ROOT,
    TABLE,
    archtable_in,
    client,
    copy_checkout,
    ensure,
    freeze_table,
    isolated,
    render,
    run,
    solve,
    write_rendered,
)

from archtable.building.toolbox import CHANNEL

RECIPES = ["vortex-topk", "vsa-kernel"]


@pytest.fixture(scope="module")
def channels(tmp_path_factory):
    """One recipe is built oldest toolkit first and the other newest first, then the reverse."""
    root = freeze_table(copy_checkout(tmp_path_factory.mktemp("checkout")))
    made = []
    for flipped in (False, True):
        folder = tmp_path_factory.mktemp("channel")
        for position, recipe in enumerate(RECIPES):
            write_rendered(
                root, recipe, folder / "built", newest_first=bool(position % 2) != flipped
            )
        archtable_in(root, "publish", folder / "built", "--to", folder / "channel")
        made.append([(folder / "channel").as_uri(), CHANNEL])
    return made


def tags(chosen):
    names = [*RECIPES, *(f"lib{recipe}" for recipe in RECIPES)]
    return {chosen[name].partition("_")[0] for name in names}


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize(
    ("driver", "tag"),
    [
        ("12.4", "cuda128"),
        ("12.8", "cuda128"),
        ("12.9", "cuda129"),
        ("13.0", "cuda130"),
        ("13.1", "cuda130"),
        ("13.2", "cuda132"),
        ("13.4", "cuda132"),
        ("", "cuda132"),
    ],
)
@pytest.mark.parametrize("order", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_the_driver_picks_the_build_in_any_order(channels, tmp_path, name, driver, tag, order):
    chosen = solve(name, tmp_path / "env", *RECIPES, channels=channels[order], driver=driver)
    assert tags(chosen) == {tag}
    assert chosen["pytorch"].startswith("cuda" if driver else "cpu")


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_cuda_11_driver_is_refused_by_name(channels, tmp_path, name, recipe):
    options = {"channels": channels[0], "driver": "11.8", "check": False}
    done = client(name, "create", tmp_path / "env", "--dry-run", recipe, **options)
    if (name, done.returncode) == ("micromamba", -signal.SIGSEGV):
        # As it does for any package whose constraint on a virtual package fails, even __glibc.
        pytest.xfail("micromamba 2.9 crashed while it explained its refusal")
    assert done.returncode == 1
    assert "__cuda" in done.stdout


@pytest.mark.parametrize("name", CLIENTS)
@pytest.mark.parametrize(
    ("driver", "specs", "tag", "pytorch"),
    [
        ("13.0", ["pytorch=*=cuda129*"], "cuda130", "cuda129"),
        ("13.2", [f"{recipe}=*=*cuda128*" for recipe in RECIPES], "cuda128", "cuda"),
        ("", [f"{recipe}=*=*cuda128*" for recipe in RECIPES], "cuda128", "cpu"),
    ],
)
def test_only_a_pin_changes_the_build(channels, tmp_path, name, driver, specs, tag, pytorch):
    wanted = [recipe for recipe in RECIPES if not specs[0].startswith(tuple(RECIPES))] + specs
    chosen = solve(name, tmp_path / "env", *wanted, channels=channels[0], driver=driver)
    assert tags(chosen) == {tag}
    assert chosen["pytorch"].startswith(pytorch)


RENDER_META = """
import json, sys
from conda_build import api
rendered = api.render(sys.argv[1], finalize=False, bypass_env_check=True)
print(json.dumps([
    [m.name(), m.version(), m.build_id(), m.build_number(), m.get_value("requirements/run"),
     m.get_value("requirements/run_constrained") or []] for m, _, _ in rendered]))
"""


@pytest.mark.parametrize("recipe", KERNELS)
def test_both_recipe_formats_render_alike(recipe):
    def without_pins(name, version, build, number, depends, constrains):
        """conda-build completes a pin only as it builds."""
        depends = [spec.split()[0] if recipe in spec else spec for spec in depends]
        return [name, version, build, number, depends, constrains]

    python = ensure("mambabuild") / "bin/python"
    output = run(python, "-c", RENDER_META, ROOT / "recipes" / recipe, env=isolated()).stdout
    keys = ("name", "version", "build", "build_number", "depends", "constrains")
    expected = [without_pins(*map(record.get, keys)) for record in render(ROOT, recipe)]
    assert len(expected) == 4 * len(TABLE.built)
    rendered = [without_pins(*each) for each in json.loads(output.splitlines()[-1])]
    assert sorted(rendered) == sorted(expected)
